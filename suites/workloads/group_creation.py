"""The ways to make a group, the ranks that it then reports, and its destruction."""

from collections.abc import Iterable
from typing import Any

from collcheck.testing import (
    Cell,
    CellWorld,
    Members,
    current_rank,
    dist_fn,
    lookup,
    on_device,
    on_host,
    step,
)

from ..helpers.subgroups import interleaved

Facts = dict[str, Any]
LONG = 300_001  # enough for staging buffers, which groups may share


def facts(group: Any, salt: int = 0) -> Facts:
    """What a member learns of its group, by asking and by using it."""
    import numpy as np

    rank, size = current_rank().rank, dist_fn("get_world_size")(group)
    total, last = (on_device(np.array([(rank + 1) ** 2, salt], np.float32)) for _ in range(2))
    members = [dist_fn("get_global_rank")(group, index) for index in range(size)]
    with step(f"use {members}"):
        dist_fn("all_reduce")(total, group=group)
        dist_fn("broadcast")(last, src=members[-1], group=group)
    return {
        "get_rank": dist_fn("get_rank")(group),
        "get_global_rank": members,
        "get_group_rank": [dist_fn("get_group_rank")(group, member) for member in members],
        "get_process_group_ranks": list(dist_fn("get_process_group_ranks")(group)),
        "all_reduce": on_host(total).tolist(),
        "broadcast": on_host(last).tolist(),
    }


def require_facts(
    world: CellWorld, rank: int, members: Members, seen: Facts, salt: int = 0
) -> None:
    expected: Facts = {"get_rank": -1}
    if rank in members:
        expected = {
            "get_rank": members.index(rank),
            "get_global_rank": list(members),
            "get_group_rank": list(range(len(members))),
            "get_process_group_ranks": list(members),
            "all_reduce": [sum((member + 1) ** 2 for member in members), salt * len(members)],
            "broadcast": [(members[-1] + 1) ** 2, salt],
        }
    odd = [f"{k} gave {seen.get(k)}, not {v}" for k, v in expected.items() if seen.get(k) != v]
    world.expect(not odd, "group.members", f"on rank {rank}, group {members}: {'; '.join(odd)}")


def require_partition(world: CellWorld, parts: Iterable[Members], rank: int, seen: Facts) -> None:
    require_facts(world, rank, next(members for members in parts if rank in members), seen)


def blocks(ranks: int, size: int) -> list[Members]:
    return [tuple(range(first, first + size)) for first in range(0, ranks, size)]


def divisors(cell: Cell) -> list[int]:
    """The most even split first; a prime world has only the trivial ones."""
    found = [size for size in range(1, cell.ranks + 1) if cell.ranks % size == 0]
    return sorted(found, key=lambda size: size + cell.ranks // size)[: cell.budget.splits]


def destroy(group: Any, members: Members) -> None:
    with step(f"destroy {members}"):
        dist_fn("destroy_process_group")(group)


def make_and_use(rank: int, groups: list[Members], destroys: bool) -> list[Facts]:
    seen = []
    for salt, members in enumerate(groups):
        group = current_rank().new_group(members) if destroys else current_rank().group(members)
        seen.append(
            facts(group, salt) if rank in members else {"get_rank": dist_fn("get_rank")(group)}
        )
        if destroys:
            destroy(group, members)
    return seen


def check_new_groups(world: CellWorld, groups: list[Members], destroys: bool) -> None:
    for rank, seen in world.each(make_and_use, groups, destroys):
        for salt, (members, each) in enumerate(zip(groups, seen, strict=True)):
            require_facts(world, rank, members, each, salt)


def reduce_once_and_destroy(rank: int, members: Members) -> None:
    import numpy as np

    group = current_rank().new_group(members)
    if rank in members:
        tensor = on_device(np.ones(LONG, np.float32))
        dist_fn("all_reduce")(tensor, group=group)
        on_host(tensor)
    destroy(group, members)


def destroy_unused(rank: int, groups: list[Members]) -> None:
    import numpy as np

    for members in groups:
        group, tensor = current_rank().new_group(members), on_device(np.ones(1, np.float32))
        # No rank may close the group's connections while a peer is still making them.
        dist_fn("all_reduce")(tensor)
        on_host(tensor)
        destroy(group, members)


def subgroup(rank: int, size: int) -> Facts:
    return facts(dist_fn("new_subgroups")(size, timeout=current_rank().adapter.timeout)[0])


def split(rank: int, parts: list[Members]) -> Facts:
    listed = [list(members) for members in parts]
    return facts(dist_fn("split_group")(split_ranks=listed, timeout=current_rank().adapter.timeout))


def mesh_groups(rank: int, shape: tuple[int, int]) -> list[Facts]:
    mesh = lookup("device_mesh").init_device_mesh(current_rank().device.type, shape)
    return [facts(mesh.get_group(dimension)) for dimension in range(2)]


def check_maker(world: CellWorld, cell: Cell) -> None:
    ranks, sizes = cell.ranks, world.target.legal_sizes
    if cell["maker"] == "split_group":
        parts = interleaved(ranks)
        if not all(sizes.allows_group(members, ranks) for members in parts):
            world.skip("unsupported", "the target's `sizes` rule out these groups")
        for rank, seen in world.each(split, parts):
            require_partition(world, parts, rank, seen)
        return
    for size in divisors(cell):
        rows = blocks(ranks, size)
        groups = [*rows, *zip(*rows, strict=True)] if cell["maker"] == "DeviceMesh" else rows
        if not all(sizes.allows_group(members, ranks) for members in groups):
            world.leave_untried(1, "the target's `sizes` rule out its groups")
        elif cell["maker"] == "new_subgroups":
            for rank, seen in world.each(subgroup, size):
                require_partition(world, rows, rank, seen)
        else:
            for rank, (down, across) in world.each(mesh_groups, (ranks // size, size)):
                require_partition(world, zip(*rows, strict=True), rank, down)
                require_partition(world, rows, rank, across)
