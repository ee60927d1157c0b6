"""`collcheck repro`: from a failing cell to a short script that shows the defect."""
