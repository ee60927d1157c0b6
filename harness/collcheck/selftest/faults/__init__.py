"""The faults, a module for each family of kinds."""

from collcheck.selftest.changes import KINDS
from collcheck.selftest.faults import arithmetic, failures, memory, ordering, routing, sizes

_FAMILIES = (memory, arithmetic, sizes, routing, ordering, failures)
FAULTS = sorted((fault for each in _FAMILIES for fault in each.FAULTS), key=lambda f: f.kind)
SOAK_FAULTS = ordering.SOAK_FAULTS
QUICK_FAULTS = [next(fault for fault in FAULTS if fault.kind == kind) for kind in KINDS]
