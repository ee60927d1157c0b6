"""Taking up a stored run again, which is sound only if nothing that decides a result differs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from collcheck.common.text import UsageError
from collcheck.engine.expected_cells import suite_digest
from collcheck.results import provenance
from collcheck.results.folder import check_idle
from collcheck.results.journal import JOURNAL, report_of
from collcheck.results.model import Report, Run
from collcheck.results.redaction import Redactor
from collcheck.results.settings import Settings
from collcheck.results.store import load_journal
from collcheck.targets.target import Target

_OPTION_OF = {"targets": "target", "known_defects": "no_known_defects"}
_PLACES = ("host", "ranks")


def stored_run(folder: Path, given: Mapping[str, Any]) -> Report:
    if not given["out"]:
        raise UsageError("--resume: name the run's folder with --out")
    if given["overwrite"]:
        raise UsageError("--resume finishes a run and --overwrite replaces it; give one of them")
    if not (folder / JOURNAL).is_file():
        raise UsageError(f"--resume: {folder} holds no run")
    check_idle(folder)
    return report_of(load_journal(folder / JOURNAL))


def resumed_settings(
    run: Run, fresh: Settings, given: Mapping[str, Any], redactor: Redactor
) -> Settings:
    """The run's own settings. Options that are given again must agree with them."""
    if run.suite != suite_digest():
        raise UsageError(
            f"--resume: the suite differs: the run began with collcheck {run.collcheck}"
            f" ({run.suite}), and this one is {suite_digest()}"
        )
    stored = run.settings
    if stored.debugger or fresh.debugger:
        raise UsageError("--resume does not go with --debugger, whose runs have no deadlines")
    comparable = provenance.storable(fresh)
    comparable = redactor.of(comparable) if stored.redact else comparable
    # What was withheld from the stored copy can only come from the command line again.
    is_partial = stored.redact or provenance.has_secrets(stored)
    repeated = {}
    for field in Settings.__struct_fields__:
        option = _OPTION_OF.get(field, field)
        if given.get(option) or (field == "targets" and (is_partial or given.get("env"))):
            _check_same(option, getattr(stored, field), getattr(comparable, field))
            repeated[field] = getattr(fresh, field)
    _check_facts("the library", run.libraries, provenance.libraries())
    resumed = msgspec.structs.replace(stored, **repeated)
    variables = provenance.variables(resumed)
    if stored.redact:
        variables = {name: redactor.text(value) for name, value in variables.items()}
    _check_facts("the variable", _steering(run.variables), _steering(variables))
    return resumed


def check_environment(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """What the ranks say of their versions and devices. Other hosts of that kind will do."""
    if earlier:
        facts = [{k: v for k, v in each.items() if k not in _PLACES} for each in (earlier, now)]
        _check_facts("the target's", *({**each, "device": ""} for each in facts))


def _steering(variables: Mapping[str, str]) -> dict[str, str]:
    """A scheduler hands each job other devices."""
    return {k: v for k, v in variables.items() if not k.endswith(("_DEVICES", "_MASK"))}


def _check_same(option: str, stored: Any, fresh: Any) -> None:
    flag = "--" + option.replace("_", "-")
    if option != "target":
        if stored != fresh:
            is_short = len(str(stored)) < 60 and not isinstance(stored, bool)
            raise UsageError(
                f"--resume: {flag} differs" + (f": the run has {stored}" if is_short else "")
            )
        return
    if (names := [target.name for target in stored]) != [target.name for target in fresh]:
        has_env = any(target.env_chosen for target in (*stored, *fresh))
        raise UsageError(
            f"--resume: the target differs: the run is of {', '.join(names)}"
            + ("; give the same --target and --env" if has_env else "")
        )
    for old, new in zip(stored, fresh, strict=True):
        _check_facts(f"the target differs: in the `env` of {old.name},", old.env, new.env)
        for key in Target.__struct_fields__:
            if key != "source" and getattr(old, key) != getattr(new, key):
                raise UsageError(
                    f"--resume: the target differs: {old.name} has changed its `{key}`"
                )


def _check_facts(what: str, earlier: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    for name in {**earlier, **now}:
        if earlier.get(name) != now.get(name):
            was, is_now = earlier.get(name, "absent"), now.get(name, "absent")
            raise UsageError(f"--resume: {what} {name} differs: it was {was}, and is {is_now}")
