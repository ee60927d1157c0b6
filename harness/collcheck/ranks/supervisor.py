"""Keeping a world of one target alive: starting it, replacing it, and knowing when to give up."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakSet

from collcheck.common.endings import limit_named_in
from collcheck.common.withholding import Secrets
from collcheck.ranks.hosted import shares_one_log
from collcheck.ranks.launcher import UnavailableError
from collcheck.ranks.leases import Leases
from collcheck.ranks.logs import append_to_log
from collcheck.ranks.placement import job_size, launcher_for
from collcheck.ranks.postmortem import WorldLostError
from collcheck.ranks.probing import one_line, probe, with_remedy
from collcheck.ranks.rank_group import MachineError, RankProcesses
from collcheck.ranks.transcript import Transcript
from collcheck.spec.cases import Case
from collcheck.spec.debugger import PATIENCE, Debugger
from collcheck.spec.startup import Startup
from collcheck.targets.target import Target
from collcheck.worker.protocol import Begin, Debugging, Place, WarmUp

# The backend's own timeout must not fire before ours, or a hang would look like a refusal.
_GROUP_TIMEOUT_FACTOR = 100
_FORWARDING_TIME = 0.05  # for a command such as mpirun to pass on what its ranks printed

_leaseholders: "WeakSet[Supervisor]" = WeakSet()


class Supervisor:
    def __init__(
        self, target: Target, logs: Path, case_timeout: float, debugger: Debugger | None = None
    ) -> None:
        self.target = target
        self.ranks: list[dict[str, str]] = []  # what each rank of the last world said of itself
        self.failing_canaries: dict[int, set[Case]] = {}  # by world size; they fail in fresh worlds
        self._start_timeout = max(target.start_timeout, 2 * case_timeout)
        group_timeout = PATIENCE if debugger else max(_GROUP_TIMEOUT_FACTOR * case_timeout, 1800)
        self._launcher = launcher_for(target, logs, group_timeout)
        self._debugger = debugger
        self._records_native_stacks = False
        self._logs = logs
        self.transcript = Transcript()
        self._worlds = 0
        self._rank_group: RankProcesses | None = None
        self._leases: Leases | None = None
        self._failed_starts: dict[int, int] = {}  # in a row, by world size
        self.stays_cold = False  # the next call is to be its world's first, so nothing is warmed up
        self.is_unused = False  # the live world has made no call
        self.sharers = 0  # the cells that have left something behind in it
        self._is_warm = False
        self._can_warm_up = bool(target.seconds_to_connect)
        self._is_slow_to_release = False
        self._devices_free_at = 0.0
        self._startup = Startup()

    @property
    def environment(self) -> dict[str, str]:
        return self.ranks[0] if self.ranks else {}

    @property
    def is_live(self) -> bool:
        return self._rank_group is not None

    @property
    def last_wait(self) -> float:
        return self._rank_group.last_wait if self._rank_group else 0

    def can_start(self, size: int) -> bool:
        return self._failed_starts.get(size, 0) < 2

    def ensure_started(self, size: int) -> RankProcesses:
        """The live world of this size, started if need be."""
        if self._rank_group is None or self._rank_group.size != size:
            self.kill()
            self._lease_devices(size)
            # Whoever held the devices before may have just been killed.
            self._devices_free_at = time.monotonic() + self.target.release_time
            self._startup += Startup(worlds=1)
            self.is_unused, self._is_warm = True, False
            with self._timing():
                if self._is_slow_to_release:
                    self._await_release()
                try:
                    self._rank_group = self._launch(size)
                except BaseException:
                    self.kill()
                    raise
                self._await_start(self._rank_group)
        return self._rank_group

    def ensure_ready(self, size: int) -> RankProcesses:
        """Like `ensure_started`, for those who are about to make calls."""
        rank_group = self.ensure_started(size)
        if self._can_warm_up and not self._is_warm and not self.stays_cold:
            rank_group = self._warmed_up(size)
        if self.is_unused and not self._is_warm:
            with self._timing():
                self._await_release()
        self.is_unused = False
        return rank_group

    def take_startup(self) -> Startup:
        """What worlds and groups have cost since the last time."""
        if rank_group := self._rank_group:
            self._startup += Startup(groups=rank_group.take_new_groups())
        startup, self._startup = self._startup, Startup()
        return startup

    def read_output(self) -> None:
        """Bring the transcript up to date."""
        if self._rank_group:
            with suppress(UnavailableError):  # the next request reports it
                self._rank_group.inspect()

    def echo_output(self) -> None:
        """If the output is being shown, show all that the ranks have printed so far."""
        if self.transcript.is_echoed:
            if self.target.launcher == "mpirun" and shares_one_log(self.target):
                time.sleep(_FORWARDING_TIME)
            self.read_output()
            self.transcript.end_lines()

    def output_of(self, case: Case | None) -> str:
        """The ranks' last lines from a case of the present cell, or from all of that cell."""
        self.read_output()
        return self.transcript.excerpt(None if shares_one_log(self.target) else case)

    @contextmanager
    def recording_native_stacks(self) -> Iterator[None]:
        """Worlds that start in this block have gdb attached, and so are for no verdict."""
        self._records_native_stacks = True
        try:
            yield
        finally:
            self._records_native_stacks = False
            self.kill()

    def preload(self, module: str) -> None:
        """Have a slow import done once, rather than in every rank of every world."""
        if self._launcher.preload(module):
            self.kill()

    def shutdown(self) -> None:
        """End the world in good order. A failure to do so is the backend's."""
        if self._rank_group is None:
            return
        try:
            self._rank_group.leave(self._start_timeout)
        except WorldLostError as loss:
            raise WorldLostError(loss.outcome, "world.teardown", f"at teardown, {loss}") from None
        finally:
            self.kill()

    def kill(self) -> None:
        """Kill the world; the next use starts another."""
        rank_group, self._rank_group, self.sharers = self._rank_group, None, 0
        try:
            if rank_group:
                self._startup += Startup(groups=rank_group.take_new_groups())
                rank_group.kill()
        finally:
            if self._leases:
                self._leases.release(self._launcher.survivors if rank_group else ())

    def close(self) -> None:
        _leaseholders.discard(self)
        self._launcher.close()
        if self._leases:
            self._leases.release()

    def _launch(self, size: int) -> RankProcesses:
        self._worlds += 1
        place = Place(self._worlds, self.transcript.test)
        marks_cases = not shares_one_log(self.target)
        begins = [Begin(place, marks_cases, self._debugging(r), os.getpid()) for r in range(size)]
        return RankProcesses(
            self._launcher, begins, self.transcript, has_deadlines=not self._debugger
        )

    def _debugging(self, rank: int) -> Debugging | None:
        if self._debugger is None:
            return "batch_gdb" if self._records_native_stacks else None
        if rank == self._debugger.rank:
            return self._debugger.name
        return "other_pdb" if self._debugger.name == "pdb" else None

    def _warmed_up(self, size: int) -> RankProcesses:
        """If it raises again after a pause, the backend is at fault, and the cells show how."""
        for _ in range(2):
            rank_group = self.ensure_started(size)
            try:
                with self._timing():
                    self._is_warm = rank_group.obeys(WarmUp(), self.target.seconds_to_connect)
            except WorldLostError as loss:
                self.kill()
                self._can_warm_up = False
                raise WorldLostError(loss.outcome, "world.start", f"at warm-up, {loss}") from None
            if self._is_warm:
                rank_group.connections.add(None)  # the world's own group
                return rank_group
            self.kill()
            self._is_slow_to_release = True
            self._startup += Startup(retries=1)
        self._can_warm_up = False
        return self.ensure_started(size)

    def _await_release(self) -> None:
        time.sleep(max(self._devices_free_at - time.monotonic(), 0))

    @contextmanager
    def _timing(self) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self._startup += Startup(seconds=time.monotonic() - start)

    def _lease_devices(self, size: int) -> None:
        target = self.target
        if target.leasing == "none" or job_size():  # a job's devices follow its local ranks
            return
        self._leases = self._leases or Leases(target, target.devices or probe(target) or 0)
        # This process uses one world at a time, and would wait for ever on an idle one of its own.
        for other in list(_leaseholders):
            if other.target.device_type == target.device_type:
                other.kill()
        _leaseholders.add(self)
        self._launcher.world_env = self._leases.acquire(size)

    def _await_start(self, rank_group: RankProcesses) -> None:
        try:
            self.ranks = rank_group.await_start(self._start_timeout + rank_group.size)
        except (UnavailableError, KeyboardInterrupt):
            self.kill()
            raise
        except MachineError as error:
            self.kill()
            if not self.ranks:
                raise UnavailableError(f"the machine cannot start it: {error}") from None
            raise
        except WorldLostError as loss:
            self.kill()
            if limit := limit_named_in(str(loss)):
                raise UnavailableError(f"the machine cannot start it: {limit}") from None
            self._failed_starts[rank_group.size] = self._failed_starts.get(rank_group.size, 0) + 1
            if loss.outcome == "error" and not self.ranks:
                raise self._unavailable(str(loss)) from loss
            raise WorldLostError(loss.outcome, "world.start", f"at start-up, {loss}") from None
        self._failed_starts[rank_group.size] = 0

    def _unavailable(self, error: str) -> UnavailableError:
        error = Secrets(*self.target.secret_tables).withhold(error)
        log = self._logs / "unavailable.log"
        append_to_log(log, f"{self.target.name}: {error}\n".encode())
        return UnavailableError(with_remedy(f"{one_line(error)} (traceback: {log})", self.target))
