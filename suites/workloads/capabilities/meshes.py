"""Device meshes over groups that the world keeps, and the part of a tensor that each rank holds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from collcheck.testing import Array, MissingApiError, Shape, current_rank

from .torch_api import api, require_torch, tensor_of, world_group

# For each dimension of a mesh: the tensor's dimension that is sharded over it, None for a
# replica, or the op of a reduction that is pending.
Placements = Sequence[int | str | None]


def two_dimensional(ranks: int) -> list[Shape]:
    """One shape. A prime number has two, in which the ranks lie along each dimension in turn."""
    rows = next((each for each in range(2, ranks) if ranks % each == 0), None)
    return [(rows, ranks // rows)] if rows else [(1, ranks), (ranks, 1)]


def own_group(partition: Sequence[Sequence[int]]) -> Any:
    """The group of this rank. Every rank must help to make all of them."""
    context = current_rank()
    if len(partition) == 1:
        return world_group()
    groups = {tuple(members): context.group(tuple(members)) for members in partition}
    return next(group for members, group in groups.items() if context.rank in members)


def mesh_of(shape: Shape) -> Any:
    """`init_device_mesh` would make new groups each time, and might choose another backend."""
    require_torch("2.5", "public DTensor")
    from_group, device = api("device_mesh:DeviceMesh.from_group"), current_rank().device.type
    if device == "xla":
        raise MissingApiError("on XLA, torch's DeviceMesh is for SPMD and uses no process group")
    if len(shape) == 1:
        return from_group(world_group(), device)
    ranks = np.arange(current_rank().size).reshape(shape)
    groups = [own_group(ranks.T.tolist()), own_group(ranks.tolist())]
    return from_group(groups, device, ranks.tolist(), mesh_dim_names=("replicate", "shard"))


def placements_of(placements: Placements) -> list[Any]:
    tensor = api("tensor:")
    kinds = {int: tensor.Shard, str: tensor.Partial}
    return [tensor.Replicate() if each is None else kinds[type(each)](each) for each in placements]


def dtensor_of(local: Any, mesh: Any, placements: Placements, shape: Shape) -> Any:
    """From this rank's part, with no collective."""
    import torch

    whole = torch.empty(shape, device="meta")
    return api("tensor:DTensor").from_local(
        local, mesh, placements_of(placements), shape=whole.shape, stride=whole.stride()
    )


def sharded(whole: Array, mesh_shape: Shape, placements: Placements) -> Any:
    local = tensor_of(shard_of(whole, current_rank().rank, mesh_shape, placements))
    return dtensor_of(local, mesh_of(mesh_shape), placements, whole.shape)


def shard_of(whole: Array, rank: int, mesh_shape: Shape, placements: Placements) -> Array:
    """As `torch.chunk` splits: all shards are full but the last ones, which may be empty."""
    coordinates = np.unravel_index(rank, mesh_shape)
    for parts, part, dimension in zip(mesh_shape, coordinates, placements, strict=True):
        if isinstance(dimension, int):
            length = -(-whole.shape[dimension] // parts)
            whole = np.split(whole, [part * length, (part + 1) * length], dimension)[1]
    return whole
