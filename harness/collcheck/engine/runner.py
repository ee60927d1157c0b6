"""Running cells in one process, on worlds of its own."""

import errno
import traceback
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from collcheck.engine.case_runner import SLOW_IMPORT, StopCell
from collcheck.engine.catalogue import Check
from collcheck.engine.group_watch import GroupWatch
from collcheck.engine.history import CallHistory
from collcheck.engine.known_refusals import KnownRefusals
from collcheck.engine.native_stacks import NativeStacks
from collcheck.engine.replay import replay
from collcheck.engine.reruns import Reruns
from collcheck.engine.restarts import start_afresh
from collcheck.engine.result_builder import ResultBuilder
from collcheck.engine.schedule import MOST_SHARERS, shares_a_used_world
from collcheck.engine.world import CellWorld
from collcheck.ranks.launcher import TooSmallError, UnavailableError
from collcheck.ranks.postmortem import WorldLostError
from collcheck.ranks.rank_group import MachineError
from collcheck.ranks.supervisor import Supervisor
from collcheck.results.journal import Met
from collcheck.results.model import Result
from collcheck.results.settings import Settings
from collcheck.spec.cells import Cell
from collcheck.spec.outcomes import INTERMITTENT, REPEATABLE, Breach
from collcheck.spec.rules import VALUE_RULES
from collcheck.spec.startup import Startup
from collcheck.worker.protocol import ForgetGroups

HANGS_IN_A_ROW = 3
_HEALTH_SECONDS = 5  # a used world that is slower than this is replaced
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.EDQUOT, errno.ENOMEM)


