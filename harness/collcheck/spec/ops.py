"""The reduction ops, and what each means on each kind of dtype."""

from typing import Literal

from collcheck.spec.dtypes import DTYPES, Kind

OP_DESCRIPTIONS = {
    "SUM": "The sum.",
    "PRODUCT": "The product.",
    "MIN": "The minimum.",
    "MAX": "The maximum.",
    "AVG": "The sum, divided by the size of the group.",
    "PREMUL_SUM": "The sum of the inputs, each multiplied by a factor first.",
    "BAND": "Bitwise AND.",
    "BOR": "Bitwise OR.",
    "BXOR": "Bitwise XOR.",
}
OPS = list(OP_DESCRIPTIONS)
BITWISE = ["BAND", "BOR", "BXOR"]

OP_SPELLINGS = {
    prefix + spelling: op
    for prefix in ("", "ReduceOp.", "dist.ReduceOp.", "torch.distributed.ReduceOp.")
    for spelling, op in {**{op: op for op in OPS}, "PROD": "PRODUCT", "MEAN": "AVG"}.items()
}

_MEANINGLESS: dict[Kind, list[str]] = {"float": BITWISE, "complex": ["MIN", "MAX", *BITWISE]}
_OPEN: dict[Kind, list[str]] = {
    "bool": ["AVG", "PREMUL_SUM"],
    "integer": ["AVG", "PREMUL_SUM"],
    "complex": ["PRODUCT", "PREMUL_SUM"],
}


def meaning(dtype: str, op: str | None) -> Literal["yes", "open", "no"]:
    """A pair with no meaning must be refused. An open one is checked where all readings agree."""
    kind = DTYPES[dtype].kind
    if op in _MEANINGLESS.get(kind, ()):
        return "no"
    return "open" if op in _OPEN.get(kind, ()) else "yes"
