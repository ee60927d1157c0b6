"""Writing the scripts. Text from targets and backends goes in as comments or string literals."""

import json
import keyword
import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from collcheck.engine.fitting import Fitter
from collcheck.oracle.case_plan import CasePlan
from collcheck.render.text import printable
from collcheck.repro.body import body_of
from collcheck.repro.call_sequence import CallSequence
from collcheck.repro.hosting import INTERFACES
from collcheck.repro.modes import definitions_for, waiting
from collcheck.repro.plain_call import plain_body
from collcheck.results.settings import Settings
from collcheck.spec.cases import Case
from collcheck.spec.cells import Cell
from collcheck.spec.modes import mode_of
from collcheck.spec.outcomes import Breach
from collcheck.targets.target import Target

_LOOPBACK = "lo" if sys.platform == "linux" else "lo0"
_SIGNATURE = "Written by `collcheck repro`."
_STATUSES = "Exits with 1 if the defect is there, 0 if not, 2 if it cannot run."
_STANDARD_MODULES = (
    "concurrent.futures", "datetime", "faulthandler", "functools", "hashlib", "os", "pathlib",
    "pkgutil", "socket", "sys", "tempfile", "time", "types",
)  # fmt: skip
_BARRIER = """\
def check(rank, device, store):
    for late in range(RANKS):
        if rank == late:
            time.sleep(0.5)
        store.add(f"entered {{late}}", 1)
        {call}
        entered = store.add(f"entered {{late}}", 0)
        require(entered == RANKS, f"left the barrier when only {{entered}} ranks had entered it")"""


class Program(NamedTuple):
    """What a script runs on each rank."""

    body: str
    ranks: int
    rounds: int = 1


def program_of(
    sequence: CallSequence, breach: Breach, settings: Settings, canaries: Sequence[Case] = ()
) -> Program:
    """`canaries` are the calls that follow a refusal on this target."""
    target = settings.targets[0]
    failed = [each for each in canaries if f"the next {each.collective} " in breach.message]
    cases = [*sequence.cases, *failed]
    plans = [CasePlan(case, sequence.ranks, settings.seed, target.behaviours) for case in cases]
    body = body_of(plans, breach.rule, sequence.rounds > 1, failed, bool(target.communicator))
    return Program(body, sequence.ranks, sequence.rounds)


def scripted_program(cell: Cell, breach: Breach, settings: Settings) -> Program | None:
    """For the failures without a case that a few lines can still show."""
    target = settings.targets[0]
    if breach.rule in ("world.start", "world.teardown"):
        fitter = Fitter(target, cell, None)
        calls = tuple(filter(None, map(fitter.declared, fitter.canaries_after(None))))
        return program_of(CallSequence(cell.ranks, calls), breach, settings)
    if cell.suite != "barrier" or cell["mode"] is None:
        return None
    lines = ["comm.barrier()" if target.communicator else f"dist.{cell['collective']}()"]
    if wait := mode_of(cell["mode"]).wait:
        lines = ["handles = [dist.barrier(async_op=True)]", *waiting(wait, "handles")]
    if not target.communicator and target.device_type not in ("cpu", "xla"):
        lines.append("getattr(torch, device.type).synchronize()")
    call = "\n        ".join(lines)
    return Program(_BARRIER.format(call=call), cell.ranks)


def script_of(
    program: Program, header: str, rule: str, target: Target, deadline: float, hosted: bool
) -> str:
    # Only a lazy device needs to be told to run, and only collcheck can start its ranks.
    body = program.body if hosted else re.sub(r"(?m)^ +flush\(\)\n", "", program.body)
    body = body if hosted else re.sub(r"\bflush\b", "lambda: None", body)
    facts = _set_up(target, deadline, sets_rank_variables=True) | {
        "body": "\n\n\n".join([body, *definitions_for(body)]),
        "ranks": program.ranks,
        "rounds": program.rounds,
        "rule": rule,
        "hosted": hosted,
        "uses": lambda *names: any(re.search(rf"\b{name}\(", body) for name in names),
        "uses_specials": re.search(r"\b(nan|inf)\b", body),
    }
    return _rendered("script.py.j2", _commented(f"{_SIGNATURE}\n\n{header}"), facts)


