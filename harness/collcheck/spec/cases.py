"""A case: one checked call, as plain data."""

import math
import zlib
from typing import Any, Literal

import msgspec
import numpy as np

from collcheck.spec.dtypes import DTYPES

Shape = tuple[int, ...]
Members = tuple[int, ...]  # a group's global ranks, in the group's order
Side = Literal["all", "input", "output", "one_rank", "one_entry"]
SIDES: dict[Side, str] = {
    "all": "Every tensor of the call has the layout.",
    "input": "Only the inputs have it.",
    "output": "Only the outputs have it.",
    "one_rank": "Only the root's tensors have it.",
    "one_entry": "Only one tensor of a list has it.",
}

# A case that departs from the defaults in any other field is not an ordinary one.
_ORDINARY_FIELDS = {
    "collective", "dtype", "op", "shape", "side", "guarded", "root", "group", "addressing", "mode",
    "late", "reuse", "renewed", "data", "values", "fill", "factor", "draw", "epoch",
    "lossy",
}  # fmt: skip


class Case(msgspec.Struct, frozen=True, omit_defaults=True):
    collective: str
    dtype: str = "float32"
    op: str | None = None
    shape: Shape = (7,)  # of what one rank sends to one peer
    form: str = "plain"  # one of the collective's forms
    layout: str = "contiguous"
    side: Side = "all"  # which tensors have the layout
    guarded: bool = True  # views into larger buffers, or tensors that own their storage
    root: int = 0  # a rank of the group
    group: Members | None = None
    addressing: Literal["global", "group"] = "global"  # src and dst, or group_src and group_dst
    mode: str = "sync"  # see spec/modes.py
    late: bool = False  # the root arrives late, so that peers who do not wait are seen
    reuse: bool = False  # refill the tensors of the previous case, if they fit
    renewed: Side | None = None  # but not these, which are new
    data: str = "exact"
    values: tuple[bytes, ...] | None = None  # each member's input, in place of drawn data
    fill: Literal["finite", "nan"] = "finite"  # what outputs hold before the call
    factor: float = 2.0  # of PREMUL_SUM
    tensor_factor: bool = False
    draw: int = 0  # makes otherwise equal cases draw other data
    epoch: int = 0  # a soak run's round; each has a pool of data of its own
    lossy: float = 0  # the error that the target declares for this call

    @property
    def digest(self) -> int:
        return zlib.crc32(msgspec.msgpack.encode(self._non_default_fields))

    @property
    def _non_default_fields(self) -> dict[str, Any]:
        """The fields that differ from their defaults. `omit_defaults` goes by identity."""
        defaults = (None, *self.__struct_defaults__)
        fields = zip(self.__struct_fields__, msgspec.structs.astuple(self), defaults, strict=True)
        return {name: value for name, value, default in fields if value != default}

    @property
    def kind(self) -> tuple[object, ...]:
        """What a backend may go by when it refuses a call at every size."""
        call = self.collective, self.dtype, self.op, self.form, self.mode, self.group
        return *call, self.layout, self.side, self.tensor_factor, math.prod(self.shape) > 0

    @property
    def call(self) -> "Case":
        """The same call, whatever its data."""
        return msgspec.structs.replace(self, draw=0, epoch=0)

    @property
    def kin(self) -> "Case":
        """Equal for calls that differ only in size or root: a backend takes all, or says why not.

        With other layouts and forms, the shape decides what the tensors are like.
        """
        if self.layout != "contiguous" or self.form != "plain":
            return self.call
        shape = (min(math.prod(self.shape), 1),) if self.shape else ()
        return msgspec.structs.replace(self, shape=shape, root=0, values=None, draw=0, epoch=0)

    @property
    def is_ordinary(self) -> bool:
        """Whether this is an everyday call, with none of the traits that backends often refuse."""
        return (
            self._non_default_fields.keys() <= _ORDINARY_FIELDS
            and self.mode in ("sync", "async")
            and list(self.group or ()) == sorted(self.group or ())
            and math.prod(self.shape) > 0
        )

    @property
    def size_class(self) -> str:
        if not self.shape:
            return "scalar"
        return {0: "empty", 1: "single"}.get(math.prod(self.shape), "longer")

    @property
    def group_kind(self) -> str:
        return "subgroup" if self.group else "world"

    def members(self, world_size: int) -> tuple[int, ...]:
        return self.group or tuple(range(world_size))

    def with_inputs(self, inputs: Any) -> "Case":
        """This case with literal inputs: one array-like for each member."""
        rows = np.asarray(inputs).astype(DTYPES[self.dtype].numpy)
        values = tuple(row.tobytes() for row in rows)
        return msgspec.structs.replace(self, shape=rows.shape[1:], values=values)

    def __str__(self) -> str:
        shown = {"dtype": self.dtype, "shape": self.shape, **self._non_default_fields}
        hidden = ("collective", "values", "draw", "epoch")
        details = (f"{key}={value}" for key, value in shown.items() if key not in hidden)
        return f"{self.collective}({', '.join(details)})"
