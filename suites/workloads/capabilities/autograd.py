"""Gradients through each differentiable collective, in both of torch's APIs.

Every rank has a matrix, and the collective gives it one back. The lists that some collectives take
and give are that matrix's chunks.
"""

from typing import Any, NamedTuple

import numpy as np

from collcheck.testing import (
    Array,
    Cell,
    CellWorld,
    MissingApiError,
    Rng,
    current_rank,
    lookup,
    step,
)

from .compare import Tensors, check_program, error_of_a_mean
from .operands import PREMUL_FACTOR, operands, results_of
from .torch_api import api, leaf_of, local_values, require_torch, tensor_of, world_group

_ROWS, _COLUMNS = 2, 3  # of a chunk
_STRIDED = ["transposed", "stepped", "expanded"]
_OPS = ["SUM", "AVG", "PRODUCT", "MIN", "MAX", "PREMUL_SUM"]


class Call(NamedTuple):
    interface: str  # "nn" or "functional"
    collective: str
    op: str | None = None


_CALLS = [
    *(Call("nn", name, op) for name in ("all_reduce", "reduce", "reduce_scatter") for op in _OPS),
    *(Call("nn", name) for name in ("broadcast", "gather", "scatter", "all_gather")),
    *(Call("nn", name) for name in ("all_gather_single", "all_to_all", "all_to_all_single")),
    # torch differentiates the functional reductions for no other ops.
    Call("functional", "all_reduce", "AVG"),
    *(Call("functional", name, "SUM") for name in ("all_reduce", "all_reduce_coalesced")),
    Call("functional", "reduce_scatter_single", "SUM"),
    Call("functional", "reduce_scatter_single_coalesced", "SUM"),
    *(Call("functional", name) for name in ("all_gather_single", "all_gather_single_coalesced")),
    Call("functional", "all_to_all_single"),
]
_BY_ID = {"/".join(filter(None, call)): call for call in _CALLS}
# As in a loss over all ranks' batches.
_PLAIN = [Call("nn", "all_reduce", "SUM"), Call("nn", "all_gather")]
VARIANTS = ["plain", *(f"{name}/{kind}" for name in _BY_ID for kind in ("contiguous", "strided"))]
PARTS = {
    "plain": "`all_reduce` and `all_gather` of `torch.distributed.nn`.",
    "nn": "The collective that follows, from `torch.distributed.nn`.",
    "functional": "The collective that follows, as a functional collective.",
    "reduce_scatter_single_coalesced": "`reduce_scatter_single` for each tensor of a list.",
    "all_gather_single_coalesced": "`all_gather_single` for each tensor of a list.",
    "contiguous": "The incoming gradient is contiguous.",
    "strided": "The incoming gradient is transposed, has a step, or is expanded.",
}


def _nn_outputs(call: Call, x: Any) -> Any:
    import torch

    size, group = current_rank().size, world_group()
    root, op = size - 1, _reduce_op(call.op or "SUM")
    name = "_all_gather_base" if call.collective == "all_gather_single" else call.collective
    function, chunks = api(f"nn.functional:{name}"), list(x.chunk(size))
    if name == "_all_gather_base" and lookup("get_backend")() not in ("nccl", "xccl"):
        raise MissingApiError("torch differentiates _all_gather_base only on NCCL and XCCL")
    arguments = {
        "all_reduce": (x, op),
        "reduce": (x, root, op),
        "reduce_scatter": (torch.zeros_like(chunks[0]), chunks, op),
        "broadcast": (x, root),
        "gather": (x, root),
        "scatter": (chunks, root),
        "all_gather": (x,),
        "_all_gather_base": (x.new_zeros(size * len(x), _COLUMNS), x),
        "all_to_all": ([torch.zeros_like(chunk) for chunk in chunks], chunks),
        "all_to_all_single": (torch.zeros_like(x), x),
    }
    return function(*arguments[name], group=group)


def _reduce_op(op: str) -> Any:
    if op == "PREMUL_SUM":
        return lookup("_make_nccl_premul_sum")(PREMUL_FACTOR)
    return getattr(lookup("ReduceOp"), op)


def functional(*names: str) -> Any:
    """A functional collective, by its names from the newest to the oldest."""
    return api(*(f"_functional_collectives:{name}" for name in names))


def _functional_outputs(call: Call, x: Any) -> Any:
    name, group = call.collective, world_group()
    if name == "all_gather_single":
        return functional(f"{name}_autograd", "all_gather_tensor_autograd")(x, 0, group)
    if name == "reduce_scatter_single":
        return functional(f"{name}_autograd", "reduce_scatter_tensor_autograd")(x, "sum", 0, group)
    if name == "all_to_all_single":
        return functional(f"{name}_autograd")(x, None, None, group)
    functional("all_reduce_backward")  # the others became differentiable together
    if call.op == "AVG":
        require_torch("2.14", "gradient for a functional AVG")
    if name == "all_reduce":
        return functional(name)(x, str(call.op).lower(), group)
    return _coalesced_output(name, x)


