"""The judge: which rules do the ranks' results of a case break?"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from collcheck.common.text import name_ranks
from collcheck.oracle import lossy
from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.evidence import (
    Mismatch,
    show_difference,
    show_mismatches,
    show_strays,
    wrapped,
)
from collcheck.oracle.exceptions import Meaning
from collcheck.oracle.lossy_error import describe_error
from collcheck.oracle.rle import runs
from collcheck.oracle.verdict import Verdict
from collcheck.spec.calls import REDUCED, UNCHANGED, UNSPECIFIED
from collcheck.spec.collectives import COLLECTIVES
from collcheck.spec.outcomes import Breach
from collcheck.spec.records import RankResult, RunLengthRows


class UndecidedError(Exception):
    """The records do not hold enough to judge. That is never the backend's fault."""


def judge(case_plan: CasePlan, records: Sequence[RankResult | None]) -> list[Breach]:
    """Judge every rank that returned, whatever the others did. None stands for no record."""
    case = case_plan.case
    returned = {rank: each for rank, each in enumerate(records) if each and not each.raised}
    is_whole = len(returned) == len(records)
    if case_plan.pool.rule == "refusal.required" and len(case_plan.members) > 1:
        if declined := _missing_results(case_plan, returned):
            return declined
        if is_whole or any(_gets_a_reduction(case_plan, rank) for rank in returned):
            message = f"{case.op} has no meaning on {case.dtype}, and the call returned"
            where = "" if is_whole else f" on {name_ranks(returned)}"
            return [_breach(case_plan, "refusal.required", message + where)]
    elif is_whole and all(
        each == RankResult(case_plan.expected_states[rank]) for rank, each in returned.items()
    ):
        return []
    mismatches: dict[str, list[Mismatch]] = {}
    complaints: dict[str, list[tuple[int, str]]] = {}
    for rank, record in returned.items():
        for rule, mismatch in mismatches_of(case_plan, rank, record):
            mismatches.setdefault(rule, []).append(mismatch)
        for rule, complaint in _complaints(case_plan, rank, record):
            complaints.setdefault(rule, []).append((rank, complaint))
    breaches = [_wrong_values(case_plan, records, *found) for found in mismatches.items()]
    has_results = not any(record.no_result for record in returned.values())
    if not breaches and has_results and COLLECTIVES[case.collective].identical:
        breaches += _disagreement(case_plan, returned)
    for rule, said in complaints.items():
        breaches.append(_breach(case_plan, rule, f"on {name_ranks(dict(said))}: {said[0][1]}"))
    breaches += _missing_results(case_plan, returned) + _changed_inputs(case_plan, returned)
    was_refused = any(record and record.raised for record in records)
    return breaches + _strays(
        case_plan, records, "the call was refused, and " if was_refused else ""
    )


def _wrong_values(
    case_plan: CasePlan, records: Sequence[RankResult | None], rule: str, found: list[Mismatch]
) -> Breach:
    def is_unwritten(mismatch: Mismatch) -> bool:
        plan = case_plan.steps[mismatch.rank].tensors[mismatch.operand]
        return (
            plan.layout == case_plan.case.layout and mismatch.packed == plan.blocks[mismatch.number]
        )

    message, unwritten = show_mismatches(case_plan, found), all(map(is_unwritten, found))
    if rule == lossy.RULE:
        message = f"{wrapped(describe_error(case_plan, records))}\n{message}"
    return Breach("wrong", rule, message, case_plan.case, unwritten=unwritten)


def _gets_a_reduction(case_plan: CasePlan, rank: int) -> bool:
    operands = case_plan.calls[rank].operands
    return any(segment.source == REDUCED for operand in operands for segment in operand.segments)


def judge_refusal(
    case_plan: CasePlan, records: Sequence[RankResult | None], refusal: Verdict
) -> list[Breach]:
    """For a call that raised on some ranks: did these leave their tensors as they were?"""
    refusers = refusal.refusers
    damaged = [
        (rank, record.raised.summary, plan, seen)
        for rank, record in enumerate(records)
        # Once a call is under way, a later exception cannot take its effects back.
        if rank in refusers and record and record.raised and not record.under_way
        for plan, seen in zip(case_plan.steps[rank].tensors, record.tensors, strict=False)
        if seen.segments != plan.blocks
    ]
    breaches = []
    raised = {rank: record for rank, record in enumerate(records) if record and record.raised}
    unreadable = [rank for rank in refusers if raised[rank].under_way and not raised[rank].tensors]
    # A lazy device refuses only where a result is read. It must then say that it refuses.
    is_one_sided = not set(case_plan.members) <= set(raised)
    if unreadable and is_one_sided and refusal.meaning is Meaning.UNRECOGNIZED:
        error = raised[unreadable[0]].raised
        message = f"the call returned on {name_ranks(unreadable)}, whose device then raised"
        breaches.append(
            Breach("error", "refusal.clean", f"{message} {error and error.summary}", case_plan.case)
        )
    if damaged:
        _, summary, plan, seen = damaged[0]
        ranks = name_ranks(rank for rank, *_ in damaged)
        lines = [
            wrapped(f"the call raised on {ranks} and left `{plan.name}` changed: {summary}"),
            show_difference(plan, case_plan.dtype, {"before": plan.blocks, "after": seen.segments}),
        ]
        breaches.append(
            Breach("error", "refusal.clean", "\n".join(filter(None, lines)), case_plan.case)
        )
    return breaches


