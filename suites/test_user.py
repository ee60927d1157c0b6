"""The user's own code and files, given by command-line options."""

from collcheck.testing import Cell, CellWorld, cells, read_topology

from .workloads.ddp.plan import VARIANTS
from .workloads.ddp.run import check_wrapper
from .workloads.objects.aspects import ASPECTS, has_the_aspect
from .workloads.objects.exchange import HELPER
from .workloads.topologies import topology_search


@cells("user/object_gather", option="object_gather", where=has_the_aspect, of=ASPECTS)
def test_the_users_helper_gathers_objects_intact(world: CellWorld, cell: Cell) -> None:
    """The function given by `--object-gather` does what `all_gather_object` does."""
    world.restart_after_cell()  # whatever the user's module does to the ranks ends with this cell
    ASPECTS[cell["of"]](world, cell, HELPER)


@cells("user/ddp_wrapper", option="ddp_wrapper", variant=VARIANTS)
def test_the_users_wrapper_trains_as_one_process_would(world: CellWorld, cell: Cell) -> None:
    """The wrapper given by `--ddp-wrapper` does what DistributedDataParallel does."""
    check_wrapper(world, cell)


@cells("user/topology", option="topology")
def test_a_step_of_the_users_topology(world: CellWorld, cell: Cell) -> None:
    """In the file given by `--topology`, each part is reduced over the tasks that share it."""
    topology = read_topology(world.settings.topology or "")
    if misfit := topology.misfit([cell.ranks]):
        world.skip("not_run", misfit)
    topology_search(world).each([topology])
