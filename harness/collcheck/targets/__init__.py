"""Target files: what a backend is, and what it declares."""
