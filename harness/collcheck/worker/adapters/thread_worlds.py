"""Ranks that are threads of one process, in which torch would allow one default group."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

_lock = threading.Lock()


@contextmanager
def own_world() -> Iterator[None]:
    """Give this thread process groups of its own. A backward pass stays on it, to find them."""
    with _lock:
        _make_groups_thread_local()
    with torch.autograd.set_multithreading_enabled(False):
        yield


@cache
def _make_groups_thread_local() -> None:
    from torch.testing._internal.distributed.multi_threaded_pg import _install_threaded_pg

    _install_threaded_pg()
    torch._C._distributed_c10d._set_thread_isolation_mode(True)  # type: ignore[attr-defined]
