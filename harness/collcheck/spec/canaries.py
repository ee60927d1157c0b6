"""Canaries: the plain calls that show whether a group still works after a refusal."""

from msgspec.structs import replace

from collcheck.spec.cases import Case
from collcheck.spec.collectives import COLLECTIVES, POINT_TO_POINT


def canary_of(collective: str) -> Case:
    op = "SUM" if COLLECTIVES[collective].reduces else None
    return Case(collective, op=op, shape=(2,), guarded=False)


def in_whole_vectors(canary: Case) -> Case:
    """For communicators, whose kernels often take only multiples of 16 bytes."""
    return replace(canary, shape=(16,))


def canaries_after(refused: Case | None, size: int, usual: str = "all_reduce") -> list[Case]:
    """The refused collective has one of its own, since a refusal may break only that one."""
    names = [usual]
    if refused and (size > 1 or refused.collective not in POINT_TO_POINT):
        names.append(refused.collective)
    return [canary_of(name) for name in dict.fromkeys(names)]