def mismatches_of(
    case_plan: CasePlan, rank: int, record: RankResult
) -> Iterator[tuple[str, Mismatch]]:
    """Each segment of a rank's tensors that holds a wrong value, with the rule that it breaks."""
    tensors = zip(
        case_plan.calls[rank].operands, case_plan.expected_states[rank], record.tensors, strict=True
    )
    for index, (operand, expected_states, seen) in enumerate(tensors):
        for number, packed in enumerate(seen.segments):
            expected = expected_states.segments[number]
            rule = _rule_for(case_plan, operand.segments[number].source)
            if rule and packed != expected and isinstance(expected, bytes):
                mismatch = _compare(case_plan, Mismatch(rank, index, number, packed, expected))
                if mismatch.count:
                    yield rule, mismatch


def _rule_for(case_plan: CasePlan, source: int) -> str | None:
    if source == UNSPECIFIED:
        is_promised = case_plan.declared.get("reduce_others") == "unchanged"
        return "behaviour.declared" if is_promised else None
    if source == REDUCED:
        return None if case_plan.case.data == "probe" else case_plan.pool.rule
    if source == UNCHANGED:
        return "tensor.input"
    return lossy.RULE if case_plan.case.lossy else "movement.exact"


def _compare(case_plan: CasePlan, mismatch: Mismatch) -> Mismatch:
    """Count the wrong elements of a segment, and find the first."""
    dtype, segment = case_plan.dtype, mismatch.segment(case_plan)
    for begin, end, row in runs(mismatch.packed, segment.size * dtype.size):
        actual = np.frombuffer(row, dtype.numpy)
        right = mismatch.accepts(case_plan, actual)
        if right.all():
            continue
        wrong = np.flatnonzero(~right)
        if not mismatch.count:
            mismatch.first = begin // dtype.size + int(wrong[0])
            mismatch.row, mismatch.right = actual, right
        repeats, rest = divmod((end - begin) // dtype.size, len(actual))
        mismatch.count += repeats * len(wrong) + int((wrong < rest).sum())
    if not mismatch.count and isinstance(mismatch.packed, RunLengthRows) and mismatch.packed.is_cut:
        raise UndecidedError(f"{case_plan.case} gave more legal variations than a record holds")
    return mismatch


def _complaints(case_plan: CasePlan, rank: int, record: RankResult) -> Iterator[tuple[str, str]]:
    if record.bad_return:
        yield "call.result", record.bad_return
    if record.never_completed:
        yield "handle.completes", "is_completed() stayed False, although wait() then returned"
    for plan, seen in zip(case_plan.steps[rank].tensors, record.tensors, strict=True):
        if seen.metadata_change:
            yield "tensor.metadata", f"`{plan.name}` {seen.metadata_change}"
        if seen.replaced:
            yield "tensor.in_place", f"another tensor replaced `{plan.name}` in the caller's list"


def _missing_results(case_plan: CasePlan, records: Mapping[int, RankResult]) -> list[Breach]:
    """Libraries return None for both "declined" and "done in place", so it is taken for neither."""
    said = {rank: record.no_result for rank, record in records.items() if record.no_result}
    if not said:
        return []
    message = (
        f"on {name_ranks(said)}: {next(iter(said.values()))}\n"
        "Return the tensor that holds the result, or raise NotImplementedError to refuse the call."
    )
    return [Breach("error", "call.result", message, case_plan.case)]


def _changed_inputs(case_plan: CasePlan, records: Mapping[int, RankResult]) -> list[Breach]:
    """A communicator that returns another tensor may put the result in its input, or nothing."""
    changed = [
        (rank, plan, seen.left_behind)
        for rank, record in records.items()
        for plan, seen in zip(case_plan.steps[rank].tensors, record.tensors, strict=True)
        if seen.left_behind is not None
    ]
    if not changed:
        return []
    _, plan, after = changed[0]
    lines = [
        wrapped(
            f"on {name_ranks(rank for rank, *_ in changed)}: the call returned another tensor, and"
            f" `{plan.name}` holds neither its old values nor the result"
        ),
        show_difference(plan, case_plan.dtype, {"before": plan.blocks, "after": after}),
    ]
    return [_breach(case_plan, "tensor.input", "\n".join(filter(None, lines)))]


def _strays(
    case_plan: CasePlan, records: Sequence[RankResult | None], preamble: str
) -> list[Breach]:
    corrupted = [
        (rank, plan, seen)
        for rank, record in enumerate(records)
        if record
        for plan, seen in zip(case_plan.steps[rank].tensors, record.tensors, strict=False)
        if seen.guard_bytes != plan.guard
    ]
    if not corrupted:
        return []
    first, plan, seen = corrupted[0]
    message = f"{preamble}on rank {first}, {show_strays(plan, seen, case_plan.dtype)}"
    if others := {rank for rank, _, _ in corrupted} - {first}:
        message += f"\nstray writes on {name_ranks(others)} too"
    return [_breach(case_plan, "tensor.neighbours", message)]


def _disagreement(case_plan: CasePlan, records: Mapping[int, RankResult]) -> list[Breach]:
    members = [rank for rank in case_plan.members if rank in records]
    if not members:
        return []
    first = members[0]
    differing = [
        (rank, index)
        for index, operand in enumerate(case_plan.calls[first].operands)
        if operand.segments[0].source == REDUCED
        for rank in members
        if records[rank].tensors[index].segments != records[first].tensors[index].segments
    ]
    if not differing:
        return []
    (other, index), ranks = differing[0], name_ranks(rank for rank, _ in differing)
    versions = {f"rank {rank}": records[rank].tensors[index].segments for rank in (first, other)}
    lines = [
        wrapped(f"each result is legal, but the bits on {ranks} differ from rank {first}'s"),
        show_difference(case_plan.steps[first].tensors[index], case_plan.dtype, versions),
    ]
    return [_breach(case_plan, "reduction.identical", "\n".join(filter(None, lines)))]


def _breach(case_plan: CasePlan, rule: str, message: str) -> Breach:
    return Breach("wrong", rule, message, case_plan.case)
