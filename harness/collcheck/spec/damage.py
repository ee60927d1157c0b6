"""What damaged data says about the card or link that it came through."""

from typing import Literal

import msgspec

# A card is both a sender and a receiver. A link has a direction, and a two-way link has both.
SuspectKind = Literal["sender", "receiver", "card", "link", "two_way_link"]
Kernel = tuple[str, str | None]  # a dtype and an op; None where data is only moved


class Suspect(msgspec.Struct, frozen=True):
    type: SuspectKind
    ranks: tuple[int, ...]  # for a link, the source and then the destination
    calls: int  # the traced calls all of whose damage it can have done
    # In those calls, log2 of how much likelier it makes the damage than a defect of all ranks does.
    evidence: float


class Damage(msgspec.Struct, frozen=True, omit_defaults=True):
    """A tally of calls with wrong results. Tallies with the same `places` can be added."""

    places: tuple[str, ...]  # each rank's host and device
    calls: int
    traced: int  # those whose damage says something of where it came from
    sent: tuple[int, ...]  # for each rank, the calls in which its data was damaged
    received: tuple[int, ...]  # and those in which it got damaged data
    from_root: int = 0  # calls in which all of it came from the root
    to_root: int = 0
    is_direct: bool = False  # of point-to-point calls, whose data no third rank passes on
    suspects: tuple[Suspect, ...] = ()
    kernels: tuple[Kernel, ...] = ()  # of the damaged calls
