"""Saying what happened to a world that was lost."""

import itertools
import re
import signal
import textwrap
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import collcheck
from collcheck.common.text import name_ranks
from collcheck.ranks.requests import Exit
from collcheck.spec.outcomes import Breach, Outcome
from collcheck.worker.stacks import BACKTRACE_HEADING

_OWN_FOLDERS = [str(Path(collcheck.__file__).parent / name) for name in ("worker", "ranks")]
_HIDDEN_FRAMES = (*_OWN_FOLDERS, "<string>", "runpy", "c10d_logger.py", "/threading.py")
_LINES_SHOWN = 12
_LINE_WIDTH = 1000
_NATIVE_FRAMES = 20
_FRAME_WIDTH = 300
_INTERPRETER = re.compile(r"#\d+ +(_PyEval_EvalFrame|_PyObject_MakeTpCall|cfunction_)")


class WorldLostError(Exception):
    """A rank hung, died or could not start. The world that it belonged to is gone."""

    def __init__(self, outcome: Outcome, rule: str, message: str, steps_ahead: int = 0) -> None:
        super().__init__(message)
        self.outcome, self.rule = outcome, rule
        self.steps_ahead = steps_ahead  # how far the rank had got beyond the awaited step
        self.answers: Sequence[object] = ()  # to that step, by rank; None where none came

    @property
    def breach(self) -> Breach:
        return Breach(self.outcome, self.rule, str(self))


def describe_death(death: Exit) -> str:
    was = "was" if len(death.ranks) == 1 else "were"
    if death.status < 0:
        try:
            how = f"{was} killed by {signal.Signals(-death.status).name}"
        except ValueError:
            how = f"{was} killed by signal {-death.status}"
    else:
        how = f"exited with status {death.status}"
    output = _tidied(death.last_output)[-_LINES_SHOWN:]
    if stack := _tidied(_chief_thread_first(death.stack))[:_LINES_SHOWN]:
        output = [*stack, "its last output:", *output] if output else stack
    return "\n".join([f"{name_ranks(death.ranks)} {how}", *(f"  {line}" for line in output)])


def describe_hang(absent: Collection[int], seconds: float, stacks: Mapping[int, str]) -> str:
    alike: dict[str, list[int]] = {}
    for rank, dump in stacks.items():
        # Where the harness called straight into native code, its own frame is all there is.
        dump = _chief_thread_first(dump)
        frames = _tidied(dump)[:_LINES_SHOWN] or re.findall('File ".*', dump)[:1]
        alike.setdefault("\n".join(frames) or "(it did not answer)", []).append(rank)
    lines = [f"{name_ranks(absent)} did not return within {seconds:g} s"]
    for stack, ranks in alike.items():
        lines += [f"stack of {name_ranks(ranks)}, innermost first:", textwrap.indent(stack, "  ")]
    return "\n".join(lines)


def native_frames(gdb_output: str) -> str:
    """The innermost frames of gdb's backtrace, up to those of Python's interpreter."""
    frames = re.findall(r"^#\d+ .*", gdb_output.partition(BACKTRACE_HEADING)[2], re.MULTILINE)
    own = list(itertools.takewhile(lambda frame: not _INTERPRETER.match(frame), frames)) or frames
    return "".join(f"{shortened(frame, _FRAME_WIDTH)}\n" for frame in own[:_NATIVE_FRAMES])


def _chief_thread_first(dump: str) -> str:
    """The thread that crashed, or else the main one, which faulthandler lists last."""
    heading, *threads = re.split(r"^(?=(?:Current thread|Thread) 0x)", dump, flags=re.MULTILINE)
    threads.reverse()
    if heading.startswith("Fatal"):
        threads.sort(key=lambda thread: not thread.startswith("Current"))
    return "".join([heading, *threads])


def shortened(line: str, width: int = _LINE_WIDTH) -> str:
    """Between words, because redaction would not recognize half a name."""
    if len(line) <= width:
        return line
    return " ".join([*line[:width].rsplit(maxsplit=1)[:1], "..."])


def _tidied(output: str) -> list[str]:
    """A rank's output without the harness's frames and faulthandler's headings."""
    return [
        shortened(line.strip())
        for line in output.splitlines()
        if line.strip()
        and not re.match(
            r"(Current thread|Thread) 0x|Extension modules:|\s*<no Python frame>", line
        )
        and not (line.lstrip().startswith("File") and any(part in line for part in _HIDDEN_FRAMES))
    ]
