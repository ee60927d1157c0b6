"""Other libraries as built-in targets. Each module needs its library, which is optional."""
