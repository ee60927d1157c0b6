"""Examples on two ranks, whose answers are written out and do not depend on the reference.

Rank r has the input `base * (r + 1)`.
"""

from typing import Any, NamedTuple

import numpy as np

from collcheck.testing import Cell, CellWorld, cells

REDUCTIONS: dict[str, list[tuple[str, Any, Any]]] = {
    "SUM": [
        ("float32", 1.0, 3.0),
        ("int32", [[[1, 2], [3, 4]], [[4, 3], [2, 1]]], [[[3, 6], [9, 12]], [[12, 9], [6, 3]]]),
    ],
    "MIN": [("int32", 2, 2)],
    "MAX": [("float32", [1.0], [2.0])],
    "PRODUCT": [("int32", [1, 2], [2, 8])],
}


class Gather(NamedTuple):
    description: str
    dtype: str
    base: Any
    answer: Any


GATHERS = {
    "vector": Gather("The inputs have two elements.", "int32", [1, 2], [[1, 2], [2, 4]]),
    "scalar": Gather("The inputs are 0-dim tensors.", "float32", 1.0, [1.0, 2.0]),
}


def has_two_ranks(cell: Cell) -> bool:
    return cell.ranks == 2


def by_rank(base: Any) -> list[Any]:
    return [np.multiply(base, 1), np.multiply(base, 2)]


@cells("examples", where=has_two_ranks, collective=["all_reduce", "reduce"], op=REDUCTIONS)
def test_reduction_gives_the_literal_answer(world: CellWorld, cell: Cell) -> None:
    """The reduction gives the written answer."""
    for dtype, base, answer in REDUCTIONS[cell["op"]]:
        for case in cell.cases(dtype=dtype, root=[0, 1]):
            outputs = world.outputs(case.with_inputs(by_rank(base)))
            for rank in [case.root] if case.collective == "reduce" else [0, 1]:
                found = outputs[rank]["tensor"].tolist()
                message = f"rank {rank} holds {found}, not {answer}"
                world.expect(found == answer, "reduction.exact", message)


@cells("examples", where=has_two_ranks, collective=["all_gather"], example=GATHERS)
def test_all_gather_gives_the_literal_answer(world: CellWorld, cell: Cell) -> None:
    """Both ranks hold rank 0's input, and then rank 1's."""
    _, dtype, base, answer = GATHERS[cell["example"]]
    (case,) = cell.cases(dtype=dtype)
    for rank, tensors in enumerate(world.outputs(case.with_inputs(by_rank(base)))):
        found = [tensors["output0"].tolist(), tensors["output1"].tolist()]
        world.expect(found == answer, "movement.exact", f"rank {rank} holds {found}, not {answer}")
