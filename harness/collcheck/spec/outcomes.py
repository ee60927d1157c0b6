"""What can become of a case, and the record of a rule being broken."""

from collections.abc import Iterable
from typing import Literal, get_args

import msgspec

from collcheck.spec.cases import Case

Outcome = Literal["pass", "unsupported", "not_run", "error", "wrong", "hang", "crash"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)  # from best to worst
FAILURES: tuple[Outcome, ...] = ("error", "wrong", "hang", "crash")


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    return max(outcomes, key=OUTCOMES.index)


class Breach(msgspec.Struct, omit_defaults=True):
    """One rule broken in one way, with the evidence of the first case that showed it."""

    outcome: Outcome
    rule: str
    message: str
    case: Case | None = None
    count: int = 1
    known: str | None = None  # the reason that the target gives, if it lists this defect
    cause: str | None = None  # an explanation that reproduces the observed bits
    recurrence: str | None = None  # what a second try in a fresh world showed
