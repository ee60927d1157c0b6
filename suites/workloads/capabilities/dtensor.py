"""DTensor: distributing a tensor, and redistributing it from each placement to each other."""

import itertools
from typing import NamedTuple

import numpy as np

from collcheck.testing import Array, Cell, CellWorld, Rng, Shape, step

from .compare import Tensors, check_program, drawn, error_of_a_mean
from .meshes import Placements, dtensor_of, mesh_of, placements_of, shard_of, two_dimensional
from .operands import operands, reduced
from .torch_api import api, leaf_of, local_values, tensor_of

_SETTLED = [None, 0, 1]
_OPS = ["avg", "min", "max", "product"]
VARIANTS = {
    "plain": "`distribute_tensor`, and `redistribute` from replicas, shards and partial sums.",
    "empty_shards": "As `plain`, and some ranks have an empty shard.",
    "backward": "The gradient of each redistribution.",
    "avg": "From `Partial('avg')`.",
    "min": "From `Partial('min')`.",
    "max": "From `Partial('max')`.",
    "product": "From `Partial('product')`.",
    "bfloat16": "Redistribution in bfloat16.",
    "int64": "Redistribution in int64.",
    "mesh_2d": "Redistribution on a 2-D mesh.",
}


class Move(NamedTuple):
    source: Placements
    target: Placements
    whole: Array
    parts: list[Array]  # what each rank holds before
    gradient: Array | None  # of the whole result

    @property
    def name(self) -> str:
        return f"from {_described(self.source)} to {_described(self.target)}"


def _described(placements: Placements) -> str:
    kinds = {int: "Shard({})", str: "Partial({})", type(None): "Replicate()"}
    return " x ".join(kinds[type(each)].format(each) for each in placements)


def redistribute(rank: int, mesh_shape: Shape, dtype: str, moves: list[Move]) -> Tensors:
    mesh, seen = mesh_of(mesh_shape), {}
    for move in moves:
        local = (tensor_of if move.gradient is None else leaf_of)(move.parts[rank], dtype)
        source = dtensor_of(local, mesh, move.source, move.whole.shape)
        with step(f"redistribute {move.name} in {dtype}", move.whole.size):
            result = source.redistribute(mesh, placements_of(move.target))
            seen[f"the shard after going {move.name}"] = local_values(result)
            if move.gradient is not None:
                own = shard_of(move.gradient, rank, mesh_shape, move.target)
                result.to_local().backward(tensor_of(own))
                seen[f"the gradient of going {move.name}"] = local_values(local.grad)
    return seen


def distribute(rank: int, size: int, whole: Array) -> Tensors:
    mesh, seen = mesh_of((size,)), {}
    for placement in _SETTLED:
        name = _described([placement])
        with step(f"distribute as {name}"):
            # Only rank 0's values count.
            result = api("tensor:distribute_tensor")(
                tensor_of(whole + rank), mesh, placements_of([placement])
            )
            seen[f"the tensor distributed as {name}"] = local_values(result)
    return seen


def _move(
    rng: Rng, shape: Shape, mesh_shape: Shape, source: Placements, target: Placements
) -> Move:
    pending = [at for at, each in enumerate(source) if isinstance(each, str)]
    op = str(source[pending[0]]).upper() if pending else "SUM"
    term_counts = [size if at in pending else 1 for at, size in enumerate(mesh_shape)]
    terms = operands(rng, op, int(np.prod(term_counts)), *shape)
    by_rank = np.broadcast_to(terms.reshape(*term_counts, *shape), (*mesh_shape, *shape))
    parts = [
        shard_of(term, rank, mesh_shape, source)
        for rank, term in enumerate(by_rank.reshape(-1, *shape))
    ]
    return Move(source, target, reduced(op, terms), parts, None)


def _check_moves(
    world: CellWorld, variant: str, mesh_shape: Shape, shape: Shape, sources: list[Placements]
) -> None:
    rng = Rng("dtensor", world.settings.seed, variant)
    targets = list(itertools.product(_SETTLED, repeat=len(mesh_shape)))
    moves = [_move(rng, shape, mesh_shape, a, b) for a in sources for b in targets if a != b]
    if variant == "backward":
        moves = [move._replace(gradient=drawn(rng, 99, *shape)) for move in moves]
    dtype = variant if variant in ("bfloat16", "int64") else "float32"
    error = error_of_a_mean(world, dtype) if variant in ("avg", "bfloat16") else 0
    expected: list[Tensors] = [{} for _ in range(world.size)]
    bounds: list[Tensors] = [{} for _ in range(world.size)]
    for move, rank in itertools.product(moves, range(world.size)):
        name = f"the shard after going {move.name}"
        expected[rank][name] = shard_of(move.whole, rank, mesh_shape, move.target)
        if error and isinstance(move.source[0], str):
            magnitude = reduced(move.source[0].upper(), np.abs(move.parts))
            bounds[rank][name] = error * shard_of(magnitude, rank, mesh_shape, move.target)
        if move.gradient is not None:
            own = shard_of(move.gradient, rank, mesh_shape, move.source)
            expected[rank][f"the gradient of going {move.name}"] = own
    args = mesh_shape, dtype, moves
    check_program(world, "workload.dtensor", redistribute, *args, expected=expected, bounds=bounds)


def _check_distribution(world: CellWorld, shape: Shape) -> None:
    whole = drawn(Rng("distribute", world.settings.seed), 99, *shape)
    expected = [
        {
            f"the tensor distributed as {_described([each])}": shard_of(
                whole, rank, (world.size,), [each]
            )
            for each in _SETTLED
        }
        for rank in range(world.size)
    ]
    check_program(world, "workload.dtensor", distribute, world.size, whole, expected=expected)


def check_dtensor(world: CellWorld, cell: Cell) -> None:
    variant, ranks = cell["variant"], cell.ranks
    # Otherwise the rows shard unevenly, and the columns evenly.
    shape = (1, ranks + 1) if variant == "empty_shards" else (3 * ranks - 1, 2 * ranks)
    dimensions = 2 if variant == "mesh_2d" else 1
    placements = [variant] if variant in _OPS else [*_SETTLED, "sum"]
    sources: list[Placements] = list(itertools.product(placements, repeat=dimensions))
    for mesh_shape in two_dimensional(ranks) if dimensions == 2 else [(ranks,)]:
        _check_moves(world, variant, mesh_shape, shape, sources)
    if variant in ("plain", "empty_shards"):
        _check_distribution(world, shape)
