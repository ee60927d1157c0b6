"""Searching live ranks for a failing example, and then for a smaller one, at a bounded cost."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Generic, NamedTuple, TypeVar

from hypothesis import strategies as st
from hypothesis.errors import Flaky

from collcheck.testing import Cell, CellWorld, Outcome, StopCell, WorldLostError

from .properties import for_all

T = TypeVar("T")

# Shrinking may spend this budget. So all its hangs together take one deadline, at most.
_BUDGET = 300
_COST_OF_A_WORLD = 10
_COST_OF_A_HANG = 30
_SHRINKING_TIMEOUT_SCALE = _COST_OF_A_HANG / _BUDGET


class Counterexample(NamedTuple):
    outcome: Outcome
    rule: str
    message: str
    loses_world: bool = False


class _Falsified(Exception):
    pass


class _Stop(BaseException):
    """Hypothesis would take an Exception for one more failure to shrink."""


class Search(Generic[T]):
    """`fault_of` takes an example and the share of the deadline that it may use."""

    def __init__(
        self,
        world: CellWorld,
        fault_of: Callable[[T, float], Counterexample | None],
        shown: Callable[[T], str],
    ) -> None:
        self._world, self._judge, self._shown = world, fault_of, shown
        self._failures: list[tuple[T, Counterexample]] = []  # each smaller than the one before
        self._budget = _BUDGET

    def fails(self, example: T, timeout_scale: float = 1) -> bool:
        """Once an example has failed, whether this one fails in the same way."""
        if not self._failures:
            if fault := self._fault_of(example, timeout_scale):
                self._failures.append((example, fault))
            else:
                self._world.count_pass()
            return bool(fault)
        if self._budget <= 0:
            raise _Stop
        try:
            fault = self._fault_of(example, _SHRINKING_TIMEOUT_SCALE)
        except StopCell:  # the smaller example was refused; the failure still stands
            self._budget -= _COST_OF_A_WORLD
            return False
        self._budget -= _cost(fault)
        if fault is None or fault.outcome != self._failures[0][1].outcome:
            return False
        self._failures.append((example, fault))
        return True

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """If an example fails in this block, end the cell with the smallest that did."""
        with suppress(_Stop, _Falsified, Flaky):
            yield
        if not self._failures:
            return
        (_, first), (example, smallest) = self._failures[0], self._failures[-1]
        message = first.message
        if first.outcome == "hang" and smallest is not first:
            message += f"\nsmallest hang, with a tenth of the deadline:\n{smallest.message}"
        elif smallest is not first:
            # What earlier failures left behind may be all that made the small example fail.
            self._world.restart()
            with suppress(StopCell):
                again = self._fault_of(example, _SHRINKING_TIMEOUT_SCALE)
                if again and again.outcome == first.outcome:
                    first, message = again, again.message
        self._world.restart()
        self._world.fail(first.outcome, first.rule, message)

    def each(self, examples: Iterable[T], timeout_scale: float = 1) -> None:
        """None of these examples fails."""
        with self.reporting():
            any(self.fails(example, timeout_scale) for example in examples)

    def draw(self, cell: Cell, strategy: st.SearchStrategy[T]) -> None:
        """A property: no drawn example fails."""
        ended: list[Exception] = []

        def holds(example: T) -> None:
            try:
                is_known = self._failures and repr(example) == repr(self._failures[-1][0])
                has_failed = is_known or self.fails(example)
            except Exception as error:
                ended.append(error)
                raise _Stop from None
            if has_failed:
                raise _Falsified

        with self.reporting():
            for_all(self._world, cell, strategy, holds, cell.budget.examples)
        if ended:
            raise ended[0]

    def _fault_of(self, example: T, timeout_scale: float) -> Counterexample | None:
        try:
            fault = self._judge(example, timeout_scale)
        except WorldLostError as loss:
            if loss.rule == "world.start":
                raise
            fault = Counterexample(loss.outcome, loss.rule, str(loss), loses_world=True)
        return fault and fault._replace(message=f"{fault.message}\n{self._shown(example)}")


def _cost(fault: Counterexample | None) -> int:
    if fault is None or not fault.loses_world:
        return 1
    return _COST_OF_A_HANG if fault.outcome == "hang" else _COST_OF_A_WORLD
