"""How much this machine can hold: memory for a case, and worlds side by side."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

_RANK_BYTES = 300 << 20
_SMALL_WORLD = 4
_CGROUP = Path("/sys/fs/cgroup")
_CGROUP_MEMORY_FILES = (
    ("memory.max", "memory.current"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"),
)


def free_memory() -> int:
    """Bytes that can still be taken, within a container's limit too."""
    free = [psutil.virtual_memory().available]
    for limit, used in _CGROUP_MEMORY_FILES:
        with suppress(OSError, ValueError):
            free.append(int((_CGROUP / limit).read_text()) - int((_CGROUP / used).read_text()))
    return int(min(free))


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError):
        quota, period = map(int, (_CGROUP / "cpu.max").read_text().split())
        cores = min(cores or 1, quota // period)
    return cores or 1


def parallel_worlds(size: int, tensor_bytes: int) -> int:
    """How many worlds of this size the cores and the memory can serve side by side."""
    cores = usable_cores()
    # Ranks mostly wait for each other, so a small world is nearly as quick on a single core.
    by_cores = max(cores // size, min(cores, _SMALL_WORLD) if size <= _SMALL_WORLD else 1)
    return max(1, min(by_cores, free_memory() // ((size + 2) * _RANK_BYTES + tensor_bytes)))


def keep_to_own_cores(worker: int, workers: int, size: int) -> None:
    """Where the worlds must share cores, each keeps to its own: waking another core is dear."""
    if hasattr(os, "sched_getaffinity") and size <= _SMALL_WORLD:
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) < workers * size and len(cores) % workers == 0:
            with suppress(OSError):
                os.sched_setaffinity(0, cores[worker % workers :: workers])
