"""Ranks on XLA:CPU. Every private call into torch_xla that they need is here.

XLA:CPU's collectives join devices of one process only, so the ranks are threads. They meet
only if they run the same compiled program, so one must compile it and the others find it cached.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch
import torch_xla
import torch_xla.core.xla_model as xm

from collcheck.worker.adapters.thread_worlds import own_world

RELEASES = ("2.9.",)  # on which the private calls are known to work
# Nearly every case compiles a graph, and runs it once.
_QUICK_COMPILATION = (
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
    " --xla_cpu_parallel_codegen_split_count=1 --xla_cpu_use_fusion_emitters=false"
)
_COLLECTIVES = ("all_reduce", "all_gather", "all_to_all", "reduce_scatter")
_thread = threading.local()


def run_threads(size: int, serve: Callable[[int], None]) -> None:
    if not torch_xla.__version__.startswith(RELEASES):
        releases = ", ".join(f"{release}x" for release in RELEASES)
        raise RuntimeError(
            f"several ranks on XLA:CPU need torch_xla {releases}, not {torch_xla.__version__}"
        )
    # A collective holds one of the pool's threads for each rank.
    os.environ["XLA_THREAD_POOL_SIZE"] = str(max(16, 4 * size))
    _compile_in_turns()
    # A 0-dim input of 0 or 1 would be built into the graph, and so differ between the ranks.
    torch_xla._XLAC._set_xla_handle_special_scalars(False)
    for name in _COLLECTIVES:
        setattr(xm, name, partial(_collective, getattr(xm, name)))
    devices = xm.get_xla_supported_devices()
    _use_fallbacks_once()
    for device in devices:
        xm.set_replication(torch.device(device), devices)

    def become(rank: int) -> None:
        # A rank without a live tensor would sync on device 0, and wait for that rank's collective.
        _thread.anchor = torch.zeros(1).to(torch_xla.device(rank))
        with own_world():
            serve(rank)

    threads = [threading.Thread(target=become, args=[rank]) for rank in range(size)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def configure(size: int) -> None:
    """Before the runtime starts. Flags that the user has set come later, and so win."""
    os.environ["CPU_NUM_DEVICES"] = str(size)
    os.environ["XLA_FLAGS"] = f"{_QUICK_COMPILATION} {os.environ.get('XLA_FLAGS', '')}"


@contextmanager
def collectives_apart() -> Iterator[None]:
    """Give each collective a graph of its own, for code whose other work differs by rank."""
    _thread.keeps_apart = True
    try:
        yield
    finally:
        _thread.keeps_apart = False


def _collective(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if not getattr(_thread, "keeps_apart", False):
        return stock(*args, **kwargs)
    torch_xla.sync()
    result = stock(*args, **kwargs)
    torch_xla.sync()
    return result


def _use_fallbacks_once() -> None:
    """torch_xla runs these on the host, and crashes if several threads are the first to ask."""
    for make_layout in (torch._neg_view, lambda tensor: tensor.to_sparse(1)):
        with suppress(RuntimeError):  # the cells report a layout that is refused
            make_layout(torch.zeros(1).to(torch_xla.device(0)))


def _compile_in_turns() -> None:
    """Wrap what `torch_xla.sync()` calls, since the backend calls that too."""
    native, turn = torch_xla._XLAC, threading.Lock()
    start_graph = native._xla_step_marker

    def run_graph(device: str, *args: Any, wait: bool, **kwargs: Any) -> None:
        try:
            with turn:
                start_graph(device, *args, wait=False, **kwargs)
            # Whatever `wait` says: freeing a buffer that a graph still uses blocks with the GIL
            # held, and the peers could then never start theirs.
            xm.wait_device_ops(xm.xla_real_devices([device]))
        finally:
            # Left in place, the token would tie a graph that failed to compile to the next.
            native._set_all_reduce_token(device, None)

    native._xla_step_marker = run_graph
