"""From a failing cell to a script that has been seen to fail."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from collcheck.engine.catalogue import Check
from collcheck.engine.replay import is_stall
from collcheck.engine.runner import Runner
from collcheck.repro.call_sequence import CallSequence, Replayer
from collcheck.repro.script import (
    Program,
    program_of,
    rerun_script,
    script_of,
    scripted_program,
    short_scripts,
)
from collcheck.repro.search import first_sequence, run_until_failure
from collcheck.repro.shrink import shrunk
from collcheck.results.model import Result
from collcheck.results.settings import Settings
from collcheck.spec.cells import Cell
from collcheck.spec.outcomes import Breach
from collcheck.spec.rules import RULES, VALUE_RULES

_STALL_DEADLINE = 10.0
_LONGEST_RUN = 900
_MESSAGE_LINES = 14
_FLAKY_ROUNDS = 20
_WIDTH = 98


class NotFailingError(Exception):
    """There is nothing to reproduce."""


class Reproduction:
    def __init__(self, runner: Runner, cell: Cell, tell: Callable[[str], None]) -> None:
        self._runner, self._cell, self._tell = runner, cell, tell
        self._settings: Settings = runner.settings
        self._target = runner.settings.targets[0]
        self._supervisor = runner.supervisor(self._target.name)

    def script(
        self, check: Check, rule: str | None, options: Sequence[str], defect_id: str | None = None
    ) -> str:
        """`options` are those that a rerun of the cell needs besides the settings."""
        breach = _chosen(run_until_failure(self._runner, self._cell, check), rule, defect_id)
        self._tell(f"{self._cell.id} fails: {breach.outcome}, rule {breach.rule}")
        cause = breach.cause_kind and breach.cause
        for script in self._candidates(breach, cause):
            self._runner.restart(self._target.name)  # the script needs the devices
            status = self._status_of(script)
            self._tell(f"a trial run of the script exits with {status}")
            if status == 1:
                return script
        self._tell("no script that needs only torch shows this failure; this one reruns the cell")
        return rerun_script(self._header(breach, cause), self._cell, self._settings, options)

    def _candidates(self, breach: Breach, cause: str | None) -> Iterator[str]:
        """Scripts that may show the breach, the shortest first."""
        cell, settings = self._cell, self._settings
        if breach.case is None:
            if program := scripted_program(cell, breach, settings):
                yield from self._scripts(program, breach, cause)
            return
        history = self._runner.call_history(self._target.name).history(breach.case)
        replayer = Replayer(self._supervisor, cell, settings, breach)
        found = first_sequence(replayer, cell.ranks, breach.case, history)
        # Damage to memory need not show in the harness every time, and may well in a script.
        original = found or CallSequence(cell.ranks, (breach.case,), _FLAKY_ROUNDS)
        small = shrunk(replayer, found) if found else original
        self._tell(f"shrunk to {small.ranks} ranks: {'; '.join(map(str, small.cases))}")
        for sequence in dict.fromkeys([small, original]):
            failure = None if is_stall(breach) else replayer.failure(sequence)
            shown = failure[0] if failure else breach
            # The rank that a cause names may be gone from a smaller world.
            said = (
                None
                if sequence.ranks < cell.ranks and re.search(r"rank \d", cause or "")
                else cause
            )
            if shown.rule in VALUE_RULES:
                yield from short_scripts(sequence, self._short_header(shown, said), settings)
            canaries = replayer.canaries(sequence) if breach.rule == "refusal.recovers" else []
            yield from self._scripts(program_of(sequence, breach, settings, canaries), shown, said)

    def _scripts(self, program: Program, breach: Breach, cause: str | None) -> Iterator[str]:
        """One that starts its own ranks, if the target allows, and one that has collcheck do it."""
        target, deadline = self._target, self._settings.case_timeout
        if is_stall(breach):
            deadline = min(deadline, _STALL_DEADLINE)
        ways = [False] if target.launcher in ("fork", "spawn") else []
        if target.adapter:
            ways.append(True)
        for hosted in ways or [True]:
            header = self._header(breach, cause)
            yield script_of(program, header, breach.rule, target, deadline, hosted)

    def _where(self) -> str:
        target, facts = self._target, self._supervisor.environment
        device = facts.get("device_name", target.device_type)
        return f"{target.backend} on {device}, torch {facts.get('torch', 'unknown')}"

    def _short_header(self, breach: Breach, cause: str | None) -> str:
        """The script itself holds the values."""
        title = f"{breach.outcome.upper()}  {self._cell.id}  ({self._where()})"
        detail = f"Cause: {cause}" if cause else f"Rule: {breach.rule}"
        if max(len(title), len(detail)) <= _WIDTH:
            return f"{title}\n{detail}"
        return textwrap.fill(f"{title}  {detail}", _WIDTH)

    def _header(self, breach: Breach, cause: str | None) -> str:
        # Stacks name this machine's files, and the script prints its own.
        seen = [line for line in breach.message.split("\n") if 'File "' not in line]
        seen = [line for line in seen if not line.startswith("stack of")][:_MESSAGE_LINES]
        lines = [
            f"{breach.outcome.upper()}  {self._cell.id}",
            f"{'Communicator' if self._target.communicator else 'Backend'}: {self._where()}",
            textwrap.fill(f"Rule {breach.rule}: {RULES[breach.rule].sentence}", _WIDTH),
            *([textwrap.fill(f"Cause: {cause}", _WIDTH)] if cause else []),
            "Seen:",
            *(f"  {line}" for line in seen),
        ]
        return "\n".join(lines)

    def _status_of(self, script: str) -> int:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "repro.py")
            file.write_text(script, encoding="utf-8")
            run = subprocess.Popen(
                [sys.executable, str(file)],
                env=os.environ | self._target.env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
            try:
                errors = run.communicate(timeout=_LONGEST_RUN)[1]
            except subprocess.TimeoutExpired:
                return 2
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(run.pid, signal.SIGKILL)
                run.wait()
        # Python itself exits with 1 on a slip in the script; that is not the defect.
        is_defect = b"FAILED" in errors or b"-- Process" in errors
        return run.returncode if is_defect or run.returncode != 1 else 2


def _chosen(result: Result, rule: str | None, defect_id: str | None) -> Breach:
    """Of the cell's breaches, the worst that is new."""
    breaches = [breach for breach in result.breaches if rule in (None, breach.rule)]
    if breaches and defect_id:
        breaches = [breach for breach in breaches if breach.known_id == defect_id]
        if not breaches:
            raise NotFailingError(f"{result.id} fails, but not with the known defect {defect_id}")
    if breaches:
        return min(breaches, key=lambda breach: breach.known is not None)
    if result.breaches:
        broken = ", ".join(dict.fromkeys(breach.rule for breach in result.breaches))
        raise NotFailingError(f"{result.id} does not break {rule}, but {broken}")
    reason = f" ({result.message.strip().splitlines()[-1]})" if result.message.strip() else ""
    raise NotFailingError(f"{result.id} does not fail: its outcome is {result.outcome}{reason}")
