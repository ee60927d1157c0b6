"""The soak run: fresh, checked data through every collective and group, for as long as asked."""

import itertools
import os
import time
from collections.abc import Iterator

import psutil
from msgspec.structs import replace

from collcheck.testing import (
    COLLECTIVES,
    Case,
    CasePlan,
    Cell,
    CellWorld,
    Corruption,
    Growth,
    Records,
    Soak,
    WorldLostError,
    finishing_first,
    mismatches_of,
)

from ..helpers.calls import CORE, SMALL_SHAPES, callable_on
from ..helpers.growth import ENOUGH_CALLS, Sample, Tolerance, Usage, require_levelling_off, usage

ROUND = 500  # calls between looks at the clock; each round draws new data
MOST_CORRUPTIONS = 1000
MOST_SAVED_AT_ONCE = 100  # each makes the journal longer; later ones wait for the end
SHOWN = ("resident bytes", "descriptors", "threads")
SOAK_DTYPES = ["float32", "bfloat16", "int64", "uint8"]
SHAPES = [*SMALL_SHAPES * 12, (33001,), (70001,), (262147,)]


def pid_and_usage(rank: int) -> tuple[int, Usage]:
    return os.getpid(), usage(rank)


def kinds_of_call(ranks: int) -> Iterator[Case]:
    """Every collective on some dtypes in the world, and on one in overlapping sub-groups."""
    everyone = tuple(range(ranks))
    groups = {group for group in (everyone[1:], everyone[:-1], everyone[::2]) if len(group) > 1}
    for name in callable_on(ranks):
        op = "SUM" if COLLECTIVES[name].reduces else None
        yield from (Case(name, dtype, op) for dtype in SOAK_DTYPES)
        yield from (Case(name, op=op, group=group) for group in sorted(groups))
        if COLLECTIVES[name].gives_handle:
            yield Case(name, op=op, mode="async")


def rounds(cell: Cell, menu: list[Case]) -> Iterator[list[Case]]:
    """The core collectives carry most of real traffic, and so of this."""
    kinds = cell.shuffled_cycle([*menu, *[case for case in menu if case.collective in CORE] * 4])
    shapes, ops = (
        cell.shuffled_cycle(SHAPES),
        cell.shuffled_cycle(["SUM", "SUM", "MAX", "MIN", "PRODUCT"]),
    )
    for epoch in itertools.count(1):
        yield [
            replace(
                kind,
                op=kind.op and next(ops),
                shape=next(shapes),
                root=draw % len(kind.members(cell.ranks)),
                draw=draw,
                epoch=epoch,
            )
            for draw, kind in enumerate(itertools.islice(kinds, ROUND))
        ]


def corruptions(
    plan: CasePlan, records: Records, hosts: list[str], call: int
) -> Iterator[Corruption]:
    size = plan.dtype.size
    for rank, record in enumerate(records):
        for _, found in mismatches_of(plan, rank, record) if record and not record.raised else ():
            operand = plan.calls[rank].operands[found.operand]
            at = found.first * size % len(found.expected)
            expected, actual = (
                row[at : at + size] for row in (found.expected, found.row.tobytes())
            )
            flipped = int.from_bytes(expected, "little") ^ int.from_bytes(actual, "little")
            index = found.first + sum(segment.size for segment in operand.segments[: found.number])
            place = rank, hosts[rank], operand.name, index
            bits, origin = f"{flipped:#0{2 + 2 * size}x}", found.segment(plan).source
            source = plan.members[origin] if origin >= 0 else None
            yield Corruption(call, str(plan.case), *place, bits, found.count, source)


def run_round(world: CellWorld, cases: list[Case], soak: Soak) -> list[Case]:
    """Returns the cases that were not refused."""
    accepted = []
    for plan, result, breaches in world.judged(cases, may_refuse=True):
        if isinstance(result, WorldLostError) or any(not each or each.raised for each in result):
            continue
        accepted.append(plan.case)
        soak.calls += 1
        soak.bytes_checked += plan.total_bytes
        for corruption in corruptions(plan, result, world.hosts, soak.calls) if breaches else ():
            soak.corrupted_pieces += 1
            if len(soak.corruptions) < MOST_CORRUPTIONS:
                soak.corruptions.append(corruption)
        if breaches and 0 < soak.corrupted_pieces <= MOST_SAVED_AT_ONCE:
            world.save()
    return accepted


def run_soak(world: CellWorld, cell: Cell) -> None:
    soak = world.measured.soak = Soak()
    with finishing_first():
        menu = run_round(world, list(kinds_of_call(cell.ranks)), soak)
    if not menu:
        world.skip("unsupported", "every call was refused")
    start, duration = time.monotonic(), world.settings.soak or 0
    pid, samples = 0, list[Sample]()
    first, own_first = Sample(0, []), 0
    for number, cases in enumerate(rounds(cell, menu), start=1):
        with finishing_first():  # the ranks are ahead of the judge
            run_round(world, cases, soak)
        pids, usages = zip(*world.run_or_stop(pid_and_usage), strict=True)
        now, own_now = Sample(soak.calls, usages), psutil.Process().memory_info().rss
        soak.seconds = time.monotonic() - start
        if pids[0] != pid:  # a replaced world starts anew
            pid, samples = pids[0], []
        # Caches and pools fill during the first tenth.
        if soak.seconds < duration / 10 or not samples:
            first, own_first = now, own_now
        # Samples grow sparser, so that their number stays small.
        if len(samples) < 20 or now.repeats > 1.05 * samples[-1].repeats:
            samples.append(now)
        soak.supervisor_growth_bytes = own_now - own_first
        soak.growth = [
            Growth(rank, host, *(now.ranks[rank][name] - first.ranks[rank][name] for name in SHOWN))
            for rank, host in enumerate(world.hosts)
        ]
        if soak.seconds >= duration and number > 1:  # growth takes two samples
            judge_growth(world, samples, now)
            return


def judge_growth(world: CellWorld, samples: list[Sample], last: Sample) -> None:
    start = samples[0].repeats
    if (calls := last.repeats - start) >= ENOUGH_CALLS:
        edges = [min(samples, key=lambda s: abs(s.repeats - start - calls // n)) for n in (4, 2)]
        require_levelling_off(world, [*edges, last], "call", Tolerance())
