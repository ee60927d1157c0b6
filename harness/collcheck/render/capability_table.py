"""The capabilities as lines of text, for the terminal and for `verify`."""

import textwrap
from collections.abc import Iterator, Sequence

from collcheck.render.overview import TargetOverview

_WIDTH = 120
_MOST_TASKS = 4


def capability_lines(targets: Sequence[TargetOverview], clips: bool) -> Iterator[str]:
    if backends := [each for each in targets if not each.target.communicator]:
        yield from _table(backends, clips)
    for target in targets:
        of = f" on {target.name}" if len(targets) > 1 else ""
        collectives = target.uses.collectives
        if collectives and (backends or target is not targets[0]):
            yield ""
        for kind, names in collectives.items():
            if kind != "Not checked":  # the lines on what was not covered say why
                yield from _wrapped(f"{kind}{of}: {', '.join(_shortened(names)) or 'none'}")
        if tasks := target.uses.tasks:
            yield from ("", f"Next to implement{of}, most needed first:")
        for task in tasks[:_MOST_TASKS]:
            yield from _wrapped(f"  Backend::{task.method} blocks {', '.join(task.blocks)}")
            yield from _wrapped(f"    {task.calls}")
        if tasks[_MOST_TASKS:]:
            yield f"  and {len(tasks) - _MOST_TASKS} more in the report"


def _table(targets: Sequence[TargetOverview], clips: bool) -> Iterator[str]:
    """With one target there is room to say why."""
    rows, unchecked = [], []
    for name, row in targets[0].uses.rows.items():
        statuses: list[str] = [target.uses.rows[name].capability.status for target in targets]
        if set(statuses) == {"not_checked"}:
            unchecked.append(name)
        else:
            rows.append([f"  {name}", *statuses, row.note if len(targets) == 1 else ""])
    if not rows:
        yield "Capabilities: not_checked, as this run covered too little to say."
        return
    rows.insert(0, ["Capability", *(target.name for target in targets), ""])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for *entries, note in rows:
        line = "".join(map(str.ljust, entries, (width + 2 for width in widths)))
        room = max(_WIDTH - len(line) if clips else len(note), 20)
        yield (line + textwrap.shorten(note, room, placeholder=" ...")).rstrip()
    if unchecked:
        yield from _wrapped(f"  not_checked: {', '.join(unchecked)}")


def _shortened(names: Sequence[str]) -> list[str]:
    """The functional collectives have long names."""
    functional = [n.removeprefix("functional_") for n in names if n.startswith("functional_")]
    others = [name for name in names if not name.startswith("functional_")]
    return [*others, f"functional_{{{', '.join(functional)}}}"] if functional else others


def _wrapped(line: str) -> list[str]:
    return textwrap.wrap(line, _WIDTH, subsequent_indent="    ", break_on_hyphens=False)
