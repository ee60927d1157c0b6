"""A distributed checkpoint that is saved with one sharding, and loaded with another.

Each rank writes and reads a folder of its own, and the files travel with the results. So the
ranks need no shared file system.
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from collcheck.testing import Array, Cell, CellWorld, MissingApiError, Rng, Shape, step

from .compare import Tensors, drawn, judge, preload
from .meshes import Placements, shard_of, sharded, two_dimensional
from .torch_api import api, local_values, tensor_of, world_group

VARIANTS = {
    "plain": "`save`, and then `load`.",
    "async": "`async_save`, and then `load`.",
    "mesh_2d": "The checkpoint is loaded on a 2-D mesh.",
}
Files = dict[str, bytes]


class Entry(NamedTuple):
    whole: Array
    saved: Placements | None  # None for a plain tensor
    loaded: Placements | None


def _tensor(whole: Array, mesh_shape: Shape, placements: Placements | None) -> Any:
    return tensor_of(whole) if placements is None else sharded(whole, mesh_shape, placements)


def save(rank: int, size: int, entries: dict[str, Entry], is_async: bool) -> Files:
    state = {name: _tensor(each.whole, (size,), each.saved) for name, each in entries.items()}
    if is_async and "cpu" not in [each.type for each in world_group()._device_types]:
        raise MissingApiError("torch's async_save needs a group with a backend for the CPU")
    with tempfile.TemporaryDirectory(prefix="collcheck-") as folder, step("save a checkpoint"):
        if is_async:
            api("checkpoint:async_save")(state, checkpoint_id=folder).result()
        else:
            api("checkpoint:save")(state, checkpoint_id=folder)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def load(rank: int, mesh_shape: Shape, entries: dict[str, Entry], files: Files) -> Tensors:
    state = {
        name: _tensor(np.zeros_like(each.whole), mesh_shape, each.loaded)
        for name, each in entries.items()
    }
    with tempfile.TemporaryDirectory(prefix="collcheck-") as folder, step("load a checkpoint"):
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        api("checkpoint:load")(state, checkpoint_id=folder)
    return {f"the loaded tensor '{name}'": local_values(each) for name, each in state.items()}


def _each(world: CellWorld, program: Callable[..., Any], *args: Any) -> Iterator[tuple[int, Any]]:
    """Like `world.each`. Only pickles go through the backend, so wrong bytes show as exceptions."""
    replies = world.try_run(program, *args)
    yield from replies.values.items()
    for rank, raised in replies.raised.items():
        if "UnpicklingError" in raised.summary:
            message = f"on rank {rank}, a message of {program.__name__} arrived damaged"
            world.fail("wrong", "workload.checkpoint", f"{message}: {raised.summary}")
    world.conclude(replies)


def check_checkpoint(world: CellWorld, cell: Cell) -> None:
    rng, ranks = Rng("checkpoint", world.settings.seed), cell.ranks
    is_2d = cell["variant"] == "mesh_2d"
    mesh_shape = two_dimensional(ranks)[0] if is_2d else (ranks,)
    shape = (3 * ranks - 1, 2 * ranks)
    entries = {
        "resharded": Entry(drawn(rng, 999, *shape), [0], [0, 1] if is_2d else [1]),
        "gathered": Entry(drawn(rng, 999, *shape), [1], None),
        "split": Entry(drawn(rng, 999, *shape), None, [None, 0] if is_2d else [0]),
    }
    preload(world)
    files: Files = {}
    for _, written in _each(world, save, ranks, entries, cell["variant"] == "async"):
        files |= written
    expected = [
        {
            f"the loaded tensor '{name}'": shard_of(whole, rank, mesh_shape, loaded)
            if loaded
            else whole
            for name, (whole, _, loaded) in entries.items()
        }
        for rank in range(ranks)
    ]
    for rank, found in _each(world, load, mesh_shape, entries, files):
        judge(world, "workload.checkpoint", rank, found, expected[rank], {})
