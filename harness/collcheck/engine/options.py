"""The options of a run, the same for pytest and for `collcheck run`, and reading them."""

import secrets
import shutil
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from collcheck.common.text import UsageError, choose
from collcheck.engine.combinations import read_env_options
from collcheck.engine.target_selection import choose_targets
from collcheck.engine.units import byte_count, duration, whole_number
from collcheck.engine.user_code import with_user_subjects
from collcheck.ranks.placement import job_size
from collcheck.results.settings import Settings, Sweep
from collcheck.spec.capabilities import CAPABILITIES
from collcheck.spec.debugger import Debugger
from collcheck.spec.dtypes import DTYPE_SPELLINGS
from collcheck.spec.ops import OP_SPELLINGS
from collcheck.spec.tiers import MAX_RANKS, TIERS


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
    Option(
        "--env",
        "NAME=A,B",
        r"Set a variable in the ranks; may repeat. Each combination of the values runs as a"
        r" target of its own. A comma inside a value is \,",
        "repeated",
    ),
    Option("--ranks", "N,N", "World sizes. Default: 1,2,3,4 (smoke: 3) and all devices."),
    Option("--tier", "smoke|standard|full", "How much to cover. Default: standard."),
    Option("--select", "GLOB", "Only the cells whose id matches; may repeat.", "repeated"),
    Option("--seed", "N", "Chooses the data. Default: 0, or a fresh one with --explore."),
    Option("--case-timeout", "SECONDS", "The deadline of one call. Default: 30."),
    Option(
        "--debugger",
        "gdb|pdb[:RANK]",
        "Run one rank (default: 0) under a debugger, with no deadlines.",
    ),
    Option("--out", "DIR", "The run's folder. Default: a new one under reports/runs/."),
    Option("--overwrite", None, "Replace a run that --out already holds.", "switch"),
    Option("--resume", None, "Finish the run that --out holds.", "switch"),
    Option("--redact", None, "Store no host names, user names or paths.", "switch"),
    Option("--strict", None, "Fail on a known defect that is stale or has expired.", "switch"),
    Option("--require", "NAME,NAME", "Exit with 1 unless these capabilities work.", "repeated"),
    Option("--no-known-defects", None, "Count known defects as new failures.", "switch"),
    Option("--explore", None, "Draw more examples, and other ones for each seed.", "switch"),
    Option("--object-gather", "MODULE:FUNCTION", "Also check this all-gather of objects."),
    Option("--ddp-wrapper", "MODULE:CLASS", "Also check this DistributedDataParallel subclass."),
    Option("--topology", "FILE", "Also check the task groups of this YAML file."),
    Option("--soak", "TIME", "Instead of the tier, stream checked calls for this long, as in 10m."),
    Option("--sweep", "B,E,F,N,W,DTYPE,OP", "Instead of the tier, what `collcheck bench` runs."),
    Option("--pairs", None, "Instead of the tier, check and time every pair of ranks.", "switch"),
]
_SWEEP_OF_PAIRS = "8,4M,2,20,5,float32,SUM"


def read_settings(given: Mapping[str, Any], must_run: bool = True) -> Settings:
    """From the options' raw values, by name."""
    tier = choose(given.get("tier") or "standard", list(TIERS), "tier", "--tier")
    sizes = None if given.get("ranks") is None else _sizes(given["ranks"])
    env = read_env_options(given.get("env") or ())
    choice = choose_targets(given.get("target") or (), env, sizes, TIERS[tier], must_run)
    usual_seed = secrets.randbelow(10**9) if given.get("explore") else 0
    settings = Settings(
        targets=choice.targets,
        target_choice=choice.why,
        ranks=choice.ranks,
        tier=tier,
        select=list(given.get("select") or ()),
        seed=whole_number(given.get("seed") or str(usual_seed), "--seed", 0, 2**63 - 1),
        case_timeout=duration(given.get("case_timeout") or "30", "--case-timeout", most_days=1),
        known_defects=not given.get("no_known_defects"),
        strict=bool(given.get("strict")),
        require=required_capabilities(given.get("require") or ()),
        redact=bool(given.get("redact")),
        explore=bool(given.get("explore")),
    )
    settings.soak = duration(given["soak"], "--soak", most_days=30) if given.get("soak") else None
    settings.sweep = _sweep(given["sweep"]) if given.get("sweep") else None
    if given.get("pairs"):
        if settings.soak:
            raise UsageError("--pairs and --soak are runs of their own; give one of them")
        if settings.largest_world < 2:
            raise UsageError("--pairs needs a world of 2 ranks or more")
        settings.pairs, settings.sweep = True, settings.sweep or _sweep(_SWEEP_OF_PAIRS)
        settings.select = settings.select or ["bench/pairs"]
    if settings.soak or settings.sweep:
        settings.select += ["soak"] if settings.soak else [] if settings.select else ["bench"]
        if sizes is None:
            settings.ranks = {name: [max(usual)] for name, usual in settings.ranks.items()}
    for name in ("object_gather", "ddp_wrapper", "topology"):
        if given.get(name) and all(target.communicator for target in settings.targets):
            flag = "--" + name.replace("_", "-")
            raise UsageError(f"{flag} needs a process group, and a communicator is none")
    if given.get("debugger") is not None:
        settings.debugger = _debugger(given["debugger"], settings.largest_world)
    return with_user_subjects(settings, given)


def required_capabilities(lists: Iterable[str]) -> list[str]:
    words = (word for text in lists for word in text.replace(",", " ").split() or [text])
    return [*dict.fromkeys(choose(w, list(CAPABILITIES), "capability", "--require") for w in words)]


def _sizes(text: str) -> list[int]:
    words = text.replace(",", " ").split() or [text]
    return sorted({whole_number(word, "--ranks", 1, MAX_RANKS) for word in words})


def _debugger(text: str, largest_world: int) -> Debugger:
    name, colon, number = text.partition(":")
    is_gdb = choose(name, ["gdb", "pdb"], "debugger", "--debugger") == "gdb"
    rank = whole_number(number, "--debugger's rank", 0, largest_world - 1) if colon else 0
    if is_gdb and not shutil.which("gdb"):
        raise UsageError("--debugger: gdb is not on the PATH")
    if job_size():
        raise UsageError("--debugger works on one host only, and not under torchrun or srun")
    return Debugger("gdb" if is_gdb else "pdb", rank)


def _sweep(text: str) -> Sweep:
    words = text.split(",")
    if len(words) != len(Sweep.__struct_fields__):
        raise UsageError(f"--sweep: {text!r} is not like 8,32M,2,20,5,float32,SUM")
    first, last, factor, iterations, warmup, dtype, op = words
    sweep = Sweep(
        byte_count(first, "-b"),
        byte_count(last, "-e"),
        whole_number(factor, "-f", 2, 1 << 30),
        whole_number(iterations, "-n", 1, 10**6),
        whole_number(warmup, "-w", 0, 10**6),
        choose(dtype, DTYPE_SPELLINGS, "dtype", "-d"),
        choose(op, OP_SPELLINGS, "op", "-o"),
    )
    if sweep.first_bytes > sweep.last_bytes:
        raise UsageError(f"-b: {first} is more than -e {last}")
    return sweep
