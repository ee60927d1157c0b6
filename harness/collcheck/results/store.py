"""Reading a stored run: its report, or its journal if it never got as far as a report."""

import datetime
from pathlib import Path
from typing import TypeVar

import msgspec

from collcheck.common.text import UsageError
from collcheck.results.capabilities import capabilities_by_target
from collcheck.results.folder import REPORT
from collcheck.results.journal import JOURNAL, Began, Checked, Entry, Met, report_of
from collcheck.results.model import SCHEMA, Report, Run

T = TypeVar("T")
_decode_entry = msgspec.json.Decoder(Entry).decode


class _Header(msgspec.Struct):
    schema: int


class _Environment(msgspec.Struct):
    ranks: list[dict[str, str]]


def load_report(path: Path) -> Report:
    """From a run's folder, its report.json or its journal."""
    path = locate(path)
    if path.suffix == ".jsonl":
        return report_of(load_journal(path))
    report = decode(read_bytes(path), Report, path)
    _check_run(report.run, {result.target for result in report.results}, path)
    if not set(report.environment) == set(report.behaviours) == set(report.run.settings.ranks):
        raise UsageError(f"{path}: damaged: its parts name different targets")
    if not report.capabilities:  # the first release stored none
        report.capabilities = capabilities_by_target(report.results, report.run.settings.targets)
    return report


def locate(path: Path) -> Path:
    """The file that speaks for a run."""
    if not path.is_dir():
        return path
    for name in (REPORT, JOURNAL):
        if (path / name).exists():
            return path / name
    raise UsageError(f"{path}: holds no run: neither {REPORT} nor {JOURNAL} is there")


def load_journal(path: Path) -> list[Entry]:
    """The entries that were written whole. A kill can tear the last line, and no other."""
    first, *lines = read_bytes(path).split(b"\n")
    began = decode(first, Began, path)
    entries: list[Entry] = [began]
    for number, line in enumerate(lines[:-1], start=2):
        try:
            entries += [_decode_entry(line)] if line.strip() else []
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise UsageError(f"{path}: line {number} is damaged: {error}") from None
        except RecursionError:
            raise UsageError(f"{path}: line {number} is nested too deeply") from None
    results = [*began.plan, *(each.result for each in entries if isinstance(each, Checked))]
    met = [entry for entry in entries if isinstance(entry, Met)]
    try:
        msgspec.convert([entry.environment for entry in met], list[_Environment])
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: a target's environment is damaged: {error}") from None
    _check_run(began.run, {r.target for r in results} | {entry.target for entry in met}, path)
    return entries


def _check_run(run: Run, named: set[str], path: Path) -> None:
    """What the types alone do not say, and every reader relies on."""
    targets = {target.name for target in run.settings.targets}
    if strangers := (named - targets) | (targets ^ set(run.settings.ranks)):
        raise UsageError(f"{path}: damaged: {min(strangers)!r} is not one of the run's targets")
    try:
        datetime.datetime.fromisoformat(run.started)
    except ValueError:
        raise UsageError(f"{path}: damaged: {run.started!r} is no time") from None


def read_bytes(path: Path) -> bytes:
    """As UTF-8 without a byte order mark, whatever an editor or a shell has made of the file."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    if raw.startswith((b"\xff\xfe", b"\xfe\xff")):
        return raw.decode("utf-16", "replace").encode()
    return raw.removeprefix(b"\xef\xbb\xbf")


def check_schema(schema: object, path: Path) -> None:
    if isinstance(schema, int) and schema > SCHEMA:
        raise UsageError(
            f"{path}: has schema {schema}, and this collcheck reads up to {SCHEMA};"
            " install a newer collcheck"
        )


def decode(raw: bytes, model: type[T], path: Path) -> T:
    """The schema's number is read first: a newer file need not fit today's model."""
    if not raw.strip():
        raise UsageError(f"{path}: the file is empty")
    try:
        check_schema(msgspec.json.decode(raw, type=_Header).schema, path)
        return msgspec.json.decode(raw, type=model)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if "truncated" in str(error):
            raise UsageError(f"{path}: the file is cut off after {len(raw)} bytes") from None
        raise UsageError(f"{path}: not a collcheck report: {error}") from None
    except RecursionError:
        raise UsageError(f"{path}: not a collcheck report: it is nested too deeply") from None
