"""What HCCL's manual allows on each chip. torch_npu's own checks know almost none of it."""

from fnmatch import fnmatch
from typing import NamedTuple

from .npu import device

_INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_MOVED = _INTEGERS | {"bool", "float16", "float32", "float64"}
# bool and uint8 reach the library as int32.
_REDUCED = {"bool", "uint8", "int8", "int32", "float16", "float32"}
_UNEVEN = {"int8", "int16", "int32", "int64", "float16", "bfloat16", "float32"}
_SUMS = {"SUM", "AVG", "PREMUL_SUM"}


class Chip(NamedTuple):
    moved: set
    reduced: set
    # Where these are empty, torch_npu makes an uneven reduce_scatter of one reduce for each rank.
    reduced_unevenly: set = frozenset()
    uneven_ops: set = frozenset()
    lacks: tuple = ()


TRAINING = Chip(_MOVED, _REDUCED | {"int64"})
A2 = Chip(_MOVED | {"bfloat16"}, _REDUCED | {"int16", "int64", "bfloat16"})
A3 = A2._replace(reduced_unevenly=_UNEVEN, uneven_ops=_SUMS | {"MIN", "MAX"})
A5 = Chip(
    A3.moved | {"float8_e4m3fn", "float8_e5m2"},
    A3.reduced | {"uint64", "float64"},
    A3.reduced_unevenly,
    A3.uneven_ops | {"PRODUCT"},
)
DUO = Chip(
    _MOVED,
    _REDUCED | {"int16"},
    {"int16", "float16", "float32"},
    _SUMS,
    lacks=("reduce", "broadcast", "scatter", "send", "recv"),
)
_NAMES = {"Ascend910B[0-9]*": A2, "Ascend910_93*": A3, "Ascend950*": A5, "Ascend310P*": DUO}


def chip():
    name = device.get_device_name()
    return next((each for glob, each in _NAMES.items() if fnmatch(name, glob)), TRAINING)


def takes(entry, dtype, op, is_uneven):
    this = chip()
    if entry in this.lacks:
        return False
    if op is None:
        # torch_npu hands all_to_all's float8 over as bytes.
        return dtype in this.moved or (entry == "all_to_all" and dtype.startswith("float8"))
    if op == "PRODUCT" and dtype in ("int16", "bfloat16"):
        return False
    if this is DUO and dtype == "int16" and op not in _SUMS:
        return False
    if is_uneven and this.uneven_ops:
        return dtype in this.reduced_unevenly and op in this.uneven_ops
    return dtype in this.reduced


def can_link(cards):
    """Atlas training has two networks of four cards, which only all eight may cross."""
    if chip() is not TRAINING or len(cards) == 8:
        return True
    return len(cards) in (1, 2, 4) and len({int(card) // 4 for card in cards}) == 1
