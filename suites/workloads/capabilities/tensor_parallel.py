"""Tensor, sequence and loss parallelism."""

from typing import Any, NamedTuple

import numpy as np

from collcheck.testing import Array, Cell, CellWorld, Rng, current_rank, step

from .compare import Tensors, check_program, drawn, positive
from .meshes import dtensor_of, mesh_of, shard_of
from .torch_api import api, leaf_of, linear_of, local_values, tensor_of

VARIANTS = {
    "plain": "A column-wise and a row-wise linear layer.",
    "sequence": "The same with sequence parallelism.",
    "loss": "Cross entropy under `loss_parallel`.",
}
_FEATURES = 5
_LEAD = 256  # of a row's greatest logit: the others' exponentials are then exactly zero


class Block(NamedTuple):
    """A scale for each feature, as in a norm layer, and then two linear layers around a ReLU."""

    scale: Array
    up: Array
    bias: Array
    down: Array
    inputs: Array  # by batch, position and feature
    grad_outputs: Array


def _model_of(block: Block, offset: int) -> Any:
    """`offset` is added to the weights that rank 0 is to deal out."""
    import torch

    class Scale(torch.nn.Module):
        def __init__(self, weight: torch.Tensor) -> None:
            super().__init__()
            self.weight = torch.nn.Parameter(weight)

        def forward(self, inputs: torch.Tensor) -> torch.Tensor:
            return inputs * self.weight

    model = torch.nn.Sequential()
    model.add_module("scale", Scale(tensor_of(block.scale)))
    model.add_module("up", linear_of(block.up + offset, block.bias + offset))
    model.add_module("relu", torch.nn.ReLU())
    model.add_module("down", linear_of(block.down + offset))
    return model


def run_block(rank: int, block: Block, splits_sequence: bool) -> Tensors:
    size = current_rank().size
    mesh, styles = mesh_of((size,)), api("tensor.parallel:")
    plan = {"up": styles.ColwiseParallel(), "down": styles.RowwiseParallel()}
    if splits_sequence:
        by_position = api("tensor:Shard")(1)
        plan = {
            "scale": styles.SequenceParallel(),
            "up": styles.ColwiseParallel(input_layouts=by_position),
            "down": styles.RowwiseParallel(output_layouts=by_position),
        }
    with step("parallelize the module"):
        model = styles.parallelize_module(_model_of(block, offset=rank), mesh, plan)
    placements = [1 if splits_sequence else None]
    inputs = leaf_of(shard_of(block.inputs, rank, (size,), placements))
    with step("forward and backward"):
        output = model(inputs)
        slopes = tensor_of(shard_of(block.grad_outputs, rank, (size,), placements))
        (output * slopes).sum().backward()
        gradients = {name: parameter.grad for name, parameter in model.named_parameters()}
        if splits_sequence:  # each rank has the sum over its own positions
            gradients["scale.weight"] = gradients["scale.weight"].full_tensor()
        tensors = {"the output": output, "the input's gradient": inputs.grad}
        tensors |= {f"the gradient of {name}": each for name, each in gradients.items()}
        return {name: local_values(tensor) for name, tensor in tensors.items()}


def _block_reference(block: Block, ranks: int, splits_sequence: bool) -> list[Tensors]:
    scaled = block.inputs * block.scale
    hidden = np.maximum(scaled @ block.up.T + block.bias, 0)
    grad_hidden = block.grad_outputs @ block.down * (hidden > 0)
    grad_scaled, position = grad_hidden @ block.up, 1 if splits_sequence else None
    wholes = {  # each with the dimension that is sharded
        "the output": (hidden @ block.down.T, position),
        "the gradient of down.weight": (np.einsum("bpo,bph->oh", block.grad_outputs, hidden), 1),
        "the gradient of up.weight": (np.einsum("bph,bpi->hi", grad_hidden, scaled), 0),
        "the gradient of up.bias": (grad_hidden.sum(axis=(0, 1)), 0),
        "the input's gradient": (grad_scaled * block.scale, position),
        "the gradient of scale.weight": ((grad_scaled * block.inputs).sum(axis=(0, 1)), None),
    }
    return [
        {name: shard_of(whole, rank, (ranks,), [dim]) for name, (whole, dim) in wholes.items()}
        for rank in range(ranks)
    ]


def _check_block(world: CellWorld, rng: Rng, splits_sequence: bool) -> None:
    hidden, batch = 4 * world.size, (2, 2 * world.size, _FEATURES)
    shapes = [(_FEATURES,), (hidden, _FEATURES), (hidden,), (_FEATURES, hidden), batch, batch]
    block = Block(*(drawn(rng, 2, *shape) for shape in shapes))
    expected = _block_reference(block, world.size, splits_sequence)
    rule = "workload.tensor_parallel"
    check_program(world, rule, run_block, block, splits_sequence, expected=expected)


def run_loss(rank: int, logits: Array, labels: Array) -> Tensors:
    import torch

    size = current_rank().size
    mesh, local = mesh_of((size,)), leaf_of(shard_of(logits, rank, (size,), [1]))
    with step("parallel loss"), api("tensor.parallel:loss_parallel")():
        loss = torch.nn.functional.cross_entropy(
            dtensor_of(local, mesh, [1], logits.shape), tensor_of(labels, "int64"), reduction="sum"
        )
        loss.backward()
    return {"the loss": local_values(loss), "the logits' gradient": local_values(local.grad)}


def _check_loss(world: CellWorld, rng: Rng) -> None:
    """Each class leads in one row, and is never that row's label."""
    classes = 3 * world.size
    rows = np.arange(classes)
    labels = (rows + positive(rng, classes - 1, classes).astype(np.int64)) % classes
    logits = drawn(rng, 9, classes, classes) + _LEAD * np.eye(classes)
    loss = np.array((logits[rows, rows] - logits[rows, labels]).sum())
    gradient = np.eye(classes) - np.eye(classes)[labels]
    expected = [
        {"the loss": loss, "the logits' gradient": shard_of(gradient, rank, (world.size,), [1])}
        for rank in range(world.size)
    ]
    check_program(world, "workload.tensor_parallel", run_loss, logits, labels, expected=expected)


def check_tensor_parallel(world: CellWorld, cell: Cell) -> None:
    rng = Rng("tensor_parallel", world.settings.seed)
    if cell["variant"] == "loss":
        _check_loss(world, rng)
    else:
        _check_block(world, rng, splits_sequence=cell["variant"] == "sequence")
