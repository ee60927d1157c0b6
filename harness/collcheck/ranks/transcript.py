"""What the ranks printed during one cell or test, for its failures and for showing it live."""

from collections import deque
from collections.abc import Callable, Iterable

from collcheck.common.text import name_ranks, printable
from collcheck.ranks.postmortem import shortened
from collcheck.ranks.requests import Printed
from collcheck.spec.cases import Case
from collcheck.worker.marks import without_values
from collcheck.worker.protocol import NATIVE_STACK, STACKS_STAGE

_PIECES_KEPT = 2000
_PIECE_LENGTH = 1 << 13
_LINES_PER_RANK = 10
_RANKS_SHOWN = 4  # ranks that printed the same count as one
_LINE_WIDTH = 300
_LONGEST_NAME = 300


class Transcript:
    def __init__(self) -> None:
        self.test = ""  # a cell's id, or the name of a user's test
        self._kept: deque[Printed] = deque(maxlen=_PIECES_KEPT)
        self._echo: Callable[[str], object] | None = None
        self._echoes_headings = False
        self._last_heading = ""
        self._half_lines: dict[str, str] = {}  # by the name of the ranks

    @property
    def is_echoed(self) -> bool:
        return self._echo is not None

    def begin(self, test: str) -> None:
        self.test = shortened(printable(test), _LONGEST_NAME)
        self._kept.clear()

    def echo_to(self, echo: Callable[[str], object] | None, with_headings: bool = False) -> None:
        """From now on, `echo` gets each line as it arrives."""
        self._echo, self._echoes_headings = echo, with_headings

    def add(self, pieces: Iterable[Printed]) -> None:
        for piece in pieces:
            if piece.place.stage not in (STACKS_STAGE, NATIVE_STACK):
                self._show(piece)
            if piece.place.test == self.test:
                if len(piece.text) > _PIECE_LENGTH:
                    piece.text = piece.text[-_PIECE_LENGTH:].partition("\n")[2]
                self._kept.append(piece)

    def end_lines(self) -> None:
        """Show the lines that still wait for their newline."""
        half_lines, self._half_lines = self._half_lines, {}
        for name, line in half_lines.items():
            if line:
                self._show_line(name, line)

    def excerpt(self, case: Case | None) -> str:
        """The ranks' last lines from one case, or from the whole cell."""
        pieces = [p for p in self._kept if p.place.stage not in (STACKS_STAGE, NATIVE_STACK)]
        if case:
            wanted = without_values(case)
            pieces = [piece for piece in pieces if piece.case == wanted]
        texts: dict[tuple[int, ...], str] = {}
        for piece in pieces:
            if piece.place.world == pieces[-1].place.world:
                texts[tuple(piece.ranks)] = texts.get(tuple(piece.ranks), "") + piece.text
        alike: dict[tuple[str, ...], list[int]] = {}
        for ranks, text in sorted(texts.items()):
            if lines := _last_lines(text):
                alike.setdefault(lines, []).extend(ranks)
        # A rank that differs from the others is the most likely to explain a failure.
        rarest = sorted(alike.items(), key=lambda each: len(each[1]))
        shown = [
            f"[{name_ranks(r)}] {line}" for lines, r in rarest[:_RANKS_SHOWN] for line in lines
        ]
        if others := [rank for _, ranks in rarest[_RANKS_SHOWN:] for rank in ranks]:
            shown.append(f"[{name_ranks(others)}] ... see the rank logs")
        return "\n".join(shown)

    def native_stacks(self) -> list[tuple[list[int], str]]:
        """The ranks and the frames of each process that crashed with gdb attached."""
        return [(p.ranks, p.text.strip()) for p in self._kept if p.place.stage == NATIVE_STACK]

    def _show(self, piece: Printed) -> None:
        if self._echo is None:
            return
        heading, name = piece.place.heading(piece.case), name_ranks(piece.ranks)
        if self._echoes_headings and heading != self._last_heading:
            self.end_lines()
            self._last_heading = heading
            self._echo(heading)
        *lines, self._half_lines[name] = (self._half_lines.get(name, "") + piece.text).split("\n")
        for line in lines:
            self._show_line(name, line)

    def _show_line(self, name: str, line: str) -> None:
        if self._echo:
            self._echo(f"[{name}] {printable(line.rstrip())}")


def _last_lines(text: str) -> tuple[str, ...]:
    lines = [line.rstrip() for line in text.splitlines() if line.strip()]
    last = tuple(shortened(line, _LINE_WIDTH) for line in lines[-_LINES_PER_RANK:])
    return ("... earlier lines are in the rank log", *last) if len(lines) > len(last) else last
