"""The verdict on one call or one program, from what each rank did."""

from collections.abc import Sequence
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from collcheck.common.text import name_ranks
from collcheck.oracle.exceptions import NO_DESCRIPTORS, Meaning, meaning_of
from collcheck.spec.outcomes import Outcome
from collcheck.spec.records import RemoteError


class Rank(Enum):
    """What a rank did, if it did not raise."""

    RETURNED = auto()
    BLOCKED = auto()
    DIED = auto()


class Worked(IntEnum):
    """What the backend has just accepted."""

    NOTHING = auto()
    ITS_CALLS = auto()  # every call that this program makes
    SAME_KIND = auto()  # this call at another size or root, or this step of a program
    SAME_CALL = auto()


class Circumstances(NamedTuple):
    refusals: Sequence[str] = ()  # the target's patterns
    required_by: str | None = None  # the rule that forbids a refusal here, if one does
    worked: Worked = Worked.NOTHING
    is_large: bool = False  # it may need more memory than a machine has


class Verdict(NamedTuple):
    """The results of the ranks in `returned` are still to be judged, whatever the outcome."""

    outcome: Outcome
    returned: list[int]
    rule: str | None = None
    meaning: Meaning | None = None
    raised: RemoteError | None = None  # the exception that decided
    message: str = ""
    refusers: Sequence[int] = ()  # the ranks that raised, less those that only lost a peer

    @property
    def is_refusal(self) -> bool:
        """Whether the exception says "not supported", be that allowed here or not."""
        return self.meaning in (*_NOT_BELIEVED_AFTER, Meaning.MISSING_API)


# Of several ranks' exceptions, the earliest in this list decides. A rank may lose its peer only
# because the peer refused, so that comes last.
_PRECEDENCE = [
    Meaning.SUITE_ERROR, Meaning.MACHINE, Meaning.EXIT, Meaning.NO_MEMORY, Meaning.FAULT,
    Meaning.UNRECOGNIZED, Meaning.REJECTED, Meaning.UNSUPPORTED, Meaning.LIMIT,
    Meaning.MISSING_API, Meaning.LOST_PEER,
]  # fmt: skip
# For each kind of refusal, how much must have worked for it to be an error.
_NOT_BELIEVED_AFTER = {
    Meaning.UNRECOGNIZED: Worked.ITS_CALLS,
    Meaning.REJECTED: Worked.ITS_CALLS,
    Meaning.UNSUPPORTED: Worked.SAME_KIND,
    Meaning.LIMIT: Worked.SAME_CALL,
}
_WHAT_WORKED = {
    Worked.ITS_CALLS: "the backend accepts each call that this program makes, but the program",
    Worked.SAME_KIND: "the same kind of call has just worked, but this one",
    Worked.SAME_CALL: "earlier the same call was accepted, and now it",
}


def verdict(ranks: Sequence[Rank | RemoteError], circumstances: Circumstances) -> Verdict:
    assert ranks, "a verdict on no rank would be a pass"
    returned = [rank for rank, did in enumerate(ranks) if did is Rank.RETURNED]
    if len(returned) == len(ranks):
        return Verdict("pass", returned)
    if Rank.DIED in ranks:
        return Verdict("crash", returned, "call.survives")
    raised = {rank: did for rank, did in enumerate(ranks) if isinstance(did, RemoteError)}
    if not raised:
        return Verdict("hang", returned, "call.returns")
    meanings = {rank: _meaning(each, circumstances) for rank, each in raised.items()}
    meaning = min(meanings.values(), key=_PRECEDENCE.index)
    alike = [rank for rank in raised if meanings[rank] is meaning]
    deciding = raised[alike[0]]
    outcome, rule = _outcome(meaning, deciding, circumstances)
    message = deciding.summary
    if rule == "refusal.steady":
        message = f"{_WHAT_WORKED[circumstances.worked]} raises {message}"
    if len(alike) < len(ranks):
        message = f"on {name_ranks(alike)}: {message}"
    refusers = [rank for rank in raised if meanings[rank] is not Meaning.LOST_PEER]
    return Verdict(outcome, returned, rule, meaning, deciding, message, refusers)


def _meaning(raised: RemoteError, circumstances: Circumstances) -> Meaning:
    # Then it is the backend that has run out of something, and not the machine.
    has_leaked = raised.has_spare_descriptors and circumstances.worked >= Worked.SAME_KIND
    if has_leaked and NO_DESCRIPTORS.search(raised.summary) and "OSError" not in raised.classes:
        return Meaning.FAULT
    return meaning_of(raised, circumstances.refusals)


def _outcome(
    meaning: Meaning, raised: RemoteError, circumstances: Circumstances
) -> tuple[Outcome, str | None]:
    if meaning in (Meaning.SUITE_ERROR, Meaning.MACHINE):
        return "not_run", None
    if meaning is Meaning.NO_MEMORY and (circumstances.is_large or raised.is_harness_error):
        return "not_run", None
    if meaning is Meaning.EXIT:
        return "crash", "call.survives"
    if meaning is Meaning.MISSING_API and circumstances.required_by != "refusal.core":
        return "unsupported", None
    if circumstances.required_by:
        return "error", circumstances.required_by
    if meaning not in _NOT_BELIEVED_AFTER:
        return "error", "call.no_fault"
    if circumstances.worked >= _NOT_BELIEVED_AFTER[meaning]:
        return "error", "refusal.steady"
    return "unsupported", None
