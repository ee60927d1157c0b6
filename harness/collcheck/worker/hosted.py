"""Ranks that the fork server does not start one by one: threads, or a launcher's children."""

import os
import pkgutil
import threading
from contextlib import nullcontext
from functools import partial

import msgspec

from collcheck.worker.protocol import Assignment
from collcheck.worker.rank import prepare_process, serve

# The file in which each hosted rank notes its process and thread, so that its stack can be found.
RANK_PID_FILE = "COLLCHECK_ROLL"
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "RANK", "LOCAL_RANK")


def serve_threads(assignment: Assignment) -> None:
    """Hand over to the target's own function, which calls back once for each rank."""
    start = pkgutil.resolve_name(assignment.target.options["start"])
    start(assignment.size, partial(_serve_started, assignment, os.getpid()))


def _serve_started(assignment: Assignment, starter_pid: int, rank: int) -> None:
    """Ranks that share the starter's process each need a default process group of their own."""
    from collcheck.worker.adapters.thread_worlds import own_world

    is_shared = assignment.size > 1 and os.getpid() == starter_pid
    with own_world() if is_shared else nullcontext():
        _serve_as(assignment, starter_pid, rank)


def serve_launched(file: str) -> None:
    """Be the rank that mpirun, or a command like it, says this process is."""
    with open(file, "rb") as source:
        assignment = msgspec.json.decode(source.read(), type=Assignment)
    ranks = [os.environ[name] for name in _RANK_VARIABLES if name in os.environ]
    if not ranks:
        raise SystemExit(f"the launcher set none of {', '.join(_RANK_VARIABLES)}")
    _serve_as(assignment, None, int(ranks[0]))


def _serve_as(assignment: Assignment, prepared_pid: int | None, rank: int) -> None:
    if os.getpid() != prepared_pid:
        prepare_process(assignment.local_size)
    with open(os.environ[RANK_PID_FILE], "a") as roll:
        roll.write(f"{rank} {os.getpid()} {threading.get_ident()}\n")
    serve(msgspec.structs.replace(assignment, rank=rank, local_rank=rank))
