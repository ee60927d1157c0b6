"""From tallies of damaged calls to the card or link that explains them, if one stands out."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from collcheck.results.axes import listing
from collcheck.results.model import Result
from collcheck.spec.damage import Damage, Kernel, Suspect, SuspectKind

# In bits. A defect that strikes ranks at random gets a suspect this far once in 4,000 tallies.
_ENOUGH = 12
_CLEAR_LEAD = 10  # over a rival, which is otherwise named too
_EXPLAINED_SHARE = 0.95
_MOST_SPARED = 1 / 3  # of the dtypes or ops that were tried, if reductions alone are to name a part
NO_ONE = "no card or link is singled out"


def place_of(host: str, device: str) -> str:
    return f"host {host}, device {device}"


def by_world(tallies: Iterable[Damage]) -> list[list[Damage]]:
    """In a world of another size or on other devices, a rank's number means something else."""
    worlds = defaultdict(list)
    for tally in tallies:
        worlds[tally.places].append(tally)
    return list(worlds.values())


def total_of(tallies: Sequence[Damage]) -> Damage:
    calls: Counter[tuple[SuspectKind, tuple[int, ...]]] = Counter()
    evidence: dict[tuple[SuspectKind, tuple[int, ...]], float] = defaultdict(float)
    for suspect in (suspect for tally in tallies for suspect in tally.suspects):
        calls[suspect.type, suspect.ranks] += suspect.calls
        evidence[suspect.type, suspect.ranks] += suspect.evidence
    return Damage(
        places=tallies[0].places,
        calls=sum(tally.calls for tally in tallies),
        traced=sum(tally.traced for tally in tallies),
        sent=tuple(map(sum, zip(*(tally.sent for tally in tallies), strict=True))),
        received=tuple(map(sum, zip(*(tally.received for tally in tallies), strict=True))),
        from_root=sum(tally.from_root for tally in tallies),
        to_root=sum(tally.to_root for tally in tallies),
        is_direct=all(tally.is_direct for tally in tallies),
        suspects=tuple(Suspect(*part, count, evidence[part]) for part, count in calls.items()),
        kernels=tuple(dict.fromkeys(kernel for tally in tallies for kernel in tally.kernels)),
    )


def kernels_that_passed(results: Iterable[Result], ranks: int) -> set[Kernel]:
    """The reductions that passed in worlds of this size."""
    tallies = (each for r in results if r.ranks == ranks for each in r.tallies or ())
    return {(each.dtype, each.op) for each in tallies if each.op and each.outcome == "pass"}


def _confined_to(damage: Damage, passed: Collection[Kernel]) -> str:
    """The few reductions that have all the damage, in words. Nothing if it is more widespread.

    A reduction takes its inputs in some order, so a defect of its arithmetic can keep losing the
    same rank's. What tells a bad card from that is that it does not choose a dtype or an op.
    """
    if not damage.kernels or any(op is None for _, op in damage.kernels):
        return ""
    for axis in (0, 1):
        damaged = {str(kernel[axis]) for kernel in damage.kernels}
        tried = damaged | {str(kernel[axis]) for kernel in passed}
        if 1 - len(damaged) / len(tried) >= _MOST_SPARED or (axis == 0 and len(damaged) == 1):
            return f"reductions {('of', 'with')[axis]} {listing(sorted(damaged))}"
    return ""


def singled_out(
    tallies: Sequence[Damage], passed: Collection[Kernel] = ()
) -> tuple[Damage, list[Suspect]]:
    """The suspects that cannot be told apart, all at one card or in one pair, and their tally.

    A ring or a tree spreads one link's damage over many routes. Point-to-point calls then decide.
    """
    direct = [tally for tally in tallies if tally.is_direct]
    for some in filter(None, [tallies, direct]):
        total = total_of(some)
        if (suspects := _standing_out(total)) and not _confined_to(total, passed):
            return total, suspects
    return total_of(tallies), []


