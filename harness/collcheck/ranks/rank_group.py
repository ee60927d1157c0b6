"""The live ranks of one world: sending commands, and awaiting answers under a deadline."""

import math
import pickle
import time
from collections.abc import Callable, Hashable, Sequence

from collcheck.common.text import name_ranks
from collcheck.oracle.exceptions import Meaning, meaning_of
from collcheck.oracle.verdict import Rank
from collcheck.ranks.channels import Channels
from collcheck.ranks.gdb import Gdb
from collcheck.ranks.placement import AnyLauncher
from collcheck.ranks.postmortem import WorldLostError, describe_death, describe_hang
from collcheck.ranks.requests import Exit, State
from collcheck.ranks.transcript import Transcript
from collcheck.spec.records import RemoteError
from collcheck.worker.protocol import (
    Begin,
    Command,
    Place,
    Reply,
    Response,
    Resume,
    Shutdown,
    greeting,
)

_LOOK_INTERVAL = 0.25  # between looks at the processes, while the channels are silent
_IDLE_INTERVAL = 0.005
_IDLE_LOOKS = 3
_NAP_PER_STEP = 0.0003
_LONGEST_NAP = 0.015  # in a longer one, the ranks would fill their channels and stand still
_GRACE = 1.0  # for ranks that spin while they wait, and so never look idle
_DYING_TIME = 10.0


class MachineError(Exception):
    """The machine has run out of descriptors, disk or memory. The backend is not to blame."""


def ranks_of(result: Sequence[Response | None] | WorldLostError) -> list[Rank | RemoteError]:
    """What each rank did. Of a crashed world's silent ranks, at least one is dead."""
    answers: Sequence[object]
    if isinstance(result, WorldLostError):
        answers, silent = result.answers, Rank.DIED if result.outcome == "crash" else Rank.BLOCKED
    else:
        answers, silent = result, Rank.BLOCKED
    return [(a.raised or Rank.RETURNED) if isinstance(a, Response) else silent for a in answers]


