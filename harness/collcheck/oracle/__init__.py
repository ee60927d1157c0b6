"""Inputs, NumPy references, error bounds and the judge. Knows no backend."""
