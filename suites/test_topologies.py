"""Multi-task training. Each task has a group of ranks, and tasks share parts of the model."""

from hypothesis import strategies as st

from collcheck.testing import Cell, CellWorld, Topology, cells

from .workloads.topologies import topology_search

FIXED = {
    "1": Topology.of([1]),
    "1+1": Topology.of([1, 1], neck=[-1, 0], text=[-1, -1]),
    "1+2": Topology.of([1, 2], rgb=[0, 0]),
    "1+1+1": Topology.of([1, 1, 1], decoder=[0, 1, 1], rgb=[0, 1, 0], video=[-1, -1, 0]),
    "2+1+1": Topology.of([2, 1, 1], decoder=[0, 1, 1], rgb=[0, 1, 0], text=[-1, -1, 0]),
    "1+1+1+1": Topology.of([1] * 4, neck=[0, 0, 1, 1], decoder=[0, 1, 0, 1], rgb=[0, 1, 1, 0]),
    "3+1+2+2": Topology.of([3, 1, 2, 2], decoder=[0, 1, 1, 0], video=[-1, 0, -1, -1]),
}


def describe(topology: Topology) -> str:
    if len(topology.ratios) == 1:
        return "One task has all the ranks."
    return f"The tasks divide the ranks in the ratio {':'.join(map(str, topology.ratios))}."


@cells(
    "topologies",
    where=lambda cell: not FIXED[cell["ratios"]].misfit([cell.ranks]),
    ratios={name: describe(topology) for name, topology in FIXED.items()},
)
def test_a_step_of_a_fixed_topology(world: CellWorld, cell: Cell) -> None:
    """Each shared part is reduced over exactly the tasks that share it."""
    topology_search(world).each([FIXED[cell["ratios"]]])


@st.composite
def topologies(draw: st.DrawFn, size: int) -> Topology:
    total = draw(st.sampled_from([n for n in range(size, 1, -1) if size % n == 0]))
    ratios: list[int] = []
    while left := total - sum(ratios):
        ratios.append(draw(st.integers(1, left)))
    ids = st.lists(st.integers(-1, 2), min_size=len(ratios), max_size=len(ratios))
    parts = st.sampled_from(["backbone", "neck", "decoder", "adapter", "rgb", "text", "video"])
    return Topology(ratios, draw(st.dictionaries(parts, ids, min_size=2, max_size=4)))


@cells("topologies/drawn", min_ranks=2)
def test_a_step_of_any_topology(world: CellWorld, cell: Cell) -> None:
    """Each shared part is reduced correctly, for random ratios of ranks and random sharing."""
    topology_search(world).draw(cell, topologies(cell.ranks))
    if cell.ranks > 4:
        world.restart_after_cell()  # a large world has too many possible groups to keep them
