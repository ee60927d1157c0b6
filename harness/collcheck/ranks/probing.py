"""Asking a child process about a target, so that this one never loads torch or a driver."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec

from collcheck.common.endings import outside_cause
from collcheck.common.withholding import Secrets
from collcheck.ranks.launcher import UnavailableError
from collcheck.ranks.server_process import python_command, short_temp_dir
from collcheck.targets.target import Target
from collcheck.worker.probe import ProbeResult

_IMPORT_TIME = 45  # on top of the target's own allowance, which starts with torch loaded
_PROBLEM_WIDTH = 300
_OUTPUT_KEPT = 1 << 16
_LINES_KEPT = 60


class ProbeError(UnavailableError):
    def __init__(self, problem: str, traceback: str) -> None:
        super().__init__(problem)
        self.traceback = traceback


def probe(target: Target) -> int | None:
    """The number of devices; None if the target leases none. Raises ProbeError.

    The target also learns the name of its devices, and the methods of its communicator.
    """
    try:
        with tempfile.TemporaryDirectory(prefix="collcheck-probe-", dir=short_temp_dir()) as folder:
            finding = _ask(target, Path(folder))
    except OSError as error:
        finding = ProbeResult(f"the machine cannot probe it: {outside_cause(error) or error}")
    if finding.problem:
        withhold = Secrets(*target.secret_tables).withhold
        raise ProbeError(one_line(withhold(finding.problem)), withhold(finding.traceback))
    target.device_name, target.methods = finding.device_name, finding.methods
    return finding.devices


def one_line(problem: str) -> str:
    line = next((line for line in problem.splitlines() if line.strip()), "")
    return line if len(line) <= _PROBLEM_WIDTH else f"{line[:_PROBLEM_WIDTH]} ..."


def with_remedy(problem: object, target: Target) -> str:
    return f"{str(problem).rstrip('.')}. {target.remedy}" if target.remedy else str(problem)


def run_contained(
    command: list[str], env: Mapping[str, str], timeout: float
) -> tuple[int, str, str]:
    """The status, and the end of the output and of the errors. No process is left afterwards."""
    with (
        subprocess.Popen(
            [*python_command("collcheck.ranks.descendants"), *command],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as child,
        ThreadPoolExecutor() as readers,
    ):
        try:
            output, errors = (readers.submit(_end_of, p) for p in (child.stdout, child.stderr))
            return child.wait(timeout), output.result(), errors.result()
        finally:
            child.terminate()


def _end_of(stream: IO[bytes] | None) -> str:
    end = b""
    while stream and (text := stream.read(_OUTPUT_KEPT)):
        end = end[-_OUTPUT_KEPT:] + text
    return end.decode(errors="replace").strip()


def _ask(target: Target, folder: Path) -> ProbeResult:
    question, answer = folder / "target.json", folder / "finding.json"
    question.write_bytes(msgspec.json.encode(target))
    command = [*python_command("collcheck.worker.probe"), str(question), str(answer)]
    timeout = target.start_timeout + _IMPORT_TIME
    env = os.environ | {"TMPDIR": str(folder)} | target.env  # imports may leave files there
    try:
        status, output, errors = run_contained(command, env, timeout)
    except subprocess.TimeoutExpired:
        return ProbeResult(f"loading it and counting its devices did not end within {timeout:g} s")
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(answer.read_bytes(), type=ProbeResult)
    ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    *earlier, last = (errors or output).split("\n")[-_LINES_KEPT:]
    problem = f"loading it ended the process ({ending}): {last}".removesuffix(": ")
    return ProbeResult(problem, traceback="\n".join([*earlier, last]) if earlier else "")
