"""What runs inside a rank. `channel`, `protocol` and `rank` load without torch."""
