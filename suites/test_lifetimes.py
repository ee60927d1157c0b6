"""A backend keeps alive what a pending call needs, and writes nothing after the call is done."""

from collcheck.testing import COLLECTIVES, Cell, CellWorld, cells, collectives

from .workloads.dropping import check_destroying, check_dropping


def has_a_meaning(cell: Cell) -> bool:
    collective = COLLECTIVES[cell["collective"]]
    if collective.point_to_point:
        # A message's handle has no future, and dropping it may cancel the message.
        return cell["what"] not in ("handle", "all_but_future")
    has_no_pure_input = collective.in_place and collective.reduces
    return not (has_no_pure_input and cell["what"] == "inputs")


@cells(
    "lifetimes",
    min_ranks=2,
    where=has_a_meaning,
    what={
        "inputs": "While the call is pending, every rank drops its input tensors.",
        "tensors": "As `inputs`, and one rank also drops its outputs.",
        "handle": "While the call is pending, one rank drops its tensors and its handle.",
        "all_but_future": "Every rank keeps only its outputs and the call's future.",
        "finished": "After `wait()`, every rank drops its tensors and its handle.",
    },
    collective=collectives(gives_handle=True),
)
def test_the_caller_lets_go(world: CellWorld, cell: Cell) -> None:
    """The caller drops its references to tensors or handles.

    The results that it keeps are right, and new tensors in the freed memory do not change.
    """
    check_dropping(world, cell)


@cells(
    "lifetimes/destroyed",
    min_ranks=2,
    what={
        "other_group": "Another group is destroyed while the call is pending.",
        "own_group": "The call's own group is destroyed before `wait()`.",
        "own_group_once_started": "As `own_group`, after every rank has started the call.",
        "group_afterwards": "The call's group is destroyed after `wait()`, and the handle is kept.",
    },
    collective=collectives(gives_handle=True),
)
def test_a_group_is_destroyed_around_a_call(world: CellWorld, cell: Cell) -> None:
    """A group is destroyed during or after a call. No rank crashes or gets a wrong result.

    If the call's own group is destroyed before `wait()`, the call may fail or never end.
    """
    check_destroying(world, cell)
