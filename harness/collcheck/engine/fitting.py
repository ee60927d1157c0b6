"""Fitting a cell's cases to a target: to a communicator's interface, and to what it declares."""

import math
from collections.abc import Mapping

from msgspec.structs import replace

from collcheck.spec import patterns
from collcheck.spec.canaries import canaries_after, in_whole_vectors
from collcheck.spec.cases import Case
from collcheck.spec.cells import Cell
from collcheck.spec.collectives import COLLECTIVES
from collcheck.spec.communicators import obstacles, served
from collcheck.targets.target import Target

# These cells are about variety, and about no one trait. Few of their cases would be left if those
# that a communicator cannot take were dropped, so each becomes the nearest one that it can take.
_VARIED = "{exploration,soak,state/{mixed,varied},crossings/*/{many,data+many,layout+many}}"


class Fitter:
    """For one cell. Fitting a case again changes nothing, so a rerun makes the same call."""

    def __init__(self, target: Target, cell: Cell, environment: Mapping[str, str] | None) -> None:
        """Without an environment, the declarations for all versions and devices apply."""
        self._target, self._cell, self._environment = target, cell, environment
        self._served = served(target.known_methods, cell.ranks)
        self._is_varied = bool(target.communicator) and patterns.matches(_VARIED, cell.id)

    def expressed(self, case: Case) -> Case | None:
        """The case as the target's interface can make it; None if it cannot."""
        if not self._target.communicator:
            return self._in_a_legal_group(case) if self._target.sizes else case
        if not self._is_varied:
            return case if case.collective in self._served and not obstacles(case) else None
        if case.collective not in self._served:
            if not self._served:
                return None
            name = self._served[case.digest % len(self._served)]
            op = (case.op or "SUM") if COLLECTIVES[name].reduces else None
            case = replace(case, collective=name, op=op)
        return replace(case, **obstacles(case))

    def _in_a_legal_group(self, case: Case) -> Case:
        if case.group is None or case.values:
            return case
        group = self._target.legal_sizes.nearest_group(case.group, self._cell.ranks)
        return replace(case, group=group, root=case.root % len(group))

    def declared(self, case: Case) -> Case | None:
        """The case at the nearest size that the target takes, and lossy if the target says so."""
        sized = self._sized(case)
        if sized is None or not (self._target.lossy or sized.lossy):
            return sized
        if (entry := self.lossy_entry(sized)) is None:
            return replace(sized, lossy=0)
        # Its data is of one magnitude, whatever the cell would have drawn.
        return replace(sized, lossy=self._target.lossy[entry].error, data="exact")

    def lossy_entry(self, case: Case) -> int | None:
        """The index of the last `lossy` entry that covers the case."""
        for index, entry in reversed([*enumerate(self._target.lossy)]):
            applies = self._environment is None or entry.applies_to(self._environment)
            if applies and entry.covers(self._cell, case):
                return index
        return None

    def _sized(self, case: Case) -> Case | None:
        ranks = self._cell.ranks
        # The last entry counts, so that a file can override the one that it extends.
        sizes = next((s for s in self._target.tensor_sizes[::-1] if s.covers(case, ranks)), None)
        if sizes is None or (shape := sizes.nearest_shape(case, ranks)) == case.shape:
            return case
        # Literal inputs can be repeated, and not cut.
        if shape is None or (case.values and math.prod(shape) < math.prod(case.shape)):
            return None
        return replace(case, shape=shape)

    def fitted(self, case: Case) -> Case | None:
        expressed = self.expressed(case)
        return expressed and self.declared(expressed)

    def canaries_after(self, refused: Case | None) -> list[Case]:
        """Before `declared`. A communicator need not have all_reduce."""
        if not self._target.communicator:
            return canaries_after(refused, self._cell.ranks)
        if not self._served:
            return []
        return [*map(in_whole_vectors, canaries_after(refused, self._cell.ranks, self._served[0]))]
