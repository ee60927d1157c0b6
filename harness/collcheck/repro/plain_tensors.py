"""The lines of a short script that make its tensors, and compare one with a list of numbers."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.storage import Storage
from collcheck.repro.literals import SPELT_OUT, list_of
from collcheck.repro.operands import LAZY_VIEWS, OperandLines
from collcheck.spec.calls import REDUCED, Segment
from collcheck.spec.dtypes import Array
from collcheck.spec.layouts import LAYOUTS

WIDTH = 96  # of a line, before it is indented


class NotPlainError(Exception):
    """The case needs the long form of a script."""


class Place(NamedTuple):
    """One tensor of one rank."""

    rank: int
    operand: int


class Variable:
    """A tensor or a list of tensors. Every rank makes it, even one that does not pass it."""

    def __init__(self, plan: CasePlan, name: str, is_list: bool) -> None:
        self.name, self.is_list = name, is_list
        self.places: dict[int, list[Place]] = {}  # by rank
        self._plan, self._dtype = plan, plan.dtype

    @property
    def receivers(self) -> list[int]:
        """The ranks on which the call writes a result into it."""
        return [
            rank
            for rank, places in self.places.items()
            if any(s.source >= 0 or s.source == REDUCED for p in places for s in self._segments(p))
        ]

    def creation(self, on_device: str) -> list[str]:
        """`on_device` is the text that moves a tensor to the rank's device."""
        places = [place for each in self.places.values() for place in each]
        rest = f", dtype=torch.{self._dtype.name}){on_device}"
        shapes = {self._shape(place) for place in places}
        if len({len(each) for each in self.places.values()}) > 1:
            raise NotPlainError
        if len(shapes) == 1 and all(map(self._is_filled_with_99, places)):
            made = f"torch.full({shapes.pop()}, 99{rest}"
            entries = f"[{made} for _ in range({len(places) // len(self.places)})]"
            lines = [f"{self.name} = {entries if self.is_list else made}"]
        else:
            if any(_is_flattened(shape) and len(shape) > 1 for shape in shapes):
                if len(shapes) > 1:
                    raise NotPlainError
                rest += f".reshape({shapes.pop()})"
            lines = self._from_values(rest)
        return lines + self._layouts()

    def check(self) -> list[str]:
        places = [place for rank in self.receivers for place in self.places[rank]]
        leeways = {float(x) for place in places for block in self._leeway(place) for x in block}
        shapes = [self._shape(place) for place in places]
        if any(leeways) or any(map(_is_flattened, shapes)):
            can_be_joined = not self.is_list or (all(shapes) and len({s[1:] for s in shapes}) == 1)
            flattened = f"{self.name} = [each.flatten() for each in {self.name}]"
            return [flattened] * (not can_be_joined) + self._check_of_each_element(leeways)
        as_list = "{}.view(torch.uint8).tolist()" if self._dtype.kind == "bool" else "{}.tolist()"
        actual = as_list.format(self.name)
        if self.is_list:
            actual = f"[{as_list.format('each')} for each in {self.name}]"
        expected = self._texts(lambda place: self._list(self._result(place), place, exact=True))
        receives = f"{among(self.receivers)} and " * (len(self.receivers) < len(self._plan.steps))
        message = f"FAILED on rank {{rank}}: {self.name} is {{actual}}, expected {{expected}}"
        return [
            *self._assignment("expected", {rank: expected(rank) for rank in self.receivers}),
            f"if {receives}(actual := {actual}) != expected:",
            f'    sys.exit(f"{message}")',
        ]

    def _check_of_each_element(self, leeways: set[float]) -> list[str]:
        def numbers(name: str, blocks_of: Callable[[Place], list[Array]]) -> list[str]:
            texts = dict.fromkeys(range(len(self._plan.steps)), "[]")
            for rank in self.receivers:
                blocks = [block for place in self.places[rank] for block in blocks_of(place)]
                counts = [s.size for place in self.places[rank] for s in self._segments(place)]
                texts[rank] = _finite(blocks, counts, (sum(counts),), exact=True)
            return self._assignment(name, texts)

        flat = f"torch.cat({self.name}).flatten()" if self.is_list else f"{self.name}.flatten()"
        flat += ".view(torch.uint8)" * (self._dtype.kind == "bool")
        allowed = "allowed[at]" if len(leeways) > 1 else max(leeways)
        is_wrong = f"not abs(actual - wanted) <= {allowed}" if allowed else "actual != wanted"
        message = "FAILED on rank {rank}: element {at} is {actual}, expected {wanted}"
        return [
            *numbers("expected", self._result),
            *(numbers("allowed", self._leeway) if len(leeways) > 1 else []),
            f"for at, (actual, wanted) in enumerate(zip({flat}.tolist(), expected)):",
            f"    if {is_wrong}:",
            f'        sys.exit(f"{message}")',
        ]

    def _from_values(self, rest: str) -> list[str]:
        def made(values: str) -> str:
            if self.is_list:
                return f"{self.name} = [torch.tensor(each{rest} for each in {values}]"
            return f"{self.name} = torch.tensor({values}{rest}"

        text = self._texts(lambda place: self._list(self._initial(place), place, exact=False))
        lines = self._assignment("values", {rank: text(rank) for rank in self.places})
        inline = made(lines[0].removeprefix("values = "))
        return [inline] if len(lines) == 1 and len(inline) <= WIDTH else [*lines, made("values")]

    def _layouts(self) -> list[str]:
        """Copies the tensors that are not plain into views of the right kind."""
        ranks_by_line: dict[str, list[int]] = {}
        for rank, places in self.places.items():
            views = [self._view(place) for place in places]
            lines = [
                f"{self.name}[{at}] = {view.format(f'{self.name}[{at}]')}"
                for at, view in enumerate(views)
                if view
            ]
            if lines and not self.is_list:
                lines = [f"{self.name} = {views[0].format(self.name)}"]
            elif lines and len(set(views)) == 1:
                lines = [f"{self.name} = [{views[0].format('each')} for each in {self.name}]"]
            for line in lines:
                ranks_by_line.setdefault(line, []).append(rank)
        lines = []
        for line, ranks in ranks_by_line.items():
            is_common = len(ranks) == len(self.places)
            lines += [line] if is_common else [f"if {among(ranks)}:", f"    {line}"]
        return lines

    def _view(self, place: Place) -> str:
        """A format for a copy of a tensor with this place's layout; empty if it needs none."""
        plan = self._plan.steps[place.rank].tensors[place.operand]
        layout, geometry = LAYOUTS[plan.layout], Storage(plan, self._dtype).geometry
        if layout.context or plan.layout in ("expanded", "sparse_coo"):
            raise NotPlainError
        flags = ".requires_grad_()" * layout.requires_grad
        if geometry.is_dense and not geometry.offset:
            return flags and "{}" + flags
        view = f"{{0}}.new_zeros({geometry.length})"
        view += f".as_strided({plan.shape}, {geometry.strides}, {geometry.offset})"
        return LAZY_VIEWS[layout.lazy_bit].format(view) + ".copy_({0})" + flags

    def _assignment(self, name: str, texts: dict[int, str]) -> list[str]:
        """`texts` are by rank. A rank that has none gets another's."""
        first = next(iter(texts.values()))
        listed = [texts.get(rank, first) for rank in range(len(self._plan.steps))]
        is_common = len(set(listed)) == 1
        line = f"{name} = {first}" if is_common else f"{name} = [{', '.join(listed)}][rank]"
        if len(line) <= WIDTH:
            return [line]
        rows = (
            [f"{first})"]
            if is_common
            else [*(f"{x}," for x in listed[:-1]), f"{listed[-1]}][rank]"]
        )
        start = f"{name} = {'(' if is_common else '['}"
        lines = [line for row in rows for line in _wrapped(row, WIDTH - len(start))]
        return [start + lines[0], *(" " * len(start) + line for line in lines[1:])]

    def _texts(self, text_of: Callable[[Place], str]) -> Callable[[int], str]:
        around = "[{}]" if self.is_list else "{}"
        return lambda rank: around.format(", ".join(map(text_of, self.places[rank])))

    def _list(self, blocks: list[Array], place: Place, exact: bool) -> str:
        counts = [segment.size for segment in self._segments(place)]
        return _finite(blocks, counts, self._shape(place), exact)

    def _initial(self, place: Place) -> list[Array]:
        return OperandLines(self._plan, *place, "", False).initial_blocks()

    def _is_filled_with_99(self, place: Place) -> bool:
        return all(block.tolist() == [99] for block in self._initial(place))

    def _result(self, place: Place) -> list[Array]:
        pool, ideal = self._plan.pool, self._plan.expected_states[place.rank][place.operand]
        blocks = self._initial(place)
        for at, segment in enumerate(self._segments(place)):
            if segment.source == REDUCED and pool.interval:
                blocks[at] = pool.interval[0][self._plan.window(segment)]
            elif segment.is_input or segment.source >= 0 or segment.source == REDUCED:
                blocks[at] = np.frombuffer(ideal.segments[at], self._dtype.numpy)  # type: ignore[arg-type]
        return blocks

    def _leeway(self, place: Place) -> list[Array]:
        """How far each element of a right result may be from the expected one."""
        return [
            self._rounding(segment) if segment.source == REDUCED else np.zeros(1)
            for segment in self._segments(place)
        ]

    def _rounding(self, segment: Segment) -> Array:
        pool, window = self._plan.pool, self._plan.window(segment)
        has_choices = len(pool.readings) > 1 or len(pool.choices) > 1
        if pool.unjudged is not None and pool.unjudged.any():
            raise NotPlainError
        if not pool.interval and not has_choices:
            return np.zeros(1)
        if not pool.interval or self._dtype.kind == "complex":
            if _all_alike(pool.readings) and _all_alike(pool.choices):
                return np.zeros(1)
            raise NotPlainError
        high, low, bound = (each[window] for each in pool.interval)
        others = [abs(each[window] - high) for each in pool.choices]
        widest = np.max([bound + abs(low), *others], axis=0)
        return np.array([float(f"{each * 1.005:.3g}") for each in widest])  # rounded up

    def _segments(self, place: Place) -> Sequence[Segment]:
        return self._plan.calls[place.rank].operands[place.operand].segments

    def _shape(self, place: Place) -> tuple[int, ...]:
        return self._plan.calls[place.rank].operands[place.operand].shape


def among(ranks: Sequence[int]) -> str:
    return f"rank == {ranks[0]}" if len(ranks) == 1 else f"rank in {tuple(ranks)}"


def _wrapped(text: str, width: int) -> list[str]:
    """Between whole lists if they fit, and otherwise between numbers."""
    lines = [""]
    for piece in re.split(r"(?<=\],) | (?=\+ )", text):
        for word in [piece] if len(piece) < width else re.split(r"(?<=,) ", piece):
            if len(lines[-1]) + len(word) >= width:
                lines.append("")
            lines[-1] += f" {word}" if lines != [""] else word
    return lines


def _is_flattened(shape: tuple[int, ...]) -> bool:
    return math.prod(shape) > SPELT_OUT


def _all_alike(arrays: Sequence[Array]) -> bool:
    return all(np.array_equal(each, arrays[0]) for each in arrays)


def _finite(blocks: list[Array], counts: list[int], shape: tuple[int, ...], exact: bool) -> str:
    """A NaN equals nothing, so it cannot be compared as a number."""
    if not sum(counts) or not all(np.isfinite(block.astype(complex)).all() for block in blocks):
        raise NotPlainError
    return list_of(blocks, counts, shape, exact)
