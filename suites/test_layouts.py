"""Tensors that are not plain and contiguous: right or refused, and the bytes around survive."""

from contextlib import suppress

from collcheck.spec.cells import Cell, cells, main_size
from collcheck.spec.collectives import COLLECTIVES, FUNCTIONAL, POINT_TO_POINT
from collcheck.spec.dtypes import DTYPES
from collcheck.spec.layouts import LAYOUTS
from collcheck.spec.ops import OPS, meaning
from collcheck.world import CellEnded, CellWorld

from .covering import CORE, TYPICAL, has_peers, varied_ops

STRIDED = [name for name in LAYOUTS if name not in ("contiguous", "sparse_coo")]
FLAGS = ("requires_grad", "no_grad", "inference_mode")
_OFTEN_SENT = ("channels_last", "expanded")  # activations, and constants
IN_PLACE = ("all_reduce", "all_reduce_coalesced")


def is_covered(cell: Cell) -> bool:
    name, layout, side, dtype = (cell[axis] for axis in ("collective", "layout", "side", "dtype"))
    if not has_peers(cell) or DTYPES[dtype].kind not in LAYOUTS[layout].kinds:
        return False
    is_one_role = side in ("input", "output")
    if (is_one_role and name in (*IN_PLACE, *FUNCTIONAL)) or (layout in FLAGS and side != "all"):
        return False
    is_plainest: bool = dtype == ("complex64" if layout == "conj" else "float32")
    if cell.tier.name == "full":
        return is_plainest or side == "all"
    if cell.tier.name == "smoke":
        is_wrapper = name in FUNCTIONAL or "coalesced" in name
        is_telling = side == "all" or (side == "one_rank" and layout == "transposed")
        is_telling |= side == "input" and layout in _OFTEN_SENT and name not in POINT_TO_POINT
        return is_plainest and is_telling and not is_wrapper
    is_common = layout in ("misaligned", "step", "transposed")
    return is_plainest or (name in CORE and side == "all" and is_common)


@cells(
    "layouts",
    ranks=main_size,
    where=is_covered,
    collective=COLLECTIVES,
    layout=STRIDED,
    side=["all", "input", "output", "one_rank"],
    dtype=TYPICAL,
)
def test_the_layout_is_honoured(world: CellWorld, cell: Cell) -> None:
    shapes = list(LAYOUTS[cell["layout"]].shapes)
    op = varied_ops(cell["collective"], cell["dtype"])
    count = len(shapes) if cell["side"] == "all" else 2
    if cell.tier.name == "smoke" and cell["layout"] != "columns":  # whose shapes differ in kind
        count = 1
    world.check(cell.cases(shape=cell.pick(shapes, count), op=op))


@cells(
    "layouts/rounding",
    ranks=main_size,
    where=lambda cell: (
        cell["dtype"] == "float32" or (cell["layout"] == "misaligned" and cell.tier.name != "smoke")
    ),
    collective=IN_PLACE,
    layout=["misaligned", "step", "transposed"],
    side=["one_rank"],
    dtype=["float32", "float16", "bfloat16", "float64"],
)
def test_ranks_round_alike_whatever_their_layouts(world: CellWorld, cell: Cell) -> None:
    """A rank whose tensor takes another path may reduce in another order."""
    world.check(cell.cases(shape=(19, 67), op=["SUM", "PRODUCT"], data="rounding"))


@cells(
    "layouts/unguarded",
    ranks=main_size,
    where=lambda cell: cell.tier.name != "smoke" or cell["collective"] == "all_reduce",
    collective=CORE,
    layout=["expanded"],
)
def test_a_long_expansion_of_one_element(world: CellWorld, cell: Cell) -> None:
    """Its storage ends after that element, so a backend that ignores strides runs off it."""
    # What wild writes do is a matter of chance, so there are several tries, each in a new world.
    for case in cell.cases(
        draw=range(cell.tier.effort), shape=[(1, 1 << 22), (1, 1 << 16)], guarded=False
    ):
        with suppress(CellEnded):
            if all(each.breaches is None for each in list(world.judged([case], False))):
                continue  # a clean refusal spoils nothing, and a new world can take seconds
        world.discard()
        if world.has_seen("crash"):
            break


@cells(
    "layouts",
    ranks=main_size,
    where=lambda cell: meaning(cell["dtype"], cell["op"]) == "yes",
    collective=["all_reduce"],
    layout=["sparse_coo"],
    dtype=["float32", "float64", "int64"],
    op=OPS,
)
def test_sparse_all_reduce(world: CellWorld, cell: Cell) -> None:
    """The ranks hold different sets of indices, which overlap."""
    world.check(cell.cases(shape=list(LAYOUTS["sparse_coo"].shapes), data="sparse"))
