"""Text that every rendering shares."""

import itertools
import math
import shlex
import textwrap
from collections.abc import Iterator

import msgspec

from collcheck.common.text import printable as printable
from collcheck.results.model import Result
from collcheck.results.settings import Settings
from collcheck.spec.outcomes import Breach
from collcheck.spec.tiers import TIERS


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' if count != 1 else ''}"


def show_bytes(count: float) -> str:
    power = min(int(math.log(max(abs(count), 1), 1024) + 1e-9), 4)
    return f"{count / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def repro_command(result: Result, settings: Settings) -> str:
    target = next(target for target in settings.targets if target.name == result.target)
    sizes = settings.ranks[result.target]
    words = ["repro", result.id]
    if settings.soak:
        words, sizes = ["run", "--soak", f"{settings.soak:g}s"], [result.ranks]
    elif settings.sweep:
        sweep = ",".join(map(str, msgspec.structs.astuple(settings.sweep)))
        words, sizes = ["run", "--sweep", sweep, "--select", result.id], [result.ranks]
        words += ["--pairs"] if settings.pairs else []
    words += ["--target", target.source or target.name]
    words += [word for option in target.env_options for word in ("--env", option)]
    words += ["--seed", str(settings.seed)]
    words += ["--tier", settings.tier] if settings.tier != "standard" else []
    # A cell's cases depend on the run's other world sizes.
    usual = TIERS[settings.tier].ranks if settings.tier in TIERS else ()
    words += (
        ["--ranks", ",".join(map(str, sizes))] if words[0] == "run" or tuple(sizes) != usual else []
    )
    words += ["--explore"] if settings.explore else []
    if result.suite == "user":
        subject = result.id.split("/")[1]
        named = "FILE" if subject == "topology" else getattr(settings, subject, None)
        words += [f"--{subject.replace('_', '-')}", str(named)]
    return printable(shlex.join(["collcheck", *words]))


def show_breach(
    result: Result, breach: Breach, settings: Settings | None = None, most_lines: int | None = None
) -> str:
    """With the run's settings, it ends in the command that shows the failure again."""
    lines = breach.message.split("\n")
    if most_lines is not None and len(lines) > most_lines:
        # The last lines stay: they hold the expected and actual values, or an exception.
        lines[most_lines - 4 : -3] = [f"... {len(lines) - most_lines + 1} more lines in the report"]
    lines += _native_stack(breach, most_lines) + _output(breach, most_lines)
    share = f"; {breach.count} of {result.calls} cases fail this way" if result.calls > 1 else ""
    notes = {
        "case": breach.case and f"{breach.case}{share}",
        "cause": breach.cause,
        "source": breach.source,
        "retry": breach.recurrence,
        "known": breach.known_label,
        "again": settings and repro_command(result, settings),
    }
    lines += [f"{label:11}{note}" for label, note in notes.items() if note]
    heading = f"{breach.outcome.upper()}  {result.id}    rule: {breach.rule}"
    return printable(heading + "\n" + textwrap.indent("\n".join(lines), "  "))


def _native_stack(breach: Breach, most_lines: int | None) -> list[str]:
    if not breach.native_stack:
        return []
    heading, *frames = breach.native_stack.split("\n")
    if most_lines is not None and len(frames) > most_lines:
        frames[most_lines - 1 :] = [f"... {len(frames) - most_lines + 1} more frames in the report"]
    return [f"native stack of {heading}", *(f"  {frame}" for frame in frames)]


def _output(breach: Breach, most_lines: int | None) -> list[str]:
    """Each line begins with its ranks, as in `[rank 1] `. A crash's message may have them all."""
    lines = breach.output.splitlines()
    is_repeated = all(line.partition("] ")[2].strip() in breach.message for line in lines)
    if not lines or (breach.outcome == "crash" and is_repeated):
        return []
    by_rank = [[*group] for _, group in itertools.groupby(lines, lambda x: x.partition("] ")[0])]
    share = max((most_lines or 0) // len(by_rank), 1) if most_lines else len(lines)
    shown = [f"  {line}" for group in by_rank for line in group[-share:]]
    if len(shown) < len(lines):
        shown.insert(0, f"  ... {counted(len(lines) - len(shown), 'more line')} in the report")
    return ["the ranks printed:", *shown]


def show_result(result: Result, settings: Settings | None = None) -> str:
    notes = [printable(note) for note in _notes(result)]
    if not result.breaches:
        return "\n".join(filter(None, [printable(result.message), *notes]))
    *earlier, last = result.breaches
    shown = [show_breach(result, breach) for breach in earlier]
    return "\n".join([*notes, *shown, show_breach(result, last, settings)])


def _notes(result: Result) -> Iterator[str]:
    """What neither the cell's message nor its failures say."""
    errors = {"in collcheck itself": result.suite_error, "of the machine": result.machine_error}
    for whose, error in errors.items():
        if error.strip() not in result.message:
            yield f"An error {whose}:\n{error.strip()}"
    for message, cases in result.unrecognized.items():
        yield f"{counted(cases, 'case')} with an unrecognized message: {message}"
    for reason, cases in result.untried.items():
        yield f"{counted(cases, 'case')} not tried: {reason}"
    if result.passed_over:
        yield f"{counted(result.passed_over, 'case')} refused, which this cell allows"
    if result.ended_early:
        yield "The check ended early, and may have had further steps."
