"""Choosing a run's targets, their world sizes, and how many worlds run side by side."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from collcheck.common.text import UsageError
from collcheck.engine.catalogue import planned
from collcheck.engine.combinations import Lists, combinations, read_env_options
from collcheck.ranks.capacity import parallel_worlds
from collcheck.ranks.probing import ProbeError, probe, with_remedy
from collcheck.results.settings import Settings
from collcheck.spec.tiers import TIERS, Tier
from collcheck.targets.load import load_target, locate
from collcheck.targets.registry import builtin_targets, target_names
from collcheck.targets.target import Target

_USUAL_LARGEST = max(TIERS["standard"].ranks)
_FULL_TIER_BYTES = 32 << 30  # what its largest cases take
_CELLS_PER_WORKER = 500  # fewer would not repay its import of torch


class Choice(NamedTuple):
    targets: list[Target]
    why: str
    ranks: dict[str, list[int]]


def choose_targets(
    named: Sequence[str], env: Lists, sizes: Sequence[int] | None, tier: Tier, must_run: bool = True
) -> Choice:
    if named:
        targets, why = _named(named, env), "named by --target"
        _count_devices(targets, must_run)
    else:
        targets, why = _default(env)
        _count_devices(targets[1:], must_run)
    earlier_notes = ""
    for target in targets:
        count = f"{target.devices} {target.device_type} device{'s' if target.devices != 1 else ''}"
        notes = ", ".join(filter(None, [count if target.devices else "", target.caveat]))
        if notes and not (target.is_combination and notes == earlier_notes):
            why += f"; {target.name}: {notes}"
        earlier_notes = notes
        _check_sizes(target, sizes or ())
    ranks = {target.name: list(sizes or _default_sizes(target, tier)) for target in targets}
    return Choice(targets, why, ranks)


def likely_first_target(named: Sequence[str], env_options: Sequence[str]) -> Target | None:
    """The first that `choose_targets` will give, unless a probe finds it unavailable."""
    with suppress(UsageError):  # reading the settings will report it
        if named and not os.path.isfile(locate(named[0])[0]):
            return None  # a pipe can be read only once
        default = (target for target, _ in _with_hardware())
        first = load_target(named[0]) if named else next(default, None) or load_target("gloo")
        return combinations(first, read_env_options(env_options))[0]
    return None


def parallel_workers(settings: Settings) -> int:
    """As many as get cores, memory and devices. A world on all devices waits for its turn."""
    if settings.sweep:
        return 1
    tensor_bytes = _FULL_TIER_BYTES if settings.tier == "full" else 0
    workers = parallel_worlds(settings.largest_world, tensor_bytes)
    if settings.select:
        workers = min(workers, 1 + len(planned(settings)) // _CELLS_PER_WORKER)
    for target in settings.targets:
        size = min(max(settings.ranks[target.name]), _USUAL_LARGEST)
        if target.leasing != "none":
            fitting = 1 if target.leasing == "all" else (target.devices or 1) // size
            workers = min(workers, max(fitting, 1))
    return workers


def _named(names: Sequence[str], env: Lists) -> list[Target]:
    files = map(load_target, dict.fromkeys(names))
    targets = [target for each in files for target in combinations(each, env)]
    if len({target.name for target in targets}) < len(targets):
        raise UsageError("--target: two targets have the same name; give one a `name` key")
    return targets


def _count_devices(targets: Sequence[Target], must_run: bool) -> None:
    """For each combination, since a variable can hide devices or keep a library from loading."""
    for target in targets:
        try:
            # For other targets, the probe would have nothing to find.
            if target.imports or target.communicator or target.leasing != "none":
                target.devices = probe(target)
        except ProbeError as error:
            if must_run:
                hint = " (`collcheck doctor` shows the traceback)" if error.traceback else ""
                problem = with_remedy(f"{error}{hint}", target)
                raise UsageError(f"target {target.name} is unavailable: {problem}") from None


def _default(env: Lists) -> tuple[list[Target], str]:
    """The combinations of the default target. The first of them has been probed."""
    problems = []
    for target, file in _with_hardware():
        targets = combinations(target, env)
        try:
            targets[0].devices = probe(targets[0])
        except ProbeError as error:
            problems.append(f"{file} is present, but {target.name} is unavailable: {error}")
        else:
            return targets, f"the default, since {file} is present"
    reason = "; ".join([*problems, "see `collcheck doctor`"]) if problems else "no accelerator"
    return combinations(load_target("gloo"), env), f"the default: {reason}"


def _with_hardware() -> Iterator[tuple[Target, str]]:
    """Looking at device files costs nothing, where a probe costs an import of torch."""
    builtin = builtin_targets()
    for name in target_names():
        if name in builtin and not any(map(glob.glob, _device_files_in(builtin[name]))):
            continue
        with suppress(UsageError):  # another package's broken file is for `doctor` to show
            target = load_target(name)
            if files := sorted(file for each in target.device_files for file in glob.glob(each)):
                yield target, files[0]


def _device_files_in(builtin: Path) -> list[str]:
    """Loading every built-in target would take longer than many a cell."""
    line = re.search(r"^device_files = .*", builtin.read_text("utf-8"), re.MULTILINE)
    return msgspec.toml.decode(line[0], type=dict[str, list[str]])["device_files"] if line else []


def _default_sizes(target: Target, tier: Tier) -> list[int]:
    devices, sizes = target.devices, set(tier.ranks)
    if devices is None:
        return sorted(sizes)
    if target.leasing == "shared":
        return sorted(sizes if tier.name == "smoke" else sizes | {devices})
    legal = target.legal_sizes.world_sizes(devices) or [devices]
    # The next larger size has all that a smaller one would show.
    nearest = {min((each for each in legal if each >= size), default=legal[-1]) for size in sizes}
    return sorted(nearest | {legal[-1]})


def _check_sizes(target: Target, sizes: Sequence[int]) -> None:
    """A larger world spans hosts, or is reported as too large for this one."""
    legal = target.legal_sizes.world_sizes(target.devices or 0)
    for size in sizes:
        if size <= (target.devices or 0) and size not in legal:
            device = f" on {target.device_name}" if target.device_name else ""
            raise UsageError(
                f"--ranks: {target.name}{device} cannot run with {size} ranks;"
                f" its world sizes are {', '.join(map(str, legal))}"
            )
