"""Grouping a target's failures, so that one defect reads as one finding."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from collcheck.results.axes import shared_axes
from collcheck.results.harm import OUTCOMES_BY_HARM, Harm, harm_of
from collcheck.results.headlines import headline
from collcheck.results.messages import template_of
from collcheck.results.model import Report, Result
from collcheck.results.reach import Evidence, Reach
from collcheck.spec.cases import Case
from collcheck.spec.outcomes import DEPENDENT, INTERMITTENT, OUTCOMES, Breach, Outcome, worst
from collcheck.spec.rules import VALUE_RULES

Failure = tuple[Result, Breach]

# The rules that an exception breaks, and how many of its first words tell it from another.
# Bugs and device faults begin alike, as in "AttributeError: 'X' object has no attribute".
_WORDS_OF_A_SYMPTOM = {"refusal.core": 4, "refusal.declared": 4, "call.no_fault": 16}


@dataclass(frozen=True)
class Finding:
    failures: list[Failure]  # the one that shows the finding best comes first
    reaches: list[Reach]

    @cached_property
    def headline(self) -> str:
        """A title in plain words. `title` is the exact one."""
        return headline(self.failures, self.reaches)

    @cached_property
    def axes(self) -> str:
        """What the failures share."""
        return shared_axes(
            [(result, breach.case) for result, breach in self.failures], self.reaches
        )

    @cached_property
    def harm(self) -> Harm:
        return min(harm_of(result, breach) for result, breach in self.failures)

    @property
    def example(self) -> Failure:
        return self.failures[0]

    @property
    def outcome(self) -> Outcome:
        return worst(breach.outcome for _, breach in self.failures)

    @property
    def known(self) -> str | None:
        return self.example[1].known

    @property
    def known_label(self) -> str:
        return self.example[1].known_label or ""

    @property
    def rules(self) -> list[str]:
        return list(dict.fromkeys(breach.rule for _, breach in self.failures))

    @property
    def cells(self) -> list[str]:
        return list(dict.fromkeys(result.id for result, _ in self.failures))

    @property
    def is_unexplained(self) -> bool:
        """Whether these are new wrong values, for which no explanation fitted."""
        breach = self.example[1]
        return breach.rule in VALUE_RULES and not breach.cause and breach.known is None

    @property
    def detail(self) -> str | None:
        """The exception, or the cause."""
        breach = self.example[1]
        if breach.rule in _WORDS_OF_A_SYMPTOM:
            return _first_line(breach)
        # That no explanation fits is of no interest where the target gives one.
        return self.cause if breach.cause_kind or breach.known is None else None

    @property
    def title(self) -> str:
        """What failed, in collcheck's words and not the target's."""
        return f"{self.axes}: {self.detail}" if self.detail else self.axes

    @property
    def cause(self) -> str | None:
        """Never claims a cause for cells in which it was not shown."""
        cause = self.example[1].cause
        shown = len({result.id for result, breach in self.failures if breach.cause == cause})
        if cause is None or shown == len(self.cells):
            return cause
        return f"{cause} (in {shown} of {len(self.cells)} cells)"


def findings(report: Report, target: str) -> list[Finding]:
    """New ones before known ones; then the most harmful first, then the most cells."""
    results = [result for result in report.results if result.target == target]
    evidence = Evidence(results)
    by_reason: dict[str | None, dict[tuple[str, ...], list[Failure]]] = {}
    for result in results:
        for breach in result.breaches:
            groups = by_reason.setdefault(breach.known, {})
            groups.setdefault(_signature(breach), []).append((result, breach))
    # One entry of a target may hide several defects, so its failures are grouped as new ones are.
    found = [
        Finding(_best_first(group), evidence.reach_of_failures(group))
        for groups in by_reason.values()
        for group in _merged(list(groups.values()))
    ]
    return sorted(found, key=_urgency)


def _urgency(finding: Finding) -> tuple[bool, Harm, int, int]:
    by_outcome = OUTCOMES_BY_HARM.index(finding.outcome)
    return finding.known is not None, finding.harm, by_outcome, -len(finding.cells)


def _signature(breach: Breach) -> tuple[str, ...]:
    if breach.cause_kind:
        return breach.outcome, breach.cause_kind
    oddity = _oddity(breach.case)
    return breach.outcome, _family(breach) if oddity else breach.rule, _symptom(breach), oddity


def _oddity(case: Case | None) -> str:
    """What is unusual about a call. Where no cause is known, this tells defects apart."""
    if case is None:
        return ""
    oddities = {
        "lazy view": case.layout in ("conj", "neg"),
        "layout": case.layout != "contiguous",
        "degenerate shape": not case.shape or 0 in case.shape,
        "form": case.form != "plain",
        "sub-group": case.group is not None,
        "handle": case.mode != "sync",
    }
    return next((name for name, applies in oddities.items() if applies), "")


def _family(breach: Breach) -> str:
    return "values" if breach.rule in VALUE_RULES else breach.rule


def _symptom(breach: Breach) -> str:
    """What tells two exceptions apart: how they begin."""
    if breach.rule not in _WORDS_OF_A_SYMPTOM:
        return ""
    words = re.findall(r"[^\W\d]\w*", " _ ".join(template_of(_first_line(breach))))
    case = breach.case
    own = (case.collective, case.dtype, case.op) if case else ()
    first = words[: _WORDS_OF_A_SYMPTOM[breach.rule]]
    return " ".join("_" if word in own else word for word in first)


def _first_line(breach: Breach) -> str:
    return re.sub(r"^on ranks? [\d, ]+: ?", "", breach.message.partition("\n")[0])


def _merged(groups: list[list[Failure]]) -> list[list[Failure]]:
    """Fold each group that has no cause of its own into one that accounts for it."""
    kept: list[list[Failure]] = []
    for group in sorted(groups, key=_precedence):
        hosts = [] if group[0][1].cause_kind else kept
        host = next((host for host in hosts if _accounts_for(host, group)), None)
        if host is None:
            kept.append(group)
        else:
            host += group
    return kept


def _precedence(group: list[Failure]) -> tuple[bool, bool, bool, int]:
    breach = group[0][1]
    is_odd = bool(_oddity(breach.case))
    return breach.cause_kind is None, breach.rule not in VALUE_RULES, is_odd, -len(group)


def _accounts_for(host: list[Failure], group: list[Failure]) -> bool:
    """Whether most of the group is a side effect in the host's cells, or more of the same."""
    theirs, ours = host[0][1], group[0][1]
    if (theirs.outcome, _symptom(theirs)) != (ours.outcome, _symptom(ours)):
        return False
    if _family(theirs) != _family(ours):
        cells = {result.id for result, _ in host}
        inside = sum(result.id in cells for result, _ in group)
    else:
        collectives, dtypes, ops, oddities = map(set, zip(*map(_traits, host), strict=True))
        inside = sum(
            collective in collectives
            and dtype in dtypes
            and op in ops
            and ("" in oddities or oddity in oddities)
            for collective, dtype, op, oddity in map(_traits, group)
        )
    return 2 * inside > len(group)


def _traits(failure: Failure) -> tuple[str | None, str | None, str | None, str]:
    result, breach = failure
    call = breach.case or result
    return call.collective, call.dtype, call.op, _oddity(breach.case)


def _best_first(failures: list[Failure]) -> list[Failure]:
    """The best example is the worst outcome, with the commonest cause, repeatable and plain."""
    causes = Counter(breach.cause for _, breach in failures if breach.cause)

    def rank(failure: Failure) -> tuple[int, ...]:
        breach = failure[1]
        return (
            -OUTCOMES.index(breach.outcome),
            -causes[breach.cause or ""],
            breach.recurrence in (DEPENDENT, INTERMITTENT),
            breach.rule not in VALUE_RULES,
            bool(_oddity(breach.case)),
        )

    return sorted(failures, key=rank)
