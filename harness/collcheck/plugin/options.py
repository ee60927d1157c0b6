"""The options of a run, the same for pytest and for `collcheck run`, and reading them."""

import math
import secrets
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from collcheck.plugin.choice import choose_targets
from collcheck.plugin.subjects import with_user_subjects
from collcheck.results.settings import Settings
from collcheck.spec.tiers import MAX_RANKS, TIERS
from collcheck.spec.words import UsageError, choose


class Option(NamedTuple):
    flag: str
    metavar: str | None
    help: str
    kind: Literal["value", "repeated", "switch"] = "value"

    @property
    def name(self) -> str:
        return self.flag.lstrip("-").replace("-", "_")


OPTIONS = [
    Option(
        "--target",
        "NAME|FILE",
        "What to qualify; may repeat. Default: the accelerator, else gloo.",
        "repeated",
    ),
    Option("--ranks", "N,N", "World sizes. Default: 1,2,3,4 and all devices; smoke: 3."),
    Option("--tier", "smoke|standard|full", "How much to cover. Default: standard."),
    Option("--select", "GLOB", "Only the cells whose id matches; may repeat.", "repeated"),
    Option("--seed", "N", "Chooses the data. Default: 0, or a fresh one with --explore."),
    Option("--case-timeout", "SECONDS", "The deadline of one call. Default: 30."),
    Option("--out", "DIR", "The run's folder. Default: a new one under reports/runs/."),
    Option("--overwrite", None, "Replace a run that --out already holds.", "switch"),
    Option("--resume", None, "Finish the run that --out holds.", "switch"),
    Option("--redact", None, "Store no host names, user names or paths.", "switch"),
    Option("--strict", None, "Fail on a known defect that is stale or has expired.", "switch"),
    Option("--no-known-defects", None, "Count known defects as new failures.", "switch"),
    Option("--explore", None, "Draw more examples, and other ones for each seed.", "switch"),
    Option("--object-gather", "MODULE:FUNCTION", "Also check this all-gather of objects."),
    Option("--ddp-wrapper", "MODULE:CLASS", "Also check this DistributedDataParallel subclass."),
    Option("--topology", "FILE", "Also check the task groups of this YAML file."),
]


def read_settings(given: Mapping[str, Any], must_run: bool = True) -> Settings:
    """From the options' raw values, by name."""
    tier = choose(given.get("tier") or "standard", list(TIERS), "tier", "--tier")
    sizes = None if given.get("ranks") is None else _sizes(given["ranks"])
    choice = choose_targets(given.get("target") or (), sizes, TIERS[tier], must_run)
    usual_seed = secrets.randbelow(10**9) if given.get("explore") else 0
    settings = Settings(
        targets=choice.targets,
        target_choice=choice.why,
        ranks=choice.ranks,
        tier=tier,
        select=list(given.get("select") or ()),
        seed=_whole_number(given.get("seed") or str(usual_seed), "--seed", 0, 2**63 - 1),
        case_timeout=_seconds(given.get("case_timeout") or "30"),
        known_defects=not given.get("no_known_defects"),
        strict=bool(given.get("strict")),
        redact=bool(given.get("redact")),
        explore=bool(given.get("explore")),
    )
    return with_user_subjects(settings, given)


def _sizes(text: str) -> list[int]:
    words = text.replace(",", " ").split() or [text]
    return sorted({_whole_number(word, "--ranks", 1, MAX_RANKS) for word in words})


def _whole_number(text: str, flag: str, least: int, most: int) -> int:
    try:
        if least <= int(text) <= most:
            return int(text)
    except ValueError:
        pass
    raise UsageError(f"{flag}: {text!r} is not a whole number from {least} to {most}")


def _seconds(text: str) -> float:
    try:
        seconds = float(text.removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 86400:
        raise UsageError(
            f"--case-timeout: {text!r} is not a number of seconds above 0, up to a day"
        )
    return seconds
