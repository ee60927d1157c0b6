"""Runs scripts as `python FILE` would, but imports torch only once.

Reads a file's name from each line of stdin, and answers with its exit status.
The script's output goes to FILE.log.
"""

import multiprocessing
import os
import runpy
import sys

import torch._dynamo  # noqa: F401


def run(file):
    log = os.open(f"{file}.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(log, 1)
    os.dup2(log, 2)
    runpy.run_path(file, run_name="__main__")


for line in sys.stdin:
    process = multiprocessing.get_context("fork").Process(target=run, args=[line.strip()])
    process.start()
    process.join()
    print(process.exitcode, flush=True)
