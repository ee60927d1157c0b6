"""Trial calls that find the ops and dtypes which a communicator refuses. They are not recorded."""

from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from collcheck.engine import restarts
from collcheck.engine.fitting import Fitter
from collcheck.engine.stream import Records, Results
from collcheck.oracle.judge import judge
from collcheck.oracle.verdict import Circumstances, verdict
from collcheck.ranks.postmortem import WorldLostError
from collcheck.ranks.rank_group import ranks_of
from collcheck.ranks.supervisor import Supervisor
from collcheck.spec.canaries import canary_of, in_whole_vectors
from collcheck.spec.cases import Case
from collcheck.spec.records import RankResult

# By target and world size: whether each plain call was refused. Later cells need no new trial.
_found: WeakKeyDictionary[Supervisor, dict[int, dict[Case, bool]]] = WeakKeyDictionary()


class Trials:
    """For one cell. Whatever else goes wrong in a trial is left for the cell's cases to find."""

    def __init__(
        self,
        supervisor: Supervisor,
        size: int,
        fitter: Fitter,
        stream: Callable[[Sequence[Case]], Results],
    ) -> None:
        self._supervisor, self._fitter, self._stream = supervisor, fitter, stream
        self._is_refused = _found.setdefault(supervisor, {}).setdefault(size, {})
        self._has_hung = False

    def is_refused(self, case: Case) -> bool:
        """Whether a plain call with this collective, dtype and op is."""
        plain = replace(in_whole_vectors(canary_of(case.collective)), dtype=case.dtype, op=case.op)
        if plain not in self._is_refused and not self._has_hung:
            outcome = self._outcome(plain)
            # A refusal may have broken the world, which a call that it takes would show.
            taken = next((call for call, refused in self._is_refused.items() if not refused), None)
            if outcome != "pass" and self._supervisor.is_live and taken:
                self._expect_to_work(taken)
            self._is_refused[plain] = outcome == "unsupported"
        return self._is_refused.get(plain, False)

    def _expect_to_work(self, plain: Case) -> None:
        if self._outcome(plain) != "pass":
            restarts.start_afresh(self._supervisor)

    def _outcome(self, plain: Case) -> str:
        supervisor = self._supervisor
        if (case := self._fitter.declared(plain)) is None:
            return "unsupported"
        is_first_call = supervisor.is_unused or not supervisor.is_live
        ((plan, result),) = self._stream([case])
        found = verdict(ranks_of(result), Circumstances(supervisor.target.refusals))
        self._has_hung |= found.outcome == "hang"
        records = records_of(result)
        is_wrong = found.outcome == "pass" and bool(judge(plan, records))
        # A defect of a world's first call must meet a call that is recorded.
        has_used_it_up = is_first_call and (is_wrong or found.outcome == "error")
        if has_used_it_up or restarts.may_have_damaged_memory(records):
            restarts.start_afresh(supervisor)
        return "wrong" if is_wrong else found.outcome


def records_of(result: Records | WorldLostError) -> Records:
    answers = result.answers if isinstance(result, WorldLostError) else result
    return [answer if isinstance(answer, RankResult) else None for answer in answers]
