"""Whether a target can run on this host, found out by starting a world of it."""

import re
import textwrap
from pathlib import Path

import msgspec

from collcheck.common.withholding import Secrets
from collcheck.ranks.launcher import TooSmallError, UnavailableError
from collcheck.ranks.leases import Leases
from collcheck.ranks.postmortem import WorldLostError
from collcheck.ranks.probing import ProbeError, one_line, probe
from collcheck.ranks.supervisor import Supervisor
from collcheck.targets.target import Target

_CASE_TIMEOUT = 30
_HEADING = "Traceback (most recent call last):"
_HIDDEN_FRAME = re.compile(
    r'^  File "(<frozen |<string>|.*/(importlib|runpy|collcheck/ranks/server)[./]).*\n(    .*\n)*',
    re.MULTILINE,
)


class Readiness(msgspec.Struct):
    target: str
    description: str = ""
    caveat: str = ""
    ready: bool = False
    problem: str = ""
    traceback: str = ""  # of the problem, or the last output of a process that died
    remedy: str = ""
    devices: int | None = None
    busy: int = 0  # of the devices, leased by other runs
    environment: dict[str, str] = {}
    methods: list[str] | None = None  # of a communicator


def readiness_of(target: Target, logs: Path) -> Readiness:
    found = Readiness(target.name, target.description, target.caveat)
    secrets = Secrets(*target.secret_tables)
    try:
        target.devices = found.devices = probe(target)
        found.methods = target.methods
        if target.devices:
            found.busy = Leases(target, target.devices).count_busy()
        must_wait = found.busy == found.devices or (found.busy and target.leasing == "all")
        if not must_wait:
            found.environment = _environment(target, logs)
        found.ready = True
    except (UnavailableError, TooSmallError, WorldLostError) as error:
        found.problem, found.remedy = one_line(secrets.withhold(str(error))), target.remedy
        found.traceback = secrets.withhold(_traceback_of(error, logs)).strip("\n")
    found.environment = {key: secrets.withhold(text) for key, text in found.environment.items()}
    return found


def _traceback_of(error: Exception, logs: Path) -> str:
    """A rank sends its traceback. A launcher or the fork server leaves it in a log."""
    if isinstance(error, ProbeError):
        return error.traceback
    text = textwrap.dedent(str(error).partition("\n")[2])
    if not text or (isinstance(error, WorldLostError) and error.outcome == "crash"):
        outputs = (log.read_text(errors="replace") for log in sorted(logs.rglob("*.log")))
        text = next((each[each.index(_HEADING) :] for each in outputs if _HEADING in each), text)
    return _HIDDEN_FRAME.sub("", text)


def _environment(target: Target, logs: Path) -> dict[str, str]:
    supervisor = Supervisor(target, logs, _CASE_TIMEOUT)
    try:
        supervisor.ensure_started(1)
        return supervisor.environment
    except UnavailableError as error:
        # The logs do not last and the remedy is shown apart, so the error is to name neither.
        raise UnavailableError(str(error.__cause__ or error)) from None
    finally:
        supervisor.close()
