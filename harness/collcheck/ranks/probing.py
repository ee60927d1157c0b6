"""Asking a child process about a target, so that this one never loads torch or a driver."""

import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec

from collcheck.ranks.launcher import UnavailableError, python_command
from collcheck.targets.target import Target
from collcheck.worker.probe import Finding

_IMPORT_TIME = 45  # on top of the target's own allowance, which starts with torch loaded
_PROBLEM_WIDTH = 300


def probe(target: Target) -> int | None:
    """The number of devices; None if the target leases none. Raises UnavailableError."""
    with tempfile.TemporaryDirectory(prefix="collcheck-probe-") as folder:
        finding = _ask(target, Path(folder))
    if finding.problem:
        raise UnavailableError(one_line(finding.problem))
    return finding.devices


def one_line(problem: str) -> str:
    line = next((line for line in problem.splitlines() if line.strip()), "")
    return line if len(line) <= _PROBLEM_WIDTH else f"{line[:_PROBLEM_WIDTH]} ..."


def with_remedy(problem: object, target: Target) -> str:
    return f"{str(problem).rstrip('.')}. {target.remedy}" if target.remedy else str(problem)


def _ask(target: Target, folder: Path) -> Finding:
    question, answer, log = folder / "target.json", folder / "finding.json", folder / "log"
    question.write_bytes(msgspec.json.encode(target))
    timeout = target.start_timeout + _IMPORT_TIME
    with log.open("wb") as output:
        child = subprocess.Popen(
            [*python_command("collcheck.worker.probe"), question, answer],
            env=os.environ | target.env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        status = child.wait(timeout)
    except subprocess.TimeoutExpired:
        return Finding(f"loading it and counting its devices did not end within {timeout:g} s")
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
    if answer.exists():
        return msgspec.json.decode(answer.read_bytes(), type=Finding)
    ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
    return Finding(f"loading it ended the process ({ending}): {last_line}".removesuffix(": "))
