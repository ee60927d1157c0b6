"""torch.compile over the functional collectives, forward and backward."""

import os
import socket
from collections.abc import Callable
from typing import Any

import numpy as np

from collcheck.testing import Array, Cell, CellWorld, MissingApiError, Rng, step

from .autograd import functional
from .compare import Tensors, assert_gradients_are_not_zero, drawn, judge, positive, preload
from .operands import results_of
from .torch_api import leaf_of, local_values, require_torch, tensor_of, world_group

VARIANTS = {
    "plain": "all_gather, reduce_scatter and all_reduce, compiled with `aot_eager`.",
    "all_to_all": "As `plain`, with an all_to_all too.",
    "inductor": "As `plain`, compiled with inductor.",
}
_CALLS = 2  # the second one runs the compiled graph again, on other data
_DEADLINES = {"aot_eager": 2, "inductor": 10}  # compiling takes far longer than any call


def _function(exchanges: bool) -> Callable[..., Any]:
    group, all_reduce = world_group(), functional("all_reduce")
    gather = functional("all_gather_single_autograd", "all_gather_tensor_autograd")
    scatter = functional("reduce_scatter_single_autograd", "reduce_scatter_tensor_autograd")
    exchange = functional("all_to_all_single_autograd")

    def forward(inputs: Any, weight: Any) -> tuple[Any, Any]:
        hidden = gather(inputs, 0, group) * weight
        if exchanges:
            hidden = exchange(hidden, None, None, group)
        output = scatter(hidden, "sum", 0, group) + 1
        return output, all_reduce(output.detach(), "sum", group) * 2

    return forward


def _compiled(function: Callable[..., Any], compiler: str) -> Any:
    import torch

    # Inductor's pool of processes would outlive the cell.
    options: Any = {"compile_threads": 1} if compiler == "inductor" else None
    return torch.compile(function, backend=compiler, fullgraph=True, options=options)


def _require_compiler(compiler: str) -> None:
    """What fails without any collective, as for lack of a C++ compiler, is not the backend's."""
    try:
        _compiled(lambda tensor: tensor + 1, compiler)(tensor_of(np.ones(2)))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise MissingApiError(f"{compiler} cannot compile for this device: {cause}") from None


def process_of(rank: int) -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


def run_compiled(
    rank: int, compiler: str, exchanges: bool, inputs: Array, weights: Array, gradients: Array
) -> Tensors:
    import torch

    require_torch("2.6", "gradients of compiled collectives")
    seen: Tensors = {}
    try:
        _require_compiler(compiler)
        function = _compiled(_function(exchanges), compiler)
        for index in range(_CALLS):
            x, weight = leaf_of(inputs[index, rank]), leaf_of(weights[index, rank])
            with step(f"compiled by {compiler}, exchanges={exchanges}"):
                output, total = function(x, weight)
                output.backward(tensor_of(gradients[index, rank]))
            tensors = output, total, weight.grad, x.grad
            seen |= dict(zip(_names(index), map(local_values, tensors), strict=True))
    finally:
        torch._dynamo.reset()
    return seen


def _names(index: int) -> list[str]:
    names = "the output", "the outputs' sum", "the weight's gradient", "the input's gradient"
    return [f"{name} in call {index + 1}" for name in names]


def _reference(exchanges: bool, inputs: Array, weights: Array, gradients: Array) -> list[Array]:
    def exchanged(rows: Array) -> Array:
        return results_of("all_to_all", "SUM", rows) if exchanges else rows

    gathered = results_of("all_gather", "SUM", inputs)
    output = results_of("reduce_scatter", "SUM", exchanged(gathered * weights)) + 1
    grad_hidden = exchanged(results_of("all_gather", "SUM", gradients))
    total = 2 * results_of("all_reduce", "SUM", output)
    grad_inputs = results_of("reduce_scatter", "SUM", grad_hidden * weights)
    return [output, total, grad_hidden * gathered, grad_inputs]


def check_compiled(world: CellWorld, cell: Cell) -> None:
    rng, ranks = Rng("compile", world.settings.seed), cell.ranks
    compiler = "inductor" if cell["variant"] == "inductor" else "aot_eager"
    exchanges = cell["variant"] == "all_to_all"
    inputs, gradients = drawn(rng, 9, _CALLS, ranks, 2, 3), positive(rng, 9, _CALLS, ranks, 2, 3)
    weights = positive(rng, 9, _CALLS, ranks, 2 * ranks, 3)
    expected: list[Tensors] = [{} for _ in range(ranks)]
    for index in range(_CALLS):
        results = _reference(exchanges, inputs[index], weights[index], gradients[index])
        for rank, tensors in enumerate(expected):
            tensors |= {name: rows[rank] for name, rows in zip(_names(index), results, strict=True)}
    assert_gradients_are_not_zero(expected)
    preload(world)
    if len(set(world.run_or_stop(process_of))) < ranks:
        world.skip("not_run", "torch.compile is not thread-safe, and these ranks share a process")
    args = compiler, exchanges, inputs, weights, gradients
    replies = world.try_run(run_compiled, *args, timeout_scale=_DEADLINES[compiler])
    for rank, found in replies.values.items():
        judge(world, "workload.compile", rank, found, expected[rank], {})
    world.conclude(replies)
