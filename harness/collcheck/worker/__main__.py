"""A rank in a fresh interpreter. The argument is a file that holds its assignment."""

import sys
from pathlib import Path

import msgspec

from collcheck.worker.protocol import Assignment
from collcheck.worker.rank import prepare_process, serve

assignment = msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=Assignment)
prepare_process(assignment.local_size)
serve(assignment)
