"""The native stack of a crash, from one more rerun with gdb attached to the ranks.

The run that gives the verdict never has a debugger, so that no outcome can depend on one.
"""

import re
import shutil
import time
from contextlib import suppress

from msgspec.structs import replace

from collcheck.common.text import name_ranks
from collcheck.engine.history import CallHistory
from collcheck.engine.replay import Action, provoking, replay
from collcheck.ranks.supervisor import Supervisor
from collcheck.results.model import Result
from collcheck.results.settings import Settings
from collcheck.spec.cells import Cell
from collcheck.spec.outcomes import REPEATABLE, Breach

_SECONDS = 30  # once these reruns have taken this long, no more are started
_GDB_TIME = 30  # added to the deadline, for gdb to read the libraries' symbols
_FATAL = re.compile("Fatal Python error: .*")  # faulthandler's name for the signal


class NativeStacks:
    def __init__(self, settings: Settings) -> None:
        self._settings = replace(settings, case_timeout=settings.case_timeout + _GDB_TIME)
        self._seconds = 0.0
        self._cannot_attach = False

    def added_to(
        self,
        result: Result,
        supervisor: Supervisor,
        call_history: CallHistory,
        cell: Cell,
        check: Action,
    ) -> Result:
        """Only for the crashes that were chosen for a rerun."""
        breaches = []
        for breach in result.breaches:
            if breach.outcome == "crash" and breach.recurrence and self._is_worth_a_try(breach):
                start, is_alone = time.monotonic(), breach.recurrence == REPEATABLE
                earlier = [] if is_alone else call_history.history(breach.case)
                with suppress(Exception):  # the crash is reported even if gdb upsets the rerun
                    stack = self._stack(breach, supervisor, cell, provoking(breach, earlier, check))
                    breach = replace(breach, native_stack=stack) if stack else breach
                self._seconds += time.monotonic() - start
            breaches.append(breach)
        return result.with_breaches(breaches)

    def _is_worth_a_try(self, breach: Breach) -> bool:
        if breach.known is not None or self._cannot_attach or self._seconds > _SECONDS:
            return False
        return bool(_FATAL.search(breach.message) and shutil.which("gdb"))

    def _stack(self, breach: Breach, supervisor: Supervisor, cell: Cell, action: Action) -> str:
        with supervisor.recording_native_stacks():
            found = replay(supervisor, cell, self._settings, action)
        again = next((each for each in found if _crash_of(each) == _crash_of(breach)), None)
        if again is None:
            return ""
        stacks = supervisor.transcript.native_stacks()
        self._cannot_attach = not stacks
        # Other ranks may have crashed because of the one that the message blames.
        death = again.message.partition("\n")[0]
        for ranks, frames in stacks:
            if f"{name_ranks(ranks)} " in death:
                return f"{name_ranks(ranks)}, in a rerun under gdb, innermost first:\n{frames}"
        return ""


def _crash_of(breach: Breach) -> object:
    return breach.rule, breach.case, _FATAL.findall(breach.message)[:1]
