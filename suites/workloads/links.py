"""Checking and timing the messages from each rank to each other, in the world's own group."""

import itertools
import statistics
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from collcheck.testing import (
    DTYPES,
    Case,
    Cell,
    CellWorld,
    Worked,
    WorldLostError,
    current_rank,
    dist_fn,
    into_backend,
    mismatches_of,
)

Link = tuple[int, int]  # the source and the destination

CHECKS = 4  # of each link at each size, before the timings and again after them
ROUNDS = 3
CONFIRMATIONS = 8
SLOW = 2.0  # times the usual pair's time
LEAST_DELAY = 100e-6  # seconds; a smaller difference may come from where the threads run


class Checks:
    """The messages that were checked on each link, and those that arrived damaged."""

    def __init__(self, world: CellWorld, cell: Cell, dtype: str, lengths: Sequence[int]) -> None:
        self.checked: Counter[Link] = Counter()
        self.damaged: Counter[Link] = Counter()
        self._world, self._dtype, self._lengths = world, dtype, lengths
        self._rings = cell.shuffled_cycle([0, 1, 2])

    def run(self, draws: Iterable[int]) -> None:
        for plan, records, _ in self._world.judged(self._cases(draws)):
            if isinstance(records, WorldLostError):
                continue
            for rank, record in enumerate(records):
                is_ring = plan.case.form == "ring"
                source = (rank - 1) % len(records) if is_ring else plan.case.root
                if record and not record.raised and rank != source:
                    self.checked[source, rank] += 1
                    found = mismatches_of(plan, rank, record)
                    self.damaged[source, rank] += any(rule == "movement.exact" for rule, _ in found)

    def _cases(self, draws: Iterable[int]) -> Iterator[Case]:
        """In a plain `send`, the root sends one message to each other rank.

        A card that damages every nth message could hit the same peer each time, and pass for a
        bad link. So an irregular number of messages round the ring come in between.
        """
        for draw, length in itertools.product(draws, self._lengths):
            for root in range(self._world.size):
                yield Case("send", self._dtype, shape=(length,), root=root, draw=draw)
            for root in range(next(self._rings)):
                yield Case("send", self._dtype, None, (length,), "ring", root=root, draw=draw)


def stream_on_rank(
    rank: int, link: Link, dtype: str, length: int, warmup: int, messages: int
) -> float:
    """The receiver times the stream, so that nothing has to cross the link the other way."""
    if rank not in link:
        return 0
    import torch

    context, (source, destination) = current_rank(), link
    tensor = torch.ones(length).to(getattr(torch, dtype)).to(context.device)
    call, peer = (
        (dist_fn("send"), {"dst": destination})
        if rank == source
        else (dist_fn("recv"), {"src": source})
    )

    def stream(count: int) -> float:
        for _ in range(count):
            call(tensor, **peer)
            context.adapter.flush()
        into_backend(context.adapter.synchronize)
        return time.perf_counter()

    start = stream(max(warmup, 1))  # the first message also lines the two ranks up
    return (stream(messages) - start) / messages


def seconds_per_message(world: CellWorld, link: Link, length: int) -> float:
    """The other ranks are idle meanwhile, and wait on no device."""
    sweep = world.settings.sweep
    assert sweep
    arguments = link, sweep.dtype, length, sweep.warmup, sweep.iterations
    replies = world.try_run(
        stream_on_rank, *arguments, timeout_scale=sweep.warmup + sweep.iterations
    )
    world.conclude(replies, worked=Worked.SAME_KIND)
    return float(replies.values[link[1]])


def timed(
    world: CellWorld, links: Sequence[Link], length: int
) -> dict[Link, tuple[float, float | None]]:
    """Each link's best time, and its slowdown if it is an outlier."""
    times: dict[Link, list[float]] = {link: [] for link in links}
    for _ in range(ROUNDS):  # in turns, so that a busy moment does not hit one link alone
        for link in links:
            times[link].append(seconds_per_message(world, link, length))
    usual = {link: statistics.median(times[link]) for link in links}
    hosts = world.hosts
    # A network is slower than the links inside a host, and is not broken for that.
    by_reach: dict[bool, list[Link]] = {True: [], False: []}
    for link in sorted(links, key=usual.__getitem__):
        by_reach[hosts[link[0]] == hosts[link[1]]].append(link)
    found: dict[Link, tuple[float, float | None]] = {}
    for link in links:
        peers = [peer for peer in by_reach[hosts[link[0]] == hosts[link[1]]] if peer != link]
        slowdown = None
        if peers:
            middle = peers[(len(peers) - 1) // 2]
            slowdown = confirmed_slowdown(world, length, (link, middle), times[link], usual[middle])
        found[link] = min(times[link]), slowdown
    return found


def is_slower(seconds: float, usual: float) -> bool:
    return seconds > max(SLOW * usual, usual + LEAST_DELAY)


def confirmed_slowdown(
    world: CellWorld, length: int, links: tuple[Link, Link], times: list[float], usual: float
) -> float | None:
    """Noise only adds time, so one quick timing clears the first link. `times` gains the new ones.

    The second link is a usual one. It is timed in turns, in case the whole machine has slowed down.
    """
    link, control = links
    control_times = []
    for _ in range(CONFIRMATIONS):
        if not is_slower(min(times), usual):
            return None
        times.append(seconds_per_message(world, link, length))
        control_times.append(seconds_per_message(world, control, length))
    usual = max(usual, statistics.median(control_times))
    return round(min(times) / usual, 2) if is_slower(min(times), usual) else None


def check_and_time_links(world: CellWorld, cell: Cell) -> None:
    """A link on which a message was damaged gets no time."""
    sweep = world.settings.sweep
    assert sweep
    element_bytes = DTYPES[sweep.dtype].size
    lengths = sorted(
        {max(size // element_bytes, 1) for size in (sweep.first_bytes, sweep.last_bytes)}
    )
    links = [
        (source, destination)
        for source, destination in itertools.permutations(range(world.size), 2)
    ]
    hosts, devices = world.hosts, world.devices
    checks, times = Checks(world, cell, sweep.dtype, lengths), {}
    try:
        checks.run(range(CHECKS))
        expected = CHECKS * len(lengths)
        sound = [
            link for link in links if checks.checked[link] >= expected and not checks.damaged[link]
        ]
        if sound:
            measured = {length: timed(world, sound, length) for length in lengths}
            checks.run(range(CHECKS, 2 * CHECKS))
            times = measured
    finally:  # a hang ends the cell, and what was checked until then is still of use
        for link in links if checks.checked else ():
            pair = world.measured.add_pair(*link, hosts, devices)
            pair.checked, pair.damaged = checks.checked[link], checks.damaged[link]
            for length, by_link in times.items():
                if link in by_link and not pair.damaged:
                    pair.add_timing(length * element_bytes, *by_link[link])
