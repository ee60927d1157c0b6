"""The user's own helper, wrapper and topology, which a run can qualify along with the target."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from collcheck.common.text import UsageError, read_text
from collcheck.common.withholding import Secrets
from collcheck.engine.topology_file import as_yaml, read_topology
from collcheck.ranks.probing import run_contained
from collcheck.results.settings import Settings
from collcheck.targets.target import Target

_IMPORT_TIMEOUT = 120


def with_user_subjects(settings: Settings, given: Mapping[str, Any]) -> Settings:
    target = settings.targets[0]
    return msgspec.structs.replace(
        settings,
        topology=_topology(given.get("topology"), settings),
        object_gather=_code(given.get("object_gather"), "--object-gather", "FUNCTION", target),
        ddp_wrapper=_code(given.get("ddp_wrapper"), "--ddp-wrapper", "CLASS", target),
    )


def _topology(path: str | None, settings: Settings) -> str | None:
    if path is None:
        return None
    if not path:
        raise UsageError("--topology: the file's name is empty")
    text = read_text(Path(path).expanduser())
    try:
        topology = read_topology(text)
        for sizes in settings.ranks.values():
            if misfit := topology.misfit(sizes):
                raise UsageError(misfit)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return as_yaml(topology)  # the rest of the file may hold secrets


def _code(typed: str | None, flag: str, kind: str, target: Target) -> str | None:
    if typed is None:
        return None
    module, _, attribute = (part.strip() for part in typed.partition(":"))
    if not all(word.isidentifier() for word in f"{module}.{attribute}".split(".")):
        raise UsageError(f"{flag}: {typed!r} is not MODULE:{kind}, such as package.module:name")
    if problem := _problem_with(module, attribute, target):
        raise UsageError(f"{flag}: {problem}")
    return f"{module}:{attribute}"


def _problem_with(module: str, attribute: str, target: Target) -> str:
    """Asks another process, since the module will import torch. In doubt, the ranks will tell."""
    folders = [*filter(None, sys.path), *target.python_path, os.getcwd()]
    command = [sys.executable, "-m", "collcheck.worker.lookup", module, attribute]
    env = {**os.environ, **target.env, "PYTHONPATH": os.pathsep.join(folders)}
    try:
        _, problem, _ = run_contained(command, env, _IMPORT_TIMEOUT)
    except subprocess.TimeoutExpired:
        return f"importing {module} takes more than {_IMPORT_TIMEOUT} s"
    return Secrets(*target.secret_tables).withhold(problem)
