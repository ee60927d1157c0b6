"""A collective between two kernels, captured in a device graph and replayed on new data."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from collcheck.testing import (
    Array,
    Cell,
    CellWorld,
    MissingApiError,
    Rng,
    call_method,
    current_rank,
    dist_fn,
    into_backend,
    on_host,
    step,
)

from .compare import Tensors, drawn, judge
from .operands import results_of
from .torch_api import tensor_of

VARIANTS = {
    "plain": "A blocking `all_reduce` is captured.",
    "async": "An asynchronous `all_reduce` and its `wait()` are captured.",
    **{
        name: f"`{name}` is captured."
        for name in ("broadcast", "all_gather_single", "reduce_scatter_single", "all_to_all_single")
    },
}
_WARM_UPS, _REPLAYS = 2, 3
# As in "operation not permitted when stream is capturing", which is how a device refuses.
_CANNOT_CAPTURE = re.compile("captur", re.IGNORECASE)


def _graph_api() -> tuple[Any, Callable[..., Any]]:
    """Such as torch.cuda.CUDAGraph and torch.cuda.graph, which other devices' modules copy."""
    kind, module = current_rank().device.type, current_rank().adapter.device_module
    name = f"{kind.upper()}Graph"
    if not (hasattr(module, name) and hasattr(module, "graph")):
        raise MissingApiError(f"the device has no graphs: there is no torch.{kind}.{name}")
    return getattr(module, name), module.graph


def _body(collective: str, is_async: bool, inputs: Any, output: Any) -> None:
    import torch

    sent = inputs * 2
    if collective in ("all_reduce", "broadcast"):
        received = sent
        args = [sent, current_rank().size - 1] if collective == "broadcast" else [sent]
    else:
        received = torch.zeros_like(output)
        args = [received, sent]
    work = dist_fn(collective)(*args, async_op=is_async)
    if is_async:
        call_method(work, "wait")
    output.copy_(received + 1)


def replay(rank: int, collective: str, is_async: bool, inputs: Array, like: Array) -> Tensors:
    graph_class, capturing = _graph_api()
    adapter, graph, seen = current_rank().adapter, graph_class(), {}
    source, output = tensor_of(inputs[0, rank]), tensor_of(like)
    for _ in range(_WARM_UPS):  # a backend connects in its first call, which cannot be captured
        _body(collective, is_async, source, output)
    adapter.synchronize()
    # The default mode also forbids what a backend's watchdog thread does.
    has_modes = "capture_error_mode" in inspect.signature(capturing).parameters
    options = {"capture_error_mode": "thread_local"} if has_modes else {}
    with step(f"capture {collective}"), capturing(graph, **options):
        _body(collective, is_async, source, output)
    try:
        for index in range(1, len(inputs)):
            source.copy_(tensor_of(inputs[index, rank]))
            with step(f"replay {collective}"):
                into_backend(graph.replay)
                seen[f"the result of {collective} in replay {index}"] = on_host(output)
    finally:
        graph.reset()  # NCCL cannot destroy a group while a graph holds its calls
    return seen


def check_graph(world: CellWorld, cell: Cell) -> None:
    variant, ranks = cell["variant"], cell.ranks
    collective = "all_reduce" if variant in ("plain", "async") else variant
    inputs = drawn(Rng("graphs", world.settings.seed), 999, 1 + _REPLAYS, ranks, 2 * ranks, 33)
    results = [results_of(collective.removesuffix("_single"), "SUM", 2 * x) + 1 for x in inputs]
    like = np.zeros_like(results[0][0])
    replies = world.try_run(replay, collective, variant == "async", inputs, like)
    for rank, found in replies.values.items():
        expected = {
            f"the result of {collective} in replay {index}": results[index][rank]
            for index in range(1, len(inputs))
        }
        judge(world, "workload.graph", rank, found, expected, {})
    for raised in () if replies.loss else replies.raised.values():
        is_in_capture = raised.step and raised.step.kind.startswith("capture")
        if is_in_capture and _CANNOT_CAPTURE.search(raised.summary):
            world.restart()  # a failed capture can leave the device unusable
            world.skip("unsupported", f"{collective} cannot be captured: {raised.summary}")
    world.conclude(replies)
