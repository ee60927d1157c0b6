"""A finding's title: what goes wrong, in which calls, and when."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from collcheck.results.axes import in_order, listing
from collcheck.results.model import Result
from collcheck.results.reach import Reach
from collcheck.spec.cases import Case
from collcheck.spec.forms import FORMS
from collcheck.spec.outcomes import Breach
from collcheck.spec.traits import PLAIN, phrase_of, trait_of

_OF_OUTCOMES = {"wrong": "Wrong results", "error": "Exception", "hang": "Hang", "crash": "Crash"}
_OF_CAUSES = {
    "narrower_type": "Precision is lost",
    "truncated": "Results are truncated",
    "other_op": "The wrong op is applied",
    "rank_left_out": "A rank is left out",
    "rank_counted_twice": "A rank is counted twice",
    "wrong_divisor": "The divisor is wrong",
    "wrong_root": "The wrong root is used",
    "slots_permuted": "Parts arrive in the wrong order",
    "strides_ignored": "Strides are ignored",
    "offset_ignored": "The storage offset is ignored",
    "tail_untouched": "The end of the result is not written",
    "untouched": "The result is not written",
    "previous_data": "An earlier call's data is returned",
}
# A rule that is not here goes by its outcome.
_OF_RULES = {
    "world.identity": "A wrong rank, world size or backend name",
    "world.device": "Tensors are on the wrong device",
    "world.served": "Another module serves the calls",
    "world.start": "The ranks do not start",
    "world.teardown": "The ranks do not exit cleanly",
    "call.no_fault": "Internal error",
    "call.result": "A call or handle does not do what is documented",
    "reduction.identical": "The ranks get different results",
    "lossy.bound": "The error is larger than declared",
    "tensor.input": "An input is changed",
    "tensor.neighbours": "Memory outside a tensor is overwritten",
    "tensor.metadata": "A tensor's shape, dtype or storage is wrong",
    "tensor.in_place": "Results are not in the caller's tensors",
    "refusal.core": "A core call is refused",
    "refusal.declared": "A declared call is refused",
    "refusal.clean": "A refused call changes its tensors",
    "refusal.recovers": "A refused call breaks the group",
    "group.keeps_working": "A call returns, and breaks the group",
    "refusal.steady": "A call is refused only sometimes",
    "refusal.required": "An op without meaning is accepted",
    "handle.completes": "is_completed() stays False",
    "handle.reports_failure": "A handle hides a failure",
    "timeout.ends_call": "The timeout does not end a call",
    "timeout.not_early": "A call times out too early",
    "peer.needed": "A call succeeds without a peer",
    "lifetime.held": "Results depend on objects that the caller has dropped",
    "resources.level_off": "Leak",
    "coalescing.recovers": "Later calls no longer work",
    "barrier.waits": "A rank does not wait for the others",
    "barrier.names_absent": "The absent rank is not named",
    "ddp.construction": "Replicas start out different",
    "ddp.gradients": "Wrong gradients",
    "ddp.identical": "Replicas drift apart",
    "behaviour.declared": "A behaviour is not as declared",
}
_OF_MODES = {
    "wait_twice": "when wait() is called twice",
    "overwrite": "when wait() is called again after a write",
    "poll": "when the handle is polled",
    "future": "through get_future()",
    "timed": "when wait() has a timeout",
    "other_thread": "from another thread",
    "side_stream": "on a side stream",
    "in_flight": "with several calls in flight",
}
_OF_FORMS = {
    "stacked": "with stacked tensors",
    "chunks": "with chunks of one tensor",
    "adjacent": "with adjacent parts of one buffer",
    "any_source": "when receiving from any source",
    "own": "when a rank sends to itself",
}
_WELL_KNOWN_LAYOUTS = {"transposed", "channels_last", "expanded"}
_MOST_NAMED = 3


def headline(failures: Sequence[tuple[Result, Breach]], reaches: Sequence[Reach]) -> str:
    """Such as "Wrong results: bool SUM in all_reduce and reduce". The example comes first."""
    by_axis = {reach.axis: reach for reach in reaches}
    where = _subject(failures, by_axis.get("collective"))
    narrow = [
        listing(in_order(reach.affected))
        for reach in reaches
        if reach.axis in ("dtype", "op") and reach.unaffected and len(reach.affected) <= 2
    ]
    if narrow:
        where = f"{' '.join(narrow)} in {where}"
    conditions = _conditions([(result, each.case) for result, each in failures if each.case])
    return f"{_symptom(failures)}: {', '.join([where, *conditions])}"


def _symptom(failures: Sequence[tuple[Result, Breach]]) -> str:
    breach = failures[0][1]
    cells = {result.id for result, _ in failures}
    shown = {result.id for result, each in failures if each.cause_kind == breach.cause_kind}
    if breach.cause_kind in _OF_CAUSES and 2 * len(shown) > len(cells):
        return _OF_CAUSES[breach.cause_kind]
    return _OF_RULES.get(breach.rule) or _OF_OUTCOMES[breach.outcome]


def _subject(failures: Sequence[tuple[Result, Breach]], collectives: Reach | None) -> str:
    if collectives:
        names, noun = in_order(collectives.affected), "collectives"
    else:
        paths = [result.id.split("/")[:-1] for result, _ in failures]
        alike = takewhile(lambda words: len(set(words)) == 1, zip(*paths, strict=False))
        shared = "/".join(words[0] for words in alike)
        names, noun = [shared] if shared else sorted({r.suite for r, _ in failures}), "suites"
    return listing(names) if len(names) <= _MOST_NAMED else f"{len(names)} {noun}"


def _conditions(samples: Sequence[tuple[Result, Case]]) -> Iterator[str]:
    """What is unusual about all the failing calls."""
    cases = [case for _, case in samples]
    traits = {trait_of(case, result.suite) for result, case in samples}
    layouts, modes, forms = (
        {getattr(c, name) for c in cases} for name in ("layout", "mode", "form")
    )
    if layouts and layouts <= _WELL_KNOWN_LAYOUTS:
        yield f"with {listing(sorted(layouts))} tensors"
    elif len(forms) == 1 and forms <= _OF_FORMS.keys():
        yield _OF_FORMS[cases[0].form]
    elif forms and all(form in FORMS and FORMS[form].is_uneven for form in forms):
        yield phrase_of("uneven")
    elif len(modes) == 1 and modes <= _OF_MODES.keys():
        yield _OF_MODES[cases[0].mode]
    elif len(traits) == 1 and PLAIN not in traits:
        yield phrase_of(traits.pop())
    if cases and all(case.group for case in cases):
        yield "in sub-groups"
