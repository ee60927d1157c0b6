"""Choosing where a target's ranks are started."""

from pathlib import Path

from collcheck.ranks.launcher import Launcher
from collcheck.targets.target import Target


def launcher_for(target: Target, logs: Path, group_timeout: float) -> Launcher:
    return Launcher(target, logs, group_timeout)
