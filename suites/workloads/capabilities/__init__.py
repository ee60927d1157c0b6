"""torch's own kinds of parallelism, on whole numbers so that NumPy gives the exact results."""