class Runner:
    def __init__(self, settings: Settings, logs: Path, reruns: bool = True) -> None:
        self.settings = settings
        self.stop_reason = ""
        self._logs = logs
        self._targets = {target.name: target for target in settings.targets}
        self._supervisors: dict[str, Supervisor] = {}
        self._call_histories: dict[str, CallHistory] = {}
        # A rerun can mean running the whole cell again, which here would take as long.
        is_lengthy = settings.soak or settings.sweep
        self._reruns = Reruns() if reruns and not is_lengthy and not settings.debugger else None
        self._native_stacks = NativeStacks(settings)
        self._met: set[tuple[str, int]] = set()
        self._hangs = 0
        self._known_refusals: dict[tuple[str, bool], KnownRefusals] = defaultdict(KnownRefusals)

    def supervisor(self, target: str) -> Supervisor:
        if target not in self._supervisors:
            timeout, debugger = self.settings.case_timeout, self.settings.debugger
            self._supervisors[target] = Supervisor(
                self._targets[target], self._logs, timeout, debugger
            )
        return self._supervisors[target]

    def call_history(self, target: str) -> CallHistory:
        if target not in self._call_histories:
            self._call_histories[target] = CallHistory(self.supervisor(target))
        return self._call_histories[target]

    def run_cell(
        self,
        target: str,
        cell: Cell,
        check: Check,
        is_last: bool = False,
        on_failure: Callable[[Result], None] | None = None,
    ) -> Result:
        """Afterwards, `stop_reason` says whether the run can go on.

        The last cell of a world also sees it torn down. `on_failure` gets the result so far at
        each new failure, so that a kill does not lose it.
        """
        supervisor = self.supervisor(target)
        self._close_other_combinations(target)
        if supervisor.sharers and not shares_a_used_world(cell):
            start_afresh(supervisor)
        was_used = bool(supervisor.sharers)
        builder = self._attempt(target, cell, check, is_last, None if was_used else on_failure)
        retries = 0
        if was_used and _may_stem_from_use(builder):
            retries = int(bool(builder.breaches))
            start_afresh(supervisor)
            builder = self._attempt(target, cell, check, is_last, on_failure)
        again = partial(self._attempt, target, cell, check, is_last, on_failure)
        result = self._attributed(target, builder, check, again)
        if self._reruns:
            result = self._native_stacks.added_to(
                result, supervisor, self.call_history(target), cell, lambda w: check(w, cell)
            )
        self._decide_on_stopping(supervisor, result)
        result.startup = supervisor.take_startup() + Startup(retries=retries)
        return result

    def restart(self, target: str) -> None:
        """What was learnt of refusals may be as doubtful as its world."""
        self._known_refusals.clear()
        start_afresh(self.supervisor(target))

    def new_environment(self, target: str) -> Met | None:
        """What the target's ranks say of themselves, once for each world size."""
        supervisor = self.supervisor(target)
        if not supervisor.ranks or (target, len(supervisor.ranks)) in self._met:
            return None
        self._met.add((target, len(supervisor.ranks)))
        places = [{"host": rank["host"], "device": rank["device"]} for rank in supervisor.ranks]
        return Met(target, {**supervisor.environment, "ranks": places})

    def close(self) -> None:
        for supervisor in self._supervisors.values():
            supervisor.close()

    def _attributed(
        self, target: str, builder: ResultBuilder, check: Check, again: Callable[[], ResultBuilder]
    ) -> Result:
        """The result. If an earlier call had broken the group, the cell gets a new attempt."""
        result = self._with_reruns(target, builder, check)
        if not (harm := self._earlier_harm(target, builder, result)):
            return result
        # A failure of another kind may be the cell's own, and need not come again.
        while all(b.known or b.outcome in ("error", harm.outcome) for b in builder.breaches):
            builder = again()
            if not self._earlier_harm(target, builder, builder.result()):
                break
        if not any(b.rule == harm.rule and b.known is None for b in builder.breaches):
            builder.add([replace(harm, recurrence=REPEATABLE)])
        return self._with_reruns(target, builder, check)

    def _with_reruns(self, target: str, builder: ResultBuilder, check: Check) -> Result:
        supervisor, call_history = self.supervisor(target), self.call_history(target)
        result, cell = call_history.explained(builder.result()), builder.cell
        if not self._reruns or builder.is_cut_short:
            return result
        again = partial(replay, supervisor, cell, self.settings)
        result = self._reruns.marked(result, call_history, again, lambda w: check(w, cell))
        if self._reruns.suspects_the_world(result):
            self.restart(target)
        return result

    def _earlier_harm(self, target: str, builder: ResultBuilder, result: Result) -> Breach | None:
        if not self._reruns or builder.is_cut_short or not result.is_new_failure:
            return None
        watch = GroupWatch.of(self.supervisor(target), self.settings, builder)
        if harm := self._reruns.earlier_harm(result, self.call_history(target), watch):
            self.restart(target)
        return harm

    def _close_other_combinations(self, target: str) -> None:
        """A run can have dozens, one after another, and each fork server holds torch in memory."""
        for name in [*self._supervisors]:
            if name != target and self._targets[name].is_combination:
                self._supervisors.pop(name).close()
                self._call_histories.pop(name, None)

    def _attempt(
        self,
        target: str,
        cell: Cell,
        check: Check,
        is_last: bool,
        on_failure: Callable[[Result], None] | None,
    ) -> ResultBuilder:
        supervisor, call_history = self.supervisor(target), self.call_history(target)
        builder = ResultBuilder(supervisor.target, cell, self.settings.known_defects)
        call_history.open_cell(self.settings.seed)
        if on_failure:
            builder.save = lambda: on_failure(
                replace(call_history.explained(builder.result()), cut_short=True)
            )
        self.stop_reason, supervisor.stays_cold = "", False
        try:
            self._check(supervisor, cell, check, builder, is_last)
        except UnavailableError as error:
            self.stop_reason = f"target {target} is unavailable: {error}"
            _cut_short(builder, "the run was cut short")
        except TooSmallError as error:
            builder.skip("not_run", str(error))
        except KeyboardInterrupt as interruption:
            if not self.settings.soak:
                raise
            self.restart(target)  # hours of findings are in this one cell, so it is recorded
            self.stop_reason = str(interruption) or "interrupted"
            _cut_short(builder, "the run was cut short")
        except Exception as error:
            self.restart(target)
            _note_error(builder, error)
        return builder

    def _check(
        self,
        supervisor: Supervisor,
        cell: Cell,
        check: Check,
        builder: ResultBuilder,
        is_last: bool,
    ) -> None:
        if not supervisor.can_start(cell.ranks):
            _cut_short(builder, f"a world of {cell.ranks} cannot start")
            return
        call_history = self.call_history(supervisor.target.name)
        has_finished = False
        if not self.settings.select and not supervisor.target.communicator:
            supervisor.preload(SLOW_IMPORT)  # some cell needs it, and later that would cost a world
        try:
            # A backend may do nothing in a world of one, and so refuse less.
            known = self._known_refusals[supervisor.target.name, cell.ranks > 1]
            world = CellWorld(
                supervisor, cell.ranks, self.settings, builder, call_history.note, known
            )
            check(world, cell)
            has_finished = True
        except StopCell:
            pass
        except WorldLostError as loss:
            builder.add([_breach_of(loss, supervisor, cell.ranks)])
        builder.has_ended_early = not has_finished and bool(builder.breaches)
        builder.has_lost_its_world = not supervisor.is_live
        if not (builder.uses_up_the_world or supervisor.sharers):
            try:
                GroupWatch.of(supervisor, self.settings, builder).check_after_cell()
            except WorldLostError as loss:  # it may need a new world, and that may not start
                builder.add([_breach_of(loss, supervisor, cell.ranks)])
        else:
            may_share = not builder.breaches and not is_last
            if not (may_share and shares_a_used_world(cell) and _can_share(supervisor, cell)):
                start_afresh(supervisor)
        if is_last:
            try:
                supervisor.shutdown()
            except WorldLostError as loss:
                builder.add([loss.breach])

    def _decide_on_stopping(self, supervisor: Supervisor, result: Result) -> None:
        # A backend that ignores its timeouts hangs only where a peer is kept away on purpose.
        new = [
            each for each in result.breaches if not each.known and each.rule != "timeout.ends_call"
        ]
        if any(breach.outcome == "hang" for breach in new):
            self._hangs += 1
        elif result.counts.get("pass"):
            self._hangs = 0
        if self._hangs >= HANGS_IN_A_ROW:
            self.stop_reason = f"{HANGS_IN_A_ROW} cells in a row hung, the last being {result.id}"
        if not supervisor.ranks and not supervisor.can_start(result.ranks):
            self.stop_reason = self.stop_reason or f"target {result.target} cannot start"


