"""What can become of a case, and the record of a rule being broken."""

from collections.abc import Iterable
from typing import Literal, get_args

import msgspec

from collcheck.spec.cases import Case
from collcheck.spec.damage import Damage

Outcome = Literal["pass", "unsupported", "not_run", "error", "wrong", "hang", "crash"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)  # from best to worst
FAILURES: tuple[Outcome, ...] = ("error", "wrong", "hang", "crash")

CauseKind = Literal[
    "narrower_type",
    "truncated",
    "other_op",
    "rank_left_out",
    "rank_counted_twice",
    "wrong_divisor",
    "wrong_root",
    "slots_permuted",
    "strides_ignored",
    "offset_ignored",
    "tail_untouched",
    "untouched",
    "previous_data",
]
CAUSE_KINDS: tuple[CauseKind, ...] = get_args(CauseKind)

REPEATABLE = "repeatable"
DEPENDENT = "dependent on earlier calls"
INTERMITTENT = "intermittent"


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    return max(outcomes, key=OUTCOMES.index)


def worst_first(breaches: Iterable["Breach"]) -> list["Breach"]:
    """Among equals, the new come before the known."""
    return sorted(breaches, key=lambda b: (-OUTCOMES.index(b.outcome), b.known is not None))


def defect_label(defect_id: str, reason: str) -> str:
    """How a known defect is shown."""
    return f"[{defect_id}] {reason}" if defect_id else reason


class Breach(msgspec.Struct, frozen=True, omit_defaults=True):
    """One rule broken in one way, with the evidence of the first case that showed it."""

    outcome: Outcome
    rule: str
    message: str
    case: Case | None = None
    count: int = 1
    known: str | None = None  # the reason that the target gives, if it lists this defect
    cause: str | None = None  # an explanation that reproduces the observed bits
    cause_kind: str | None = None  # one of CAUSE_KINDS; None if no explanation fits
    source: str | None = None  # the card or link that explains wrong values, or that none does
    damage: tuple[Damage, ...] = ()  # the evidence for that
    recurrence: str | None = None  # REPEATABLE, DEPENDENT or INTERMITTENT; None if not tried again
    unwritten: bool = False  # all that is wrong has the case's layout, and is as it was before
    refused: bool = False  # the call was cleanly refused, where that is not allowed
    output: str = ""  # of a new failure: the ranks' last lines from its case, or else from its cell
    native_stack: str = ""  # of a new crash, from a rerun under gdb
    known_id: str = ""  # the known defect's id, if it has one

    @property
    def known_label(self) -> str | None:
        return self.known and defect_label(self.known_id, self.known)
