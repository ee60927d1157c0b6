"""Point-to-point patterns: who sends which message to whom, and in which order."""

import itertools
from typing import Any, NamedTuple

from collcheck.spec.calls import Call, Invocation, Operand, Seat, received, sent

_TAGS = (7, 7 + (1 << 8), 7 + (1 << 16))  # two become one if a backend keeps too few bits


class _Message(NamedTuple):
    sender: int
    receiver: int
    slot: int


def _messages(seat: Seat) -> list[_Message]:
    """Every message of the case, in one order that all members follow, so none can deadlock."""
    size, root = len(seat.members), seat.case.root
    from_root = [(root + step) % size for step in range(size)]
    if seat.case.form == "ring":
        return [_Message(member, (member + 1) % size, 0) for member in from_root]
    if seat.case.form == "own":
        return [_Message(member, member, 0) for member in from_root]
    if seat.case.form in ("ordered", "tagged"):
        return [_Message(root, from_root[1], slot) for slot in range(3)]
    return [_Message(root, member, member) for member in from_root[1:]]


def point_to_point(seat: Seat) -> Call:
    case = seat.case
    blocks = case.collective == "send"
    operands: list[Operand] = []
    invocations = []
    ends = itertools.product(enumerate(_messages(seat)), ("sender", "receiver"))
    for (index, (sender, receiver, slot)), role in ends:
        kwargs: dict[str, Any] = {"group": "group"} if case.group else {}
        if case.form == "tagged":
            kwargs["tag"] = _TAGS[slot]
        if role == "sender" and seat.me == sender:
            operands.append(sent(f"outgoing{index}", case.shape, slot))
            kwargs |= seat.address("dst", receiver)
            function, returns = "send", None
        elif role == "receiver" and seat.me == receiver:
            operands.append(received(f"incoming{index}", case.shape, sender, slot))
            kwargs |= {} if case.form == "any_source" else seat.address("src", sender)
            function, returns = "recv", seat.members[sender]
        else:
            continue
        function = function if blocks else "i" + function
        invocations.append(Invocation(function, [operands[-1].name], kwargs, not blocks, returns))
    if case.form == "tagged" and not blocks and not seat.is_root:
        invocations.reverse()  # only the tags can now pair the messages
    return Call(operands, invocations, batched=case.collective == "batch_isend_irecv")
