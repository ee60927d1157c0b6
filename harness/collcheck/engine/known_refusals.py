"""Refusals that would cost a world, and that need not be seen again to be believed.

A rank that refuses a call alone leaves its peers blocked, and an error on a device ends its work.
Either way the world must be replaced, which takes many seconds on an accelerator. So a case is
counted as refused without being tried if its target rules it out, if a fixed trial call shows that
it would be refused, or if the same kind of call has twice cost a world.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.exceptions import Meaning
from collcheck.oracle.verdict import Verdict
from collcheck.spec.cases import Case, Shape
from collcheck.spec.cells import Cell
from collcheck.spec.collectives import COLLECTIVES
from collcheck.spec.forms import FORMS
from collcheck.spec.layouts import LAYOUTS, row_major
from collcheck.spec.modes import mode_of
from collcheck.targets.declarations import RuledOut

_TIMES_SEEN = 2  # a rare error can pass for a refusal once

Roles = frozenset[tuple[bool, bool]]  # of a rank's unusual tensors: is it read, and is it written?


class Trial(NamedTuple):
    """A call that was made only to see whether it is refused."""

    plan: CasePlan
    verdict: Verdict
    is_refused: bool  # it raised no fault, unless one that ends the device, and gave no wrong data
    is_clean: bool  # it was refused, and broke no rule
    has_cost_the_world: bool


TryOut = Callable[[Case], Trial | None]  # None unless some rank raised, and none died or hung


class KnownRefusals:
    """Of one target. A trial call does not depend on the cell that first needed it."""

    def __init__(self) -> None:
        self._trials: dict[Case, Trial | None] = {}  # whatever the world's size
        self._costly: Counter[Hashable] = Counter()
        self._refusals: dict[Hashable, Verdict] = {}
        self._accepted: set[Hashable] = set()

    def note_return(self, plan: CasePlan) -> None:
        self._accepted.add(_kind(plan))

    def note_costly(self, plan: CasePlan, refusal: Verdict) -> None:
        if refusal.meaning is not Meaning.LIMIT:  # another size may be taken
            self._costly[_kind(plan)] += 1
            self._refusals[_kind(plan)] = refusal

    def seen_before(self, plan: CasePlan) -> Verdict | None:
        if not self._costly:
            return None
        kind = _kind(plan)
        is_known = self._costly[kind] >= _TIMES_SEEN and kind not in self._accepted
        return self._refusals[kind] if is_known else None

    def of_ruled_out(self, entry: RuledOut, try_out: TryOut) -> Verdict | None:
        """None if the backend takes the entry's first call after all, or fails in it."""
        trial = self._trial(entry.example, try_out)
        if trial is None or not trial.is_refused:
            return None
        message = (
            f"ruled out by the target: {entry.reason}\n{trial.plan.case}: {trial.verdict.message}"
        )
        return Verdict("unsupported", [], meaning=Meaning.UNSUPPORTED, message=message)

    def of_unbatched(self, case: Case, try_out: TryOut) -> Verdict | None:
        """A dtype or op that a call refuses on its own is refused in a batch or a block too."""
        collective = "isend" if case.collective == "batch_isend_irecv" else case.collective
        trial = self._trial(Case(collective, case.dtype, case.op), try_out)
        return trial.verdict if trial and trial.is_clean else None

    def of_layout(self, plan: CasePlan, try_out: TryOut) -> Verdict | None:
        """A call in which all ranks would refuse alike costs nothing, and so is really made."""
        roles = _roles(plan)
        if not any(roles.values()):
            return None
        case = plan.case
        is_one_sided = not all(roles.values()) or _mixes_messages(plan)
        if not is_one_sided and not _has_a_root(case):
            return None
        # Most refusals show when every tensor has the layout, and that trial is mostly free.
        for side in dict.fromkeys(["all", "all" if case.side == "one_rank" else case.side]):
            trial = self._trial(_trial_case(case, side), try_out)
            if not (trial and trial.is_clean and (is_one_sided or trial.has_cost_the_world)):
                return None
            refused = [
                (_is_root(trial.plan, rank), each)
                for rank, each in _roles(trial.plan).items()
                if each and rank in trial.verdict.refusers
            ]
            # A rank that refuses some unusual tensors also refuses those and more.
            for rank, own in roles.items():
                if any(root == _is_root(plan, rank) and each <= own for root, each in refused):
                    return trial.verdict
        return None

    def _trial(self, case: Case, try_out: TryOut) -> Trial | None:
        if case not in self._trials:
            self._trials[case] = try_out(case)
        return self._trials[case]


def is_always_tried(cell: Cell, case: Case) -> bool:
    """One cell of each run shows what becomes of the peers of a rank that refuses a layout."""
    return cell.tier.name == "full" or (
        cell.id.startswith("layouts/all_reduce/transposed/one_rank/float32/") and cell.is_main_size
    )


def is_batched(case: Case) -> bool:
    return case.collective == "batch_isend_irecv" or mode_of(case.mode).block is not None


def _kind(plan: CasePlan) -> Hashable:
    return len(plan.steps), plan.case.addressing, plan.case.kind


def _trial_case(case: Case, side: str) -> Case:
    """Uneven shares, and the calls that torch collects in a block, have code of their own."""
    layout = case.layout
    return Case(
        case.collective,
        "complex64" if layout == "conj" else "float32",
        case.op and "SUM",
        LAYOUTS[layout].shapes[1],
        form="uneven" if FORMS[case.form].is_uneven else "plain",
        mode=case.mode if mode_of(case.mode).block and not _has_a_root(case) else "sync",
        layout=layout,
        side=side,  # type: ignore[arg-type]
    )


def _roles(plan: CasePlan) -> Mapping[int, Roles]:
    """For each member that makes a call."""
    return {
        rank: frozenset(
            (
                any(s.is_input for s in operand.segments),
                any(not s.is_input for s in operand.segments),
            )
            for operand, tensor in zip(plan.calls[rank].operands, step.tensors, strict=True)
            if _shows(tensor.layout, tensor.shape) and not tensor.returned
        )
        for rank, step in enumerate(plan.steps)
        if rank in plan.members and step.invocations
    }


def _has_a_root(case: Case) -> bool:
    """A root runs other code than its peers. A message is a call of its own on any rank."""
    collective = COLLECTIVES[case.collective]
    return collective.rooted and not collective.point_to_point


def _is_root(plan: CasePlan, rank: int) -> bool:
    return _has_a_root(plan.case) and rank == plan.members[plan.case.root]


def _mixes_messages(plan: CasePlan) -> bool:
    """A rank may have started one message by the time that it refuses the next."""
    tensors = (tensor for step in plan.steps for tensor in step.tensors)
    is_p2p = COLLECTIVES[plan.case.collective].point_to_point
    return is_p2p and not all(_shows(tensor.layout, tensor.shape) for tensor in tensors)


def _shows(layout: str, shape: Shape) -> bool:
    """Whether torch would tell a tensor with this layout from a plain one."""
    strides = LAYOUTS[layout].strides
    if strides is row_major:
        return layout != "contiguous"
    pairs = zip(shape, strides(shape), row_major(shape), strict=True)
    return 0 not in shape and any(length > 1 and own != usual for length, own, usual in pairs)
