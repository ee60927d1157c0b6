"""The world itself: each rank's identity and device, and a clean exit."""

from collcheck.testing import Case, Cell, CellWorld, cells, current_rank


def identity(rank: int) -> tuple[int, int, str]:
    import torch.distributed as dist

    return dist.get_rank(), dist.get_world_size(), current_rank().adapter.backend_name()


def placement(rank: int) -> tuple[str, str]:
    """Where a tensor lands, and where the target says that it should."""
    import torch

    assignment = current_rank().adapter.assignment
    return str(torch.ones(1).to(current_rank().device).device), assignment.target.device_of(
        assignment.local_rank
    )


@cells("world/identity")
def test_each_rank_knows_its_world(world: CellWorld, cell: Cell) -> None:
    """Each rank reports the rank, world size and backend that it was started with."""
    for rank, found in world.each(identity):
        expected = (rank, world.size, world.target.backend)
        message = f"rank {rank} reports (rank, size, backend) as {found}, not {expected}"
        world.expect(found == expected, "world.identity", message)


@cells("world/device")
def test_each_rank_is_on_its_device(world: CellWorld, cell: Cell) -> None:
    """A new tensor lands on the device that the target names for the rank."""
    for rank, (found, named) in world.each(placement):
        is_there = named in (found, found.partition(":")[0])
        world.expect(is_there, "world.device", f"rank {rank} is on {found}, not {named}")


@cells("world/teardown")
def test_a_used_world_ends_cleanly(world: CellWorld, cell: Cell) -> None:
    """Every rank destroys its process group and exits, in time."""
    world.check([Case("all_reduce", op="SUM")])
    world.shutdown()
