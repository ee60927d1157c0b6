"""Making a failure happen again, each time in a fresh world."""

from collections.abc import Callable, Sequence

from collcheck.engine.group_watch import GroupWatch
from collcheck.engine.restarts import start_afresh
from collcheck.engine.result_builder import ResultBuilder
from collcheck.engine.world import CellWorld, StopCell
from collcheck.ranks.postmortem import WorldLostError
from collcheck.ranks.supervisor import Supervisor
from collcheck.results.settings import Settings
from collcheck.spec.cases import Case
from collcheck.spec.cells import Cell
from collcheck.spec.outcomes import Breach
from collcheck.spec.rules import RULES

Action = Callable[[CellWorld], object]


class _AllBreaches(ResultBuilder):
    """Keeps every breach, where a result keeps the first of each rule."""

    found: list[Breach]

    def add(self, breaches: Sequence[Breach], case: Case | None = None) -> list[Breach]:
        added = super().add(breaches, case)
        self.found += added
        return added


def replay(
    supervisor: Supervisor,
    cell: Cell,
    settings: Settings,
    action: Action,
    found: list[Breach] | None = None,
) -> list[Breach]:
    """The breaches of an action; `found` gets them as they come. No cell's result is touched."""
    breaches = _AllBreaches(supervisor.target, cell, settings.known_defects)
    breaches.found = [] if found is None else found
    start_afresh(supervisor)
    try:
        action(CellWorld(supervisor, cell.ranks, settings, breaches))
        if not breaches.uses_up_the_world:
            GroupWatch.of(supervisor, settings, breaches).check_after_cell()
    except StopCell:
        pass
    except WorldLostError as loss:
        breaches.add([loss.breach])
    finally:
        start_afresh(supervisor)
    return breaches.found


def provoking(breach: Breach, earlier: Sequence[Case], check: Action) -> Action:
    """Makes the earlier calls and then the breach's. For a breach of no case, it runs `check`."""

    def act(world: CellWorld) -> None:
        # One stream, so that calls that were in flight together are so again.
        world.check([*earlier, *([breach.case] if breach.case else [])], may_refuse=True)
        if breach.case is None:
            check(world)
        if breach.rule == "world.teardown":
            world.shutdown()

    return act


def is_stall(breach: Breach) -> bool:
    """Whether seeing it means waiting for a deadline."""
    return breach.outcome == "hang" or RULES[breach.rule].stalls
