"""Several calls made as one: under torch's `_coalescing_manager`, or in `batch_isend_irecv`.

The manager is private, but FSDP and Megatron rely on it. A block is one `with` statement of it.
"""

from collcheck.testing import MODES, Cell, CellWorld, Cycle, cells, collectives

from .helpers.sequences import sequence
from .helpers.subgroups import group_of
from .workloads.batches import LENGTHS, count_after, pass_a_batch
from .workloads.calls import working_call

BLOCKS = [name for name, mode in MODES.items() if mode.block]
CALLS = collectives(takes_async_op=True)


@cells("coalescing", mode=BLOCKS, collective=CALLS)
def test_each_call_of_a_block_has_its_own_result(world: CellWorld, cell: Cell) -> None:
    """Each call of a block gets its own result, in the world and in sub-groups.

    The blocks have one call, calls of mixed sizes, or 39 short calls.
    """
    blocks = [[(5,)], [(3,), (1029,), (2, 3), (0,), (1,), (70001,)], [(n,) for n in range(1, 40)]]
    groups = [None, *(group_of(kind, cell.ranks) for kind in ("without_rank_0", "single"))]
    world.check_or_stop(cell.cases()[0])
    for group in list(dict.fromkeys(groups))[: cell.budget.groups]:
        for shapes in blocks:
            world.check(sequence(cell, shape=shapes, group=group, root=0))
    world.check(cell.cases(mode="sync"))


@cells("coalescing/mixed_dtypes", mode=BLOCKS, collective=CALLS)
def test_a_block_of_mixed_dtypes(world: CellWorld, cell: Cell) -> None:
    """In a block of mixed dtypes, no tensor is converted. The backend may refuse the block."""
    for dtypes in (["float32", "int64"], ["uint8", "float16", "float64", "int32"]):
        world.check(sequence(cell, dtype=dtypes, shape=Cycle([(1,), (5,), (131,)]), root=0))


@cells(
    "coalescing/batch",
    min_ranks=2,
    collective=["batch_isend_irecv"],
    of={
        "mixed": "The messages have different dtypes and sizes.",
        "many": "There are 300 short messages.",
    },
)
def test_a_batch_of_messages(world: CellWorld, cell: Cell) -> None:
    """The messages of one batch arrive intact and in order."""
    working_call(world, cell, None, form="ring")
    dtypes = ["float32"] * 300
    if cell["of"] == "mixed":
        alone = world.judged(cell.cases(dtype=list(LENGTHS), form="ring"), may_refuse=True)
        dtypes = [each.plan.case.dtype for each in list(alone) if each.breaches == []]
    for rank, wrong in world.each(pass_a_batch, dtypes):
        message = f"on rank {rank}, messages {wrong[:10]} are wrong"
        world.expect(not wrong, "movement.exact", message)


@cells(
    "coalescing/after",
    min_ranks=2,
    what={
        "empty_block": "The block has no call.",
        "exception": "The caller raises an exception inside the block.",
        "refused_batch": "The batch has strided tensors, which most backends refuse.",
    },
)
def test_the_next_call_is_made(world: CellWorld, cell: Cell) -> None:
    """After an empty or failed block or batch, the next call really runs."""
    world.restart_after_cell()
    for rank, (count, is_collecting) in world.each(count_after, cell["what"]):
        message = f"on rank {rank}, the next all_reduce of ones gave {count}, not {cell.ranks}"
        message += ": torch is still collecting calls" if is_collecting else ""
        world.expect(count == cell.ranks, "coalescing.recovers", message)
