"""Choosing a run's targets and their world sizes."""

from collections.abc import Sequence
from typing import NamedTuple

from collcheck.spec.tiers import Tier
from collcheck.spec.words import UsageError
from collcheck.targets.load import load_target
from collcheck.targets.target import Target


class Choice(NamedTuple):
    targets: list[Target]
    why: str
    ranks: dict[str, list[int]]


def choose_targets(named: Sequence[str], sizes: Sequence[int] | None, tier: Tier) -> Choice:
    targets = [load_target(name) for name in dict.fromkeys(named or ["gloo"])]
    if len({target.name for target in targets}) < len(targets):
        raise UsageError("--target: two targets have the same name; give one a `name` key")
    ranks = {target.name: list(sizes or tier.ranks) for target in targets}
    return Choice(targets, "named by --target" if named else "the default", ranks)
