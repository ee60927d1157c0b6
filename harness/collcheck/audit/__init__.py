"""Working with a stored run: checking a submitted one, and making a target file from one."""