class RankProcesses:
    """Methods that raise WorldLostError leave ranks that are good only for `kill`."""

    def __init__(
        self,
        launcher: AnyLauncher,
        begins: list[Begin],
        transcript: Transcript,
        has_deadlines: bool,
    ) -> None:
        self.size = size = len(begins)
        self._begins, self._has_deadlines = begins, has_deadlines
        self._gdb: Gdb | None = None
        self.last_wait = 0.0  # seconds, for the latest answers
        self._groups = self._groups_counted = 0  # how many the ranks have made
        self.connections: set[Hashable] = set()  # the communicators that calls have needed
        self._launcher, self._transcript = launcher, transcript
        self._places = [begin.place for begin in begins]  # what each rank was last told
        self._last_look = 0.0
        self._channels = Channels(launcher.launch(size), size)
        for rank, begin in enumerate(begins):
            self._channels.send(rank, begin)
        # After a refusal the ranks tend to stop at each step, and a nap would hold them up.
        self._was_refused = False

    def await_start(self, timeout: float) -> list[dict[str, str]]:
        """What each rank says about its environment, once all have joined."""
        for rank, begin in enumerate(self._begins):
            if begin.debugging == "gdb":
                self._attach_gdb(rank, timeout)
        answers = self.collect(timeout)
        self._raise_first_error(answers)
        return [pickle.loads(answer.pickled) for answer in answers if isinstance(answer, Reply)]

    def obeys(self, command: Command, timeout: float) -> bool:
        """Whether every rank carries the command out. If not, they are good only for `kill`."""
        for rank in range(self.size):
            self.send(rank, command)
        return all(answer and not answer.raised for answer in self.collect(timeout))

    def take_new_groups(self) -> int:
        """How many groups have been made since the last time."""
        new, self._groups_counted = self._groups - self._groups_counted, self._groups
        return new

    def send(self, rank: int, command: Command) -> None:
        test, stage = self._transcript.test, "teardown" if isinstance(command, Shutdown) else ""
        place = Place(self._places[rank].world, test, stage)
        if place == self._places[rank]:
            self._channels.send(rank, command)
        else:
            self._places[rank] = place
            self._channels.send(rank, place, command)

    def inspect(self, with_stacks: bool = False) -> State:
        """The state of the processes. Their new output goes to the transcript."""
        state = self._launcher.inspect(with_stacks)
        self._transcript.add(state.output)
        self._last_look = time.monotonic()
        return state

    def collect(
        self,
        timeout: float,
        backlog: int = 0,
        members: Sequence[int] = (),
        is_harmless: Callable[[RemoteError], bool] = lambda raised: False,
    ) -> list[Response | None]:
        """Each rank's next answer. If one has raised, None for those that it left blocked.

        After an exception that `is_harmless`, the other ranks still get the whole timeout.
        """
        inboxes = self._channels.inboxes
        callers = [inboxes[rank] for rank in members or range(self.size)]

        def has_raised() -> bool:
            return any(box and box[0].raised and not is_harmless(box[0].raised) for box in inboxes)

        if backlog > 8 and not all(inboxes) and not self._was_refused:
            # Waking for each record would slow the ranks.
            time.sleep(min(backlog * _NAP_PER_STEP, _LONGEST_NAP))
        if self._transcript.is_echoed and time.monotonic() > self._last_look + _LOOK_INTERVAL:
            self.inspect()
        start = time.monotonic()
        self._wait(lambda: all(inboxes) or has_raised(), timeout)
        self.last_wait = time.monotonic() - start
        self._was_refused = has_raised()
        if self._was_refused:
            # Often a healthy rank raises because another has died, so give that time to show.
            self.settle(lambda: all(inboxes) and all(box[0].raised for box in callers), 0, _GRACE)
        answers = [inbox.popleft() if inbox else None for inbox in inboxes]
        self._groups = max(self._groups, answers[0].groups if answers[0] else 0)
        return answers

    def await_each(self, start: float, timeout: float) -> dict[int, tuple[Response | Exit, float]]:
        """Each rank's next answer or its death, and after how many seconds. No death ends this."""
        endings: dict[int, tuple[Response | Exit, float]] = {}
        while len(endings) < self.size and time.monotonic() < start + timeout:
            is_dying = not endings.keys() >= {*self._channels.closed}
            is_silent = not self._channels.pump(_IDLE_INTERVAL if is_dying else _LOOK_INTERVAL)
            exits = self.inspect().exits if is_silent else []
            while self._channels.pump(0):
                pass
            seconds = time.monotonic() - start
            for rank in self.answered():
                answer = self._channels.inboxes[rank].popleft()
                endings[rank], self._groups = (answer, seconds), max(self._groups, answer.groups)
            endings = {rank: (each, seconds) for each in exits for rank in each.ranks} | endings
        return endings

    def stacks_of(self, hung: Sequence[int], timeout: float) -> str:
        stacks = self.inspect(with_stacks=True).stacks
        return describe_hang(hung, timeout, {r: stacks[r] for r in hung if r in stacks})

    def settle(self, is_done: Callable[[], bool], at_least: float, at_most: float) -> None:
        """Wait until no rank can get any further by itself."""
        start, idle_looks = time.monotonic(), 0
        while not is_done():
            waited = time.monotonic() - start
            if waited > at_most or (idle_looks >= _IDLE_LOOKS and waited > at_least):
                return
            if self._channels.pump(_IDLE_INTERVAL):
                idle_looks = 0
            else:
                idle_looks = idle_looks + 1 if self.inspect().is_idle else 0
            if self._channels.closed:
                raise self._crash()

    def answered(self) -> list[int]:
        """The ranks whose next answer has arrived."""
        return [rank for rank, inbox in enumerate(self._channels.inboxes) if inbox]

    def leave(self, timeout: float) -> None:
        """Have the ranks destroy their group and exit, as a program would."""
        for rank in range(self.size):
            self.send(rank, Shutdown())
        deadline = self._deadline(timeout)
        while True:
            self._channels.pump(0.01)
            exits = self.inspect().exits
            while self._channels.pump(0):
                pass
            for death in exits:
                if death.status or not set(death.ranks) <= set(self.answered()):
                    raise WorldLostError("crash", "call.survives", describe_death(death))
            self._raise_first_error([box[0] if box else None for box in self._channels.inboxes])
            left = set(range(self.size)) - {rank for death in exits for rank in death.ranks}
            if not left:
                return
            if time.monotonic() > deadline:
                raise self._hang(sorted(left), timeout)

    def kill(self) -> None:
        try:
            if self._gdb:
                self._gdb.close()  # first, as a rank that gdb holds cannot be reaped
            self._transcript.add(self._launcher.kill())
            self._transcript.end_lines()
        finally:
            self._channels.close()

    def _attach_gdb(self, rank: int, timeout: float) -> None:
        inbox = self._channels.inboxes[rank]
        self._wait(lambda: bool(inbox), timeout)
        if isinstance(inbox[0], Reply) and not inbox[0].raised:
            pid = pickle.loads(inbox[0].pickled)
            inbox.popleft()
            self._gdb = Gdb(pid, greeting(rank, self._places[rank]))
            self._channels.send(rank, Resume())

    def _deadline(self, timeout: float) -> float:
        return time.monotonic() + timeout if self._has_deadlines else math.inf

    def _wait(self, is_done: Callable[[], bool], timeout: float) -> None:
        deadline = self._deadline(timeout)
        while not is_done():
            if self._channels.closed:
                raise self._crash()
            if self._channels.pump(_LOOK_INTERVAL):
                continue
            is_late = time.monotonic() > deadline  # first, as echoing the output can take long
            if self.inspect().exits:
                raise self._crash()
            if is_late:
                raise self._hang(sorted(set(range(self.size)) - set(self.answered())), timeout)

    def _hang(self, absent: Sequence[int], timeout: float) -> WorldLostError:
        stacks = self.inspect(with_stacks=True).stacks
        loss = WorldLostError("hang", "call.returns", describe_hang(absent, timeout, stacks))
        return self._with_answers(loss, absent)

    def _crash(self) -> WorldLostError:
        death = self._first_death()
        if death is None:
            message = f"{name_ranks(self._channels.closed[:1])} closed its control channel"
            loss = WorldLostError("crash", "call.survives", message)
            return self._with_answers(loss, self._channels.closed)
        steps_ahead = min(len(self._channels.inboxes[rank]) for rank in death.ranks)
        loss = WorldLostError("crash", "call.survives", describe_death(death), steps_ahead)
        return self._with_answers(loss, death.ranks)

    def _with_answers(self, loss: WorldLostError, lost: Sequence[int]) -> WorldLostError:
        """The other ranks may have returned, and their results are judged all the same."""
        step = loss.steps_ahead
        loss.answers = [
            inbox[step] if len(inbox) > step and rank not in lost else None
            for rank, inbox in enumerate(self._channels.inboxes)
        ]
        return loss

    def _first_death(self) -> Exit | None:
        deadline = time.monotonic() + _DYING_TIME
        while True:
            exits = self.inspect().exits
            while self._channels.pump(0):
                pass
            # A large process closes its sockets well before its parent hears of its end.
            closed, dead = self._channels.closed, {rank for each in exits for rank in each.ranks}
            if (exits and dead >= set(closed)) or time.monotonic() > deadline:
                break
            time.sleep(0.002)
        inboxes = self._channels.inboxes

        def noticed_another(death: Exit) -> bool:
            return any(answer.raised for rank in death.ranks for answer in inboxes[rank])

        return min(exits, key=noticed_another, default=None)

    @staticmethod
    def _raise_first_error(answers: Sequence[Response | None]) -> None:
        for answer in answers:
            if answer and answer.raised and meaning_of(answer.raised) is Meaning.MACHINE:
                raise MachineError(answer.raised.summary)
        for rank, answer in enumerate(answers):
            if answer and answer.raised:
                message = f"rank {rank} raised {answer.raised.summary}\n{answer.raised.traceback}"
                raise WorldLostError("error", "refusal.core", message.strip())
