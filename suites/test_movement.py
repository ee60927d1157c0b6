"""The collectives that move data. Ranks are counted within the group.

broadcast               Every rank's tensor becomes a copy of the root's.
all_gather              On every rank, entry r of the output list becomes a copy of rank r's input.
all_gather_single       As all_gather, where the entries are equal parts of one tensor.
all_gather_coalesced    As all_gather, for each tensor of a list.
gather                  As all_gather, but only the root gets the outputs.
scatter                 Rank r's output becomes a copy of entry r of the root's list.
all_to_all              Entry s of rank r's outputs becomes a copy of entry r of rank s's inputs.
all_to_all_single       As all_to_all, where the entries are parts of one tensor.
send, isend             The tensor of the matching recv or irecv becomes a copy of the sender's.
batch_isend_irecv       As isend, for each message of a batch.

A functional collective returns the same result in a new tensor. In every call, a tensor that is
only an input is unchanged, and no byte outside a tensor is written. The results land in the
caller's own tensors, which keep their shape, dtype, device and strides. A backend may refuse a
call outside the core, if it leaves the tensors as they were.
"""

from collcheck.testing import DTYPES, MOVING, Cell, CellWorld, Cycle, cells

from .helpers.lengths import varied_shapes


@cells("movement", collective=MOVING, dtype=DTYPES)
def test_data_arrives_bit_for_bit(world: CellWorld, cell: Cell) -> None:
    """Data arrives in the right place, bit for bit. It differs by sender, receiver and position."""
    world.check(cell.cases(shape=varied_shapes(cell), guarded=Cycle([True, True, False])))
