"""What a world has been asked to do, kept for diagnoses and reruns."""

import weakref
from collections import Counter, deque
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from collcheck.engine.stream import Records
from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.diagnosis import KINDS_BY_RULE, Diagnosis
from collcheck.oracle.diagnosis.failed_call import FailedCall
from collcheck.oracle.diagnosis.routes import Outline, outline_of
from collcheck.oracle.diagnosis.tracing import Tracer, is_traceable
from collcheck.ranks.postmortem import WorldLostError
from collcheck.ranks.supervisor import Supervisor
from collcheck.results.model import Result
from collcheck.results.suspects import by_world, kernels_that_passed, place_of, source_of
from collcheck.spec.cases import Case
from collcheck.spec.collectives import COLLECTIVES
from collcheck.spec.outcomes import Breach
from collcheck.spec.records import RankResult
from collcheck.spec.rules import VALUE_RULES

_CASES_KEPT = 4000
_MOST_DIAGNOSED = 66  # of a cell's cases: the lengths up to 65 get past any lost tail
_MOST_DIAGNOSED_IF_KNOWN = 2
_LARGEST_IF_KNOWN = 1 << 15  # bytes; a listed defect has its reason already
_MOST_TRACED = 2000  # of a cell's calls; a soak may have millions


class CallHistory:
    """Sees every case of one target. A passing case costs it an append and a count."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor, self._seed = supervisor, 0
        self._log: deque[tuple[int, Case]] = deque(maxlen=_CASES_KEPT)  # with its world's number
        self._worlds = 0
        self._rank_group: weakref.ref[object] | None = None
        self._diagnoses: dict[tuple[str, str | None], Diagnosis] = {}
        self._made: Counter[Outline] = Counter()  # the cell's calls
        # By rule, by whether the calls are point-to-point, and by where the ranks are.
        self._tracers: dict[tuple[str, bool, tuple[str, ...]], Tracer] = {}

    def open_cell(self, seed: int) -> None:
        self._diagnoses, self._seed = {}, seed
        self._made, self._tracers = Counter(), {}

    def note(
        self, plan: CasePlan, result: Records | WorldLostError, found: Sequence[Breach]
    ) -> None:
        supervisor = self._supervisor
        rank_group = supervisor.ensure_started(len(plan.steps)) if supervisor.is_live else None
        if rank_group and (self._rank_group is None or self._rank_group() is not rank_group):
            self._worlds, self._rank_group = self._worlds + 1, weakref.ref(rank_group)
        self._made[outline_of(plan.case)] += 1
        if found:
            self._diagnose(plan, [] if isinstance(result, WorldLostError) else result, found)
        self._log.append((self._worlds, plan.case))
        self._worlds += rank_group is None  # this case was its world's last

    def explained(self, result: Result) -> Result:
        """The result, with the causes that the cell's cases have shown."""
        breaches = []
        for breach in result.breaches:
            diagnosis = self._diagnoses.get((breach.rule, breach.known))
            if diagnosis and diagnosis.first == replace(breach, count=1):
                breach = replace(diagnosis.breach, count=breach.count)
                breach = self._with_source(breach, result)
            breaches.append(breach)
        return result.with_breaches(breaches)

    def history(self, case: Case | None) -> list[Case]:
        """The cases that came before this one in its world; for None, those of the last world."""
        log = list(self._log)
        at = next((at for at in reversed(range(len(log))) if log[at][1] is case), len(log))
        world = log[min(at, len(log) - 1)][0] if log else 0
        return [earlier for number, earlier in log[:at] if number == world]

    def _with_source(self, breach: Breach, result: Result) -> Breach:
        """A named cause is a mistake in the software, whichever rank it shows on."""
        tracers = [tracer for key, tracer in self._tracers.items() if key[0] == breach.rule]
        if breach.cause_kind or breach.known is not None or not tracers:
            return breach
        damage = tuple(tracer.damage(self._made) for tracer in tracers)
        source = source_of(by_world(damage)[-1], kernels_that_passed([result], result.ranks))
        return replace(breach, damage=damage, source=source)

    def _diagnose(self, plan: CasePlan, result: Records, found: Sequence[Breach]) -> None:
        records = [record for record in result if record and not record.raised]
        for breach in found:
            if breach.rule not in KINDS_BY_RULE:
                continue
            most = _MOST_DIAGNOSED if breach.known is None else _MOST_DIAGNOSED_IF_KNOWN
            # Also where this case cannot be diagnosed, since its breach is the one that is kept.
            key = (breach.rule, breach.known)
            diagnosis = self._diagnoses.setdefault(key, Diagnosis(breach, most))
            is_too_large = breach.known is not None and plan.total_bytes > _LARGEST_IF_KNOWN
            if diagnosis.is_open and len(records) == len(plan.steps) and not is_too_large:
                diagnosis.consider(breach, plan, records, self._suspects(plan))
            is_unexplained = breach.known is None and not diagnosis.breach.cause_kind
            if is_unexplained and breach.rule in VALUE_RULES and len(records) == len(plan.steps):
                self._trace(breach.rule, plan, records)

    def _trace(self, rule: str, plan: CasePlan, records: Sequence[RankResult]) -> None:
        places = tuple(place_of(rank["host"], rank["device"]) for rank in self._supervisor.ranks)
        if len(places) != len(records) or not is_traceable(plan.case, len(records)):
            return
        is_direct = COLLECTIVES[plan.case.collective].point_to_point
        tracer = self._tracers.get((rule, is_direct, places)) or Tracer(places, is_direct)
        if tracer.calls < _MOST_TRACED and (call := FailedCall(plan, records, ())).results:
            tracer.add(call)
            self._tracers[rule, is_direct, places] = tracer

    def _suspects(self, plan: CasePlan) -> Iterator[CasePlan]:
        """Earlier calls whose data a backend may have kept: the latest, and those most alike."""
        case = plan.case
        earlier = [c for world, c in self._log if world == self._worlds and c.dtype == case.dtype]
        related = [each for each in earlier if each.collective == case.collective]
        twins = [each for each in related if each.shape == case.shape]
        for each in dict.fromkeys([*earlier[:-4:-1], *related[-1:], *twins[:-3:-1], *twins[:1]]):
            if each != case:
                yield CasePlan(each, len(plan.steps), self._seed, plan.declared)
