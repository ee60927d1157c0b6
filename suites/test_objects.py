"""Collectives on Python objects.

all_gather_object       Every rank gets the objects of all ranks.
gather_object           The root gets the objects of all ranks.
broadcast_object_list   Every rank gets the root's list.
scatter_object_list     Rank r gets entry r of the root's list.
send_object_list        The matching recv_object_list gets the sender's list.
padded_all_gather       The hand-written way to gather objects: pickle, pad, all_gather, trim.
"""

from collcheck.testing import Cell, CellWorld, cells

from .workloads.objects.aspects import ASPECTS, has_the_aspect
from .workloads.objects.exchange import OBJECT_COLLECTIVES


@cells("objects", where=has_the_aspect, collective=OBJECT_COLLECTIVES, of=ASPECTS)
def test_objects_arrive_intact(world: CellWorld, cell: Cell) -> None:
    """Objects keep their values, types and order."""
    ASPECTS[cell["of"]](world, cell, cell["collective"])
