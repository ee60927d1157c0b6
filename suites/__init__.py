"""What is checked: a file for each family of cells. No file here names a backend."""
