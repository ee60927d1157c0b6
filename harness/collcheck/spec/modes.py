"""The ways of calling: where a call is issued, how it is awaited, and whether it overlaps others.

A mode is one word of `MODES`, or several joined by "+", as in "other_thread+poll".
The functions that the records name are in `worker/modes.py`, which repro scripts copy.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Mode(NamedTuple):
    description: str = ""
    wait: str | None = "wait"  # the function that awaits the handles; None for a blocking call
    issue: str | None = None  # the function that makes the call
    block: str | None = None  # the function that coalesces neighbours, and awaits them as one
    on_side_stream: bool = False
    overlaps: bool = False  # neighbours in such modes all start before any is finished
    may_fail_late: bool = False  # an exception of its wait can leave the call under way
    for_messages: bool = True  # whether point-to-point calls can be made in this way


MODES = {
    "sync": Mode("A blocking call.", wait=None),
    "async": Mode("`async_op=True`, and then `wait()`."),
    "wait_twice": Mode("`wait()` is called twice.", "wait_twice"),
    "overwrite": Mode(
        "The caller writes to its tensors between two `wait()` calls. The write must survive.",
        "overwrite_between_waits",
        for_messages=False,
    ),
    "peek": Mode("`is_completed()` is called once, and then `wait()`.", "peek_then_wait"),
    "poll": Mode("The result is read as soon as `is_completed()` returns True.", "poll"),
    "future": Mode(
        "The caller waits for `get_future()`.",
        "wait_for_future",
        may_fail_late=True,
        for_messages=False,  # torch documents that get_future() leaves out point-to-point calls
    ),
    "timed": Mode("`wait()` gets a long timeout.", "wait_with_timeout"),
    "other_thread": Mode(
        "Another thread makes the call, as in a backward pass.", issue="on_another_thread"
    ),
    "side_stream": Mode(
        "The call is made on a new stream, after other work on that stream.",
        issue="after_other_work",
        on_side_stream=True,
    ),
    "in_flight": Mode("Several calls start before the first `wait()`.", overlaps=True),
    "overtaking": Mode(
        "A blocking call is made while asynchronous calls are still pending.",
        wait=None,
        overlaps=True,
        for_messages=False,
    ),
    "coalesced": Mode(
        "Several calls are made inside torch's `_coalescing_manager`, which waits at its end.",
        wait=None,
        block="blocking_block",
        overlaps=True,
        for_messages=False,  # batch_isend_irecv is the way to coalesce messages
    ),
    "coalesced_async": Mode(
        "As `coalesced`, with `async_ops=True`. The caller waits for the manager.",
        wait=None,
        block="async_block",
        overlaps=True,
        for_messages=False,
    ),
    "coalesced_device": Mode(
        "As `coalesced_async`, with `device=`, so the backend sees the block's start and end.",
        block="device_block",
        overlaps=True,
        for_messages=False,
    ),
}


@cache
def mode_of(name: str) -> Mode:
    fields: dict[str, object] = {}
    for word in name.split("+"):
        if word not in MODES:
            raise ValueError(f"unknown mode {word!r}")
        for field, value in MODES[word]._replace(description="")._asdict().items():
            if value != Mode._field_defaults[field] and fields.setdefault(field, value) != value:
                raise ValueError(f"the words of the mode {name!r} contradict each other")
    return Mode(**fields)  # type: ignore[arg-type]


def flights(calls: Iterable[T], mode: Callable[[T], str]) -> list[list[T]]:
    """The calls in groups, each of which is issued whole before any of it is awaited."""
    groups: list[list[T]] = []
    last = Mode()
    for call in calls:
        this = mode_of(mode(call))
        if not (this.overlaps and last.overlaps and this.block == last.block):
            groups.append([])
        groups[-1].append(call)
        last = this
    return groups


def wait_order(count: int, rank: int) -> Sequence[int]:
    """Of calls in flight: even ranks wait from the last call, and odd ones from the middle."""
    if rank % 2:
        return [*range(count // 2, count), *range(count // 2)]
    return range(count)[::-1]