def _can_share(supervisor: Supervisor, cell: Cell) -> bool:
    """Whether the next such cell can have this world. It counts this cell among the sharers."""
    if not supervisor.is_live or supervisor.sharers + 1 >= MOST_SHARERS:
        return False
    supervisor.sharers += 1
    with suppress(WorldLostError):
        return supervisor.ensure_ready(cell.ranks).obeys(ForgetGroups(), _HEALTH_SECONDS)
    return False


def _may_stem_from_use(builder: ResultBuilder) -> bool:
    """torch promises nothing after a timeout, so the cell gets a new world. Wrong data stands."""
    new = [breach for breach in builder.breaches if breach.known is None]
    if any(breach.rule in (*VALUE_RULES, "peer.needed", "lifetime.held") for breach in new):
        return False
    is_doubtful = builder.has_lost_its_world or builder.result().unrecognized
    return bool(new or (is_doubtful and not builder.breaches))


def _breach_of(loss: WorldLostError, supervisor: Supervisor, size: int) -> Breach:
    if loss.rule != "world.start":
        return loss.breach
    # One more try tells a world that failed once from one that never starts.
    with suppress(WorldLostError, UnavailableError):
        supervisor.ensure_started(size)
    return replace(loss.breach, recurrence=INTERMITTENT if supervisor.is_live else REPEATABLE)


def _note_error(builder: ResultBuilder, error: Exception) -> None:
    """Whatever the backend raises stays on its rank, so this is the suite's or the machine's."""
    is_shortage = isinstance(error, OSError) and error.errno in _SHORTAGES
    if is_shortage or isinstance(error, MachineError | MemoryError):
        builder.machine_error = str(error) or "out of memory"
        _cut_short(builder, f"a limit of the machine, not the backend: {builder.machine_error}")
    else:
        builder.suite_error = traceback.format_exc().strip()
        _cut_short(builder, f"a fault in the suite, not the backend:\n{builder.suite_error}")


def _cut_short(builder: ResultBuilder, reason: str) -> None:
    builder.skip("not_run", reason)
    builder.is_cut_short = True