def _coalesced_output(name: str, x: Any) -> Any:
    """The first column is one tensor, and the other columns are a second."""
    import torch

    inputs, group = [x[:, :1].contiguous(), x[:, 1:].contiguous()], world_group()
    if name == "all_reduce_coalesced":
        outputs = functional(name)(inputs, "sum", group)
    elif name == "all_gather_single_coalesced":
        outputs = functional(name, "all_gather_into_tensor_coalesced")(inputs, group)
    else:
        outputs = functional(name, "reduce_scatter_tensor_coalesced")(inputs, "sum", [0, 0], group)
    return torch.cat(outputs, dim=1)


def _laid_out(values: Array, layout: str) -> Any:
    """Each view lies in storage of at least its size, in case a backend ignores the strides."""
    if layout == "transposed":
        return tensor_of(values.T.copy()).T
    if layout == "stepped":
        return tensor_of(np.stack([values, -values], axis=2))[:, :, 0]
    if layout == "expanded":
        return tensor_of(values * np.arange(1, _COLUMNS + 1))[:, :1].expand(values.shape)
    return tensor_of(values)


def differentiate(rank: int, call: Call, layout: str, inputs: Array, gradients: Array) -> Tensors:
    import torch

    if call.interface == "functional" and layout != "contiguous":
        functional("all_reduce_backward")  # before that, torch itself refused strided gradients
    x = leaf_of(inputs[rank])
    with step(f"{call} forward"):
        result = (_nn_outputs if call.interface == "nn" else _functional_outputs)(call, x)
        outputs = list(result) if isinstance(result, tuple | list) else [result]
        output = np.concatenate([local_values(each) for each in outputs])
    with step(f"{call} backward, {layout}"):
        parts = np.split(gradients[rank], len(outputs))
        torch.autograd.backward(outputs, [_laid_out(part, layout) for part in parts])
        return dict(zip(_names(call, layout), (output, local_values(x.grad)), strict=True))


def _names(call: Call, layout: str) -> tuple[str, str]:
    name = call.collective
    return f"the output of {name}", f"the gradient of {name}'s input (its output's is {layout})"


# The collective that torch applies to the gradients. Only all_reduce passes its op on, and so for
# other ops than SUM this is what torch defines, and not always the derivative.
_BACKWARD = {
    "all_reduce": "all_reduce",
    "reduce": "broadcast",
    "broadcast": "reduce",
    "gather": "scatter",
    "scatter": "gather",
    "all_gather": "reduce_scatter",
    "reduce_scatter": "all_gather",
    "all_to_all": "all_to_all",
}


def _reference(call: Call, layout: str, inputs: Array, gradients: Array, op: str) -> list[Tensors]:
    kind = call.collective.removesuffix("_coalesced").removesuffix("_single")
    outputs = results_of(kind, op, inputs)
    input_gradients = results_of(_BACKWARD[kind], op if kind == "all_reduce" else "SUM", gradients)
    output_name, gradient_name = _names(call, layout)
    expected = [
        {output_name: output, gradient_name: gradient}
        for output, gradient in zip(outputs, input_gradients, strict=True)
    ]
    if kind == "reduce":
        for tensors in expected[:-1]:
            del tensors[output_name]  # a backend may use it as scratch space
    return expected


def _check(world: CellWorld, call: Call, layout: str) -> None:
    rng, ranks, op = Rng("autograd", world.settings.seed, layout), world.size, call.op or "SUM"
    kind = call.collective.removesuffix("_coalesced").removesuffix("_single")
    inputs = operands(rng, op, ranks, ranks * _ROWS, _COLUMNS)
    gradients = operands(rng, op, *results_of(kind, op, inputs).shape)
    if layout == "expanded":
        gradients = np.repeat(np.abs(gradients[:, :, :1]), _COLUMNS, axis=2)
    expected, bounds = _reference(call, layout, inputs, gradients, op), []
    if op == "AVG" and (error := error_of_a_mean(world)):
        bounds = _reference(call, layout, error * np.abs(inputs), error * np.abs(gradients), op)
    args = call, layout, inputs, gradients
    check_program(
        world, "workload.autograd", differentiate, *args, expected=expected, bounds=bounds
    )


def check_autograd(world: CellWorld, cell: Cell) -> None:
    name, _, kind = cell["variant"].rpartition("/")
    for call in _PLAIN if kind == "plain" else [_BY_ID[name]]:
        for layout in _STRIDED if kind == "strided" else ["contiguous"]:
            _check(world, call, layout)
