"""The capabilities that a later run has gained and lost."""

from collections.abc import Iterator

from collcheck.results.changes import Change, Section
from collcheck.results.snapshot import Snapshot

_OTHER_CASES = "The later run had other cases, so the earlier one may just have missed the defect."


def capability_sections(old: Snapshot, new: Snapshot) -> Iterator[Section]:
    lost, gained, moved = [], [], []
    for name, (was, now) in _checked_in_both(old, new).items():
        if was == now:
            continue
        change = Change(was, now, {name: 1})
        if was == "works":
            lost.append(change)
        elif now == "works":
            gained.append(change)
        else:
            moved.append(change)
    # More cases can show a known defect that was always there. That is no regression.
    has_other_cases = (
        old.tier != new.tier or old.draws_differ(new) or bool(new.cells_run - old.cells_run)
    )
    note = _OTHER_CASES if has_other_cases else ""
    yield Section("Capabilities lost", lost, not has_other_cases, "after", "capability", note)
    yield Section("Capabilities gained", gained, worse_run="before", unit="capability")
    yield Section("Capabilities that still do not work", moved, unit="capability")


def capability_summary(old: Snapshot, new: Snapshot) -> str:
    compared = _checked_in_both(old, new)
    if not compared:
        return "Capabilities: not compared, since none was checked in both runs."
    lost, gained, _ = (section.size or "none" for section in capability_sections(old, new))
    summary = f"Capabilities: {lost} lost and {gained} gained, of {len(compared)} checked in both."
    unchecked = [name for name in old.capabilities | new.capabilities if name not in compared]
    return f"{summary} {len(unchecked)} more could not be compared." if unchecked else summary


def _checked_in_both(old: Snapshot, new: Snapshot) -> dict[str, tuple[str, str]]:
    statuses = {name: (old.status_of(name), new.status_of(name)) for name in new.capabilities}
    return {name: pair for name, pair in statuses.items() if "not_checked" not in pair}