def short_scripts(sequence: CallSequence, header: str, settings: Settings) -> Iterator[str]:
    """For a wrong value in one plain call. The second sets the variables that torchrun would."""
    target, (case, *others) = settings.targets[0], sequence.cases
    if others or sequence.rounds > 1:
        return
    hosted = target.launcher not in ("fork", "spawn")
    plan = CasePlan(case, sequence.ranks, settings.seed, target.behaviours)
    if lines := plain_body(plan, bool(target.communicator), target.device_type, hosted):
        facts = {"body": textwrap.indent("\n".join(lines), "    "), "ranks": sequence.ranks}
        comments = _commented(f"{_SIGNATURE} {_STATUSES}\n{header}")
        template = "short_hosted.py.j2" if hosted else "short.py.j2"
        for sets_rank_variables in [False] if hosted else [False, True]:
            set_up = _set_up(target, settings.case_timeout, sets_rank_variables)
            yield _rendered(template, comments, set_up | facts)


def _set_up(target: Target, deadline: float, sets_rank_variables: bool) -> dict[str, Any]:
    """What a template needs to start the ranks."""
    env = {"GLOO_SOCKET_IFNAME": _LOOPBACK}
    if target.device_type != "cpu":
        env["NCCL_SOCKET_IFNAME"] = _LOOPBACK
    if sets_rank_variables:
        env |= {"MASTER_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"}
    device = _literal(target.device)
    if "{local_rank}" in target.device:
        index = f"rank % {target.devices or 1}" if target.leasing == "shared" else "rank"
        device += f'.replace("{{local_rank}}", str({index}))'
    return {
        "target": target,
        "source": _source_of(target),
        # A script is made to be passed on, so it takes secrets from its own environment.
        "env": env | target.public_env,
        "sets_rank_variables": sets_rank_variables,
        "device": device,
        "deadline": deadline,
        "start_deadline": max(target.start_timeout, 2 * deadline),
        "start_method": "fork" if target.launcher == "fork" else "spawn",
    }


def _rendered(name: str, header: str, facts: dict[str, Any]) -> str:
    template = _TEMPLATES.get_template(name)
    draft = template.render(facts, header="", standard_modules=())
    used = [module for module in _STANDARD_MODULES if re.search(rf"\b{module}\.", draft)]
    return template.render(facts, header=header, standard_modules=used)


def rerun_script(header: str, cell: Cell, settings: Settings, options: Sequence[str]) -> str:
    (target,), (sizes,) = settings.targets, settings.ranks.values()
    arguments = [
        f"--select={cell.id}",
        f"--target={_source_of(target)}",
        *(f"--env={option}" for option in target.env_options),
        f"--ranks={','.join(map(str, sizes))}",
        f"--tier={settings.tier}",
        f"--seed={settings.seed}",
        f"--case-timeout={settings.case_timeout:g}",
        *options,
    ]
    template = _TEMPLATES.get_template("rerun.py.j2")
    return template.render(
        header=_commented(f"{_SIGNATURE}\n\n{header}"),
        arguments=arguments,
        interfaces=[name for name in INTERFACES if name not in target.env_chosen],
    )


def _source_of(target: Target) -> str:
    source = target.source or target.name
    return str(Path(source).resolve()) if source.endswith(".toml") else source


def _commented(text: str) -> str:
    """Python would take `coding:` in the first two lines for an encoding declaration."""
    lines = printable(text).split("\n")
    lines[:2] = [re.sub("coding([:=])", r"coding \1", line) for line in lines[:2]]
    return "\n".join(f"# {line}".rstrip() for line in lines)


def _literal(value: Any) -> str:
    is_plain = ascii(value) == repr(value) and "\\" not in repr(value)
    return json.dumps(value) if is_plain else ascii(value)


def _importing(module: str) -> str:
    parts = module.split(".")
    is_name = all(part.isidentifier() and not keyword.iskeyword(part) for part in parts)
    # An import statement would make `torch` a local name of the function.
    is_plain = is_name and parts[0] not in ("torch", *_STANDARD_MODULES)
    return f"import {module}" if is_plain else f"__import__({_literal(module)})"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"py": _literal, "importing": _importing}
