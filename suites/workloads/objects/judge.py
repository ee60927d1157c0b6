"""Running an exchange of objects on the ranks, and finding fault with what arrived."""

import inspect
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from collcheck.testing import (
    LARGE_BYTES,
    Blob,
    Case,
    CellWorld,
    Meaning,
    Members,
    RemoteError,
    Replies,
    canonical_repr,
    mapped,
    meaning_of,
    users,
)

from ...helpers.search import Counterexample
from .exchange import HELPER, PADDED, ROOTED, Exchange, Received, expected_objects
from .ranks import take_part

# An exception from unpickling, or from making room for a size that arrived, is no refusal.
_DAMAGE = re.compile(r"DamagedError|Unpickling|pickle\.load|\.resize_\(|torch\.empty\(")
_SHOWN = 240
_TENSOR_CALLS = {
    PADDED: ["all_gather"],
    "all_gather_object": ["all_gather"],
    "gather_object": ["all_gather", "gather"],
    "broadcast_object_list": ["broadcast"],
    "scatter_object_list": ["broadcast", "scatter"],
    "send_object_list": ["send"],
}


def takes_group(rank: int, helper: str, folder: str) -> bool:
    return "group" in inspect.signature(users(helper, folder)).parameters


def helper_takes_group(world: CellWorld) -> bool:
    """Also imports the helper, which in a fresh world can take longer than many calls."""
    replies = world.try_run(takes_group, world.settings.object_gather, os.getcwd())
    for rank, raised in replies.raised.items():
        world.fail("error", "user.runs", f"on rank {rank}: {raised.summary}\n{raised.traceback}")
    world.conclude(replies)
    return bool(replies.values[0])


def run(world: CellWorld, exchange: Exchange, timeout_scale: float = 1) -> Replies:
    helper = world.settings.object_gather if exchange.collective == HELPER else None
    if helper:
        helper_takes_group(world)
    return world.try_run(take_part, exchange, helper, os.getcwd(), timeout_scale=timeout_scale)


def fault_of(
    world: CellWorld, exchange: Exchange, timeout_scale: float = 1
) -> Counterexample | None:
    """A refusal is no fault, and ends the cell."""
    replies = run(world, exchange, timeout_scale)
    for rule, message in _mismatches(exchange, replies.values, world.size):
        return Counterexample("wrong", rule, message, loses_world=not replies.is_whole)
    if replies.raised and not replies.loss:
        return _fault_in_raising(world, exchange, replies)
    world.conclude(replies)
    return None


def _is_damage(traceback: str) -> bool:
    """An outer line may both gather and unpickle, so only the innermost counts."""
    innermost = traceback.rpartition('  File "')[2]
    return "_tensor_to_object" in traceback or bool(_DAMAGE.search(innermost))


def _calls_of(world: CellWorld, exchange: Exchange, raised: RemoteError) -> list[Case]:
    """The tensor calls behind an exchange, where they are known.

    A vendor may have replaced the function, and torch may choose another device than the target's.
    """
    torchs_own = re.search(r'distributed_c10d.py", line \d+, in \w+_object', raised.traceback)
    if exchange.collective != PADDED and not (torchs_own and world.target.device_type == "cpu"):
        return []
    groups: Sequence[Members | None] = exchange.groups or (None,)
    return [
        Case(collective, dtype, group=members)
        for members in groups
        for collective in _TENSOR_CALLS[exchange.collective]
        for dtype in ("int64", "uint8")
        if collective != "send" or members is None or len(members) > 1
    ]


def _is_large(exchange: Exchange) -> bool:
    blobs = (each for payloads in exchange.rounds for each in payloads if isinstance(each, Blob))
    return any(blob.length >= LARGE_BYTES for blob in blobs)


def _fault_in_raising(world: CellWorld, exchange: Exchange, replies: Replies) -> Counterexample:
    raised, is_large = replies.raised, _is_large(exchange)
    damaged = [rank for rank, each in raised.items() if _is_damage(each.traceback)]
    lacks_memory = is_large and Meaning.NO_MEMORY in map(meaning_of, raised.values())
    if lacks_memory:
        world.conclude(replies, is_large=True)
    if not damaged and exchange.collective != HELPER:
        world.conclude(replies, needs=_calls_of(world, exchange, next(iter(raised.values()))))
    rank = (damaged or list(raised))[0]
    message = f"rank {rank} raised {raised[rank].summary}"
    if damaged:
        return Counterexample(
            "wrong", "object.intact", message, loses_world=len(raised) < world.size
        )
    world.restart()
    # A helper is not to blame for a target that refuses the plainest gather.
    fault_of(world, Exchange(PADDED, [range(world.size)], groups=exchange.groups))
    return Counterexample(
        "error", "user.runs", f"{message}\n{raised[rank].traceback}", loses_world=True
    )


def _mismatches(
    exchange: Exchange, held: dict[int, list[Received]], size: int
) -> Iterator[tuple[str, str]]:
    """The rules that were broken, and how, on the ranks that returned."""
    groups = exchange.groups or [tuple(range(size))]
    for call, (described, members) in enumerate(itertools.product(exchange.rounds, groups)):
        payloads = mapped(list(described), lambda v: v.content() if isinstance(v, Blob) else v)
        root = members[exchange.root % len(members)]
        sent = [held[member][call].sent_bytes for member in members if member in held]
        has_all_bytes = exchange.collective == PADDED and len(sent) == len(members)
        for rank, deliveries in held.items():
            delivery = deliveries[call]
            where = f"rank {rank}" + (f" in group {members}" if exchange.groups else "")
            where += f", in call {call + 1}," if len(exchange.rounds) > 1 else ""
            if has_all_bytes and rank in members and delivery.trimmed_bytes != sent:
                found, expected = ", ".join(delivery.trimmed_bytes), ", ".join(sent)
                contrast = _contrast(expected, found)
                yield "object.bytes", f"{where} has wrong bytes after trimming{contrast}"
            expected = canonical_repr(
                expected_objects(exchange.collective, payloads, members, root, rank)
            )
            if delivery.received != expected:
                contrast = _contrast(expected, delivery.received)
                yield "object.intact", f"{where} received wrong objects{contrast}"
            if delivery.own != (own := canonical_repr(payloads[rank])):
                contrast = _contrast(own, delivery.own)
                yield "object.intact", f"{where} had its input object changed{contrast}"


def _contrast(expected: str, found: str) -> str:
    """Both, from a little before their first difference."""
    pairs = enumerate(itertools.zip_longest(expected, found))
    start = max(next((index for index, (a, b) in pairs if a != b), 0) - _SHOWN // 2, 0)
    return f"\nexpected  {_cut(expected, start)}\nactual    {_cut(found, start)}"


def shown(exchange: Exchange) -> str:
    def brief(value: Any) -> str:
        if not isinstance(value, Blob):
            return canonical_repr(value)
        zeros = min(value.zeros, value.length)
        tail = f", {zeros} zero{'s' if zeros > 1 else ''} last" if zeros else ""
        return f"{value.length} byte{'s' if value.length != 1 else ''}{tail}"

    rounds = "; then ".join(_cut(" | ".join(map(brief, each))) for each in exchange.rounds)
    lines = [f"payloads  {rounds}"]
    if exchange.collective in ROOTED:
        by = "group rank" if exchange.by_group_rank else "global rank"
        lines.append(f"root      member {exchange.root}, named by its {by}")
    return "\n".join(lines)


def _cut(text: str, start: int = 0) -> str:
    return (
        ("..." if start > 0 else "")
        + text[start : start + _SHOWN]
        + ("..." if len(text) > start + _SHOWN else "")
    )