def _standing_out(damage: Damage) -> list[Suspect]:
    fitting = [each for each in damage.suspects if each.calls >= _EXPLAINED_SHARE * damage.traced]
    # The more suspects of a kind there are, the further the best of them gets by chance.
    strong = [
        each
        for each in fitting
        if each.evidence >= _ENOUGH + len(each.ranks) * math.log2(len(damage.places))
    ]
    if not strong:
        return []
    most_calls = max(each.calls for each in strong)
    fitting = [each for each in fitting if each.calls >= 0.99 * most_calls]
    best = max(each.evidence for each in fitting)
    close = [each for each in fitting if each.evidence >= best - _CLEAR_LEAD]
    close = [each for each in close if not any(_is_narrower(other, each) for other in close)]
    is_one_pair = len({rank for each in close for rank in each.ranks}) <= 2
    return sorted(close, key=_order) if is_one_pair or _is_one_card(close) else []


def _is_one_card(suspects: Sequence[Suspect]) -> bool:
    """Whether they are one card, with or without some of its links."""
    cards = [each.ranks[0] for each in suspects if len(each.ranks) == 1]
    return len(cards) == 1 and all(cards[0] in each.ranks for each in suspects)


def _is_narrower(one: Suspect, other: Suspect) -> bool:
    """Whether it is the same card or link in one direction."""
    is_both_ways = other.type in ("card", "two_way_link")
    return is_both_ways and one.type != other.type and set(one.ranks) == set(other.ranks)


def source_of(tallies: Sequence[Damage], passed: Collection[Kernel] = ()) -> str:
    """One sentence on where the damage in one world came from."""
    damage, suspects = singled_out(tallies, passed)
    if not suspects and _standing_out(damage):
        where = _confined_to(damage, passed)
        return f"{NO_ONE}: only {where} are damaged, as by a defect of their arithmetic"
    if not suspects:
        return f"{NO_ONE}: {_why_no_one(damage)}"
    names = _names(suspects, damage.places)
    calls = f"{damage.traced:,} traced {'point-to-point ' if damage.is_direct else ''}calls"
    fitting = min(each.calls for each in suspects)
    return f"{names}; this fits {'all' if fitting == damage.traced else f'{fitting:,} of'} {calls}"


def _names(suspects: Sequence[Suspect], places: Sequence[str]) -> str:
    first, *others = suspects
    is_tie = len(others) == 1 and others[0].evidence >= first.evidence - 1
    if others and not is_tie and _is_one_card(suspects):  # too little is known to name a peer
        return f"{_name(first, places)}, or one of its links does"
    if [each.type for each in suspects] == ["sender", "receiver", "link"]:
        source, destination = (_rank(rank, places) for rank in suspects[-1].ranks)
        return f"data from {source} to {destination} is damaged, by either card or by the link"
    return ", or ".join(_name(each, places) for each in suspects)


def _order(suspect: Suspect) -> tuple[int, bool]:
    return len(suspect.ranks), suspect.type != "sender"


def _name(suspect: Suspect, places: Sequence[str]) -> str:
    first, last = (_rank(suspect.ranks[at], places) for at in (0, -1))
    return {
        "sender": f"{first} damages what it sends",
        "receiver": f"{first} damages what it receives",
        "card": f"{first} damages what it sends and receives",
        "link": f"the link from {first} to {last} damages data",
        "two_way_link": f"the link between {first} and {last} damages data both ways",
    }[suspect.type]


def _rank(rank: int, places: Sequence[str]) -> str:
    return f"rank {rank} ({places[rank]})"


def _why_no_one(damage: Damage) -> str:
    sources = [rank for rank, calls in enumerate(damage.sent) if calls]
    receivers = [rank for rank, calls in enumerate(damage.received) if calls]
    facts = []
    if len(sources) == 1 and 2 * damage.sent[sources[0]] >= damage.calls:
        root = "the root, " if damage.from_root == damage.calls else ""
        facts.append(f"came from {root}{_rank(sources[0], damage.places)}")
    if len(receivers) == 1:
        root = "the root, " if damage.to_root == damage.calls else ""
        facts.append(f"reached only {root}{_rank(receivers[0], damage.places)}")
    calls = f"{damage.calls:,} call{'s' if damage.calls != 1 else ''}"
    if facts:
        return f"in {calls}, the damaged data {' and '.join(facts)}, but software could do the same"
    if damage.calls in (damage.from_root, damage.to_root):
        verb = "sends" if damage.from_root == damage.calls else "receives"
        return f"the damage is always in what the root {verb}, whichever rank that is"
    if damage.traced and any(each.calls == damage.traced for each in damage.suspects):
        return f"the damage in {calls} fits several ranks"
    return f"the damage in {calls} is spread over the ranks, as a software defect's would be"
