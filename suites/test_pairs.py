"""Every pair of traits: dtype, op, size class, layout, form, mode, group and root."""

from functools import partial

from collcheck.testing import COLLECTIVES, RULES, Case, Cell, CellWorld, Judged, cells

from .helpers.combinations import axes_of, cases_of, fit
from .helpers.covering import Combination, Covering, Status


def status_of(judged: Judged | None) -> Status:
    if judged is None or judged.breaches is None:
        return "fails"
    if any(each.outcome == "crash" or RULES[each.rule].stalls for each in judged.breaches):
        return "stalls"
    return "fails" if judged.breaches else "passes"


def run_rows(world: CellWorld, name: str, rows: list[Combination]) -> list[Status]:
    calls = [cases_of(name, world.size, dict(row)) for row in rows]
    # Calls that overlap run apart from other rows, whose refusals could leave them waiting.
    batches: list[list[Case]] = [[case for case, *more in calls if not more]]
    batches += [cases for cases in calls if len(cases) > 1]
    judged = {each.plan.case: each for cases in batches for each in world.judged(cases, True)}
    world.stop_if_cut_off()
    return [status_of(judged.get(cases[-1])) for cases in calls]


@cells("pairs", min_ranks=2, collective=COLLECTIVES)
def test_every_pair_of_traits(world: CellWorld, cell: Cell) -> None:
    """Every valid pair of values occurs in some call, which is right or is refused cleanly."""
    name = cell["collective"]
    covering = Covering(axes_of(world, name), partial(fit, name, cell.ranks))
    left_out = covering.try_every_pair(partial(run_rows, world, name))
    world.leave_untried(left_out, "one of their traits crashed or hung when it was tried alone")
