"""The sizes of tensor that a communicator takes."""

import math
from typing import Annotated

import msgspec

from collcheck.spec.cases import Case, Shape
from collcheck.spec.communicators import METHOD_OF, SPLIT_THEIR_INPUT
from collcheck.spec.dtypes import DTYPES

_LARGEST_SIZES = 3  # the tensors that are too large are spread over so many


class TensorSizes(msgspec.Struct, kw_only=True, omit_defaults=True):
    """In bytes of the tensor that one rank passes. An empty list leaves its axis open."""

    collectives: list[str] = []
    dtypes: list[str] = []
    ranks: list[int] = []
    least: Annotated[int, msgspec.Meta(ge=0)] = 0
    greatest: Annotated[int, msgspec.Meta(ge=1)] | None = None
    multiple: Annotated[int, msgspec.Meta(ge=1)] = 1

    def covers(self, case: Case, ranks: int) -> bool:
        return (
            (not self.collectives or case.collective in self.collectives)
            and (not self.dtypes or case.dtype in self.dtypes)
            and (not self.ranks or ranks in self.ranks)
        )

    def nearest_shape(self, case: Case, ranks: int) -> Shape | None:
        """The case's own shape if it is taken. None if no tensor of its dtype is."""
        parts = ranks if case.collective in SPLIT_THEIR_INPUT else 1
        element, count = DTYPES[case.dtype].size * parts, math.prod(case.shape)
        if self.takes(count * element):
            return case.shape
        # Rows keep their shape where they can, since layouts show only on whole rows.
        row = case.shape[1:]
        if count and (rows := self._nearest(count // math.prod(row), math.prod(row) * element)):
            return (rows, *row)
        length = self._nearest(max(count, 1), element)
        return (length, *[1] * len(row)) if length else None

    def takes(self, size: int) -> bool:
        return self.least <= size <= (self.greatest or size) and size % self.multiple == 0

    def _nearest(self, count: int, unit: int) -> int | None:
        """A number of units of so many bytes. Different counts stay different where they can."""
        step = math.lcm(self.multiple, unit)
        steps, fewest = -(-count * unit // step), max(-(-self.least // step), 1)
        if steps < fewest:
            steps += fewest - 1
        if self.greatest and steps > (most := self.greatest // step):
            if most < fewest:
                return None
            steps = max(most - count % _LARGEST_SIZES, fewest)
        return steps * step // unit


def by_method(collectives: list[str]) -> list[str]:
    """A method's name stands for all the collectives that it serves."""
    served = (name for name, method in METHOD_OF.items() if method in collectives)
    return [*dict.fromkeys([*collectives, *served])]
