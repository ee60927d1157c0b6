"""What a comparison of two runs consists of."""

from typing import Literal, NamedTuple

from collcheck.results.snapshot import Snapshot

ABSENT = "absent"


class Column(NamedTuple):
    """One target of one run."""

    run: str
    snapshot: Snapshot

    @property
    def title(self) -> str:
        return f"{self.run} ({self.snapshot.target})"


class Change(NamedTuple):
    before: str
    after: str
    subjects: dict[str, int]  # products of cell ids, or other names, and how many each stands for

    @property
    def size(self) -> int:
        return sum(self.subjects.values())


class Section(NamedTuple):
    title: str
    changes: list[Change]
    is_bad: bool = False  # makes the exit status 1
    worse_run: Literal["before", "after"] | None = None
    unit: Literal["capability", "cell", "timing", "fact"] = "fact"
    note: str = ""

    @property
    def size(self) -> int:
        return sum(change.size for change in self.changes)


class Comparison(NamedTuple):
    before: Column
    after: Column
    sections: list[Section]
    notes: list[str]  # what was compared, and what was not

    @property
    def title(self) -> str:
        return f"{self.before.title} -> {self.after.title}"

    @property
    def is_bad(self) -> bool:
        return any(section.is_bad for section in self.sections)
