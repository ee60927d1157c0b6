"""The specification: what a backend must do. No file here names a backend.

test_*.py    the checks, in one file for each suite (the first word of a cell id)
             test_movement.py and test_reductions.py say what each collective must do
helpers/     the generators of lengths, sequences and combinations, and named sets of calls
sampling.py  which cells each tier has, and how many cases they get
workloads/   the whole programs that some checks run, each with its reference

A call must be right, or be refused and leave its tensors as they were. Only the core may not be
refused: blocking all_reduce, reduce, all_gather and broadcast in the whole world, on contiguous,
non-empty float32 and int32 tensors, with SUM, PRODUCT, MIN and MAX.
"""
