"""The covering design: which shapes, dtypes and ops stand for the rest, cell by cell."""

from collcheck.spec.cases import Shape
from collcheck.spec.cells import Cell, InTurn
from collcheck.spec.collectives import COLLECTIVES, FUNCTIONAL, POINT_TO_POINT
from collcheck.spec.dtypes import DTYPES, FLOATS

CORE = ["all_reduce", "reduce", "all_gather", "broadcast"]
ENTRY_POINTS = [name for name in COLLECTIVES if name not in FUNCTIONAL]
MAIN_CALLS = [name for name in ENTRY_POINTS if "coalesced" not in name and "isend" not in name]
COMMON_DTYPES = ["bool", "int8", "uint8", "int16", "int32", "int64", *FLOATS[2:], "complex64"]
CORE_OPS = InTurn(["SUM", "SUM", "PRODUCT", "MIN", "MAX"])
_ONLY_OP = {"complex64": "SUM", "bool": "MAX"}
SHORT_LENGTHS = range(1, 66)
SMALL_SHAPES: list[Shape] = [(1,), (5,), (3, 4), (64,), (129,), (2, 3, 5), (1500,), (8209,)]
_MANY_DIMENSIONS: list[Shape] = [
    (1, 1), (2, 3), (5, 1), (4, 3, 2), (7, 1, 9), (2, 3, 1, 4, 5), (2, 2, 1, 3, 2, 1, 2),
]  # fmt: skip

# Where a full matrix would cost too much: a dtype of each width and kind, and most ops.
TYPICAL = {
    "float32": ["SUM", "AVG", "PREMUL_SUM", "MAX"],
    "bfloat16": ["SUM"],
    "float16": ["MIN"],
    "float64": ["PRODUCT"],
    "int64": ["SUM"],
    "uint8": ["BXOR"],
    "bool": ["MAX"],
    "complex64": ["SUM"],
}


def edges(low: int, high: int) -> list[int]:
    """Lengths above `low`, up to `high`: around powers of two, and odd ones between them."""
    powers = [1 << exponent for exponent in range(6, high.bit_length())]
    near = [length for p in powers for length in (p - 1, p, p + 1, 3 * p // 4, p + p // 3 + 2)]
    return sorted(length for length in near if low < length <= high + 1)


def longest(cell: Cell, dtype: str, total_bytes: int) -> int:
    """The length of a piece at which a rank's largest tensor, or list of them, has this size."""
    name = cell["collective"]
    pieces = 1 if name.endswith(("reduce", "broadcast", "reduce_coalesced")) else cell.ranks
    return total_bytes // DTYPES[dtype].size // pieces // (3 if "coalesced" in name else 1)


def shapes_of_every_band(cell: Cell) -> list[Shape]:
    """Short, many-dimensional and longer shapes. Neighbouring cells get other ones."""
    effort = cell.effort
    bands = [edges(65, 1 << 10), edges(1 << 10, 1 << 14), edges(1 << 14, 1 << 17)]
    lengths = cell.pick(SHORT_LENGTHS, effort)
    if effort == 1:
        bands = [bands[0] + bands[1], *bands[2:] * (cell.tier.name != "smoke")]
    for band in bands:
        lengths += cell.pick(band, max(effort // 3, 1))
    if not any(length % 2 for length in lengths[effort:]):
        lengths[-1] += 1  # one of the longer ones has a tail, whatever the size of a chunk
    return [*((length,) for length in lengths), *cell.pick(_MANY_DIMENSIONS, max(effort // 3, 1))]


def one_long_shape(cell: Cell) -> list[Shape]:
    """Every dtype and op of a collective meets a long tensor, in the run's main world size."""
    if not cell.is_main_size or cell.tier.name == "smoke":
        return []
    most = longest(cell, cell["dtype"], cell.tier.largest_bytes // 2)
    return [(length,) for length in cell.pick(edges(most // 2, most))]


def long_run(cell: Cell) -> range:
    """A thousand draws in the standard tier. Beyond 8 ranks fewer, as a call's pieces multiply."""
    return range(max(334 * cell.tier.effort * 8**2 // max(cell.ranks, 8) ** 2, 8))


def has_peers(cell: Cell) -> bool:
    return cell.ranks > 1 or cell["collective"] not in POINT_TO_POINT


def reaches_the_backend(collective: str, dtype: str, op: str | None) -> bool:
    """torch's functional reduce_scatter hands any backend complex numbers as pairs of reals."""
    is_split = collective.startswith("functional_reduce_scatter") and "complex" in dtype
    return not (is_split and op in ("PRODUCT", "MIN", "MAX"))


def op_fits(cell: Cell) -> bool:
    """Reducing collectives have an op, and no others do."""
    return (cell["op"] is not None) == COLLECTIVES[cell["collective"]].reduces and has_peers(cell)


def is_typical(cell: Cell) -> bool:
    """The smoke tier keeps the typical pairs for the core collectives, and float32 for all."""
    dtype, op = cell["dtype"], cell["op"]
    if cell.tier.name == "smoke" and cell["collective"] not in CORE:
        return op_fits(cell) and dtype == "float32" and op in (None, "SUM")
    return op_fits(cell) and op in (None, *TYPICAL.get(dtype, ()))


def varied_ops(collective: str, dtype: str = "float32") -> InTurn[str] | str | None:
    """The core's ops in turn, or the one of them that every backend has for the dtype."""
    if not COLLECTIVES[collective].reduces:
        return None
    return _ONLY_OP.get(dtype) or CORE_OPS
