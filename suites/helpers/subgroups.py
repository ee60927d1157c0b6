"""The kinds of sub-group, for a world of any size."""

from collcheck.testing import Members

KINDS = {
    "irregular": "All ranks but the second to last.",
    "contiguous": "All ranks but the last.",
    "strided": "Every second rank, including the last.",
    "without_rank_0": "All ranks but rank 0, so group ranks and global ranks differ.",
    "single": "Only the last rank.",
}


def group_of(kind: str, ranks: int) -> Members:
    members = {
        "world": range(ranks),
        "irregular": [rank for rank in range(ranks) if rank != ranks - 2],
        "contiguous": range(max(ranks - 1, 1)),
        "strided": range((ranks - 1) % 2, ranks, 2),
        "without_rank_0": range(min(1, ranks - 1), ranks),
        "single": [ranks - 1],
    }
    return tuple(members[kind])


def distinct_groups(ranks: int) -> list[Members]:
    """One of each kind. From three ranks on, they overlap."""
    return list(dict.fromkeys(group_of(kind, ranks) for kind in KINDS))


def interleaved(ranks: int) -> list[Members]:
    """The even ranks and the odd ones, which can be at work at the same time."""
    return [tuple(range(first, ranks, 2)) for first in range(min(ranks, 2))]
