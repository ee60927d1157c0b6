"""What is unusual about a call. A plain call has contiguous tensors of ordinary values."""

import math

from collcheck.spec.cases import Case
from collcheck.spec.forms import FORMS

PLAIN = ""
UNKNOWN = "unknown"  # in a run that did not count its cases by their own axes

_ORDINARY_DATA = ("exact", "rounding", "many_values")
# By their harm to users, the worst first.
_PHRASES = {
    "strided": "with non-contiguous tensors",
    "offset": "with tensors at a storage offset",
    "autograd_state": "with requires_grad or in inference mode",
    "sparse": "with sparse tensors",
    "special_values": "with special values such as NaN",
    "empty": "with empty tensors",
    "scalar": "with 0-dim tensors",
    "uneven": "with uneven shares",
    "aliased": "with an input that is a view of the output",
    "other_form": "in rarer forms of the call",
    "coalesced": "in coalescing blocks",
    "other_mode": "in rarer ways of waiting",
    "other_argument": "with rarer arguments",
    "lazy_view": "with lazy conj or neg views",
    UNKNOWN: "in some calls",
}
_OF_LAYOUTS = {
    **dict.fromkeys(["conj", "neg"], "lazy_view"),
    **dict.fromkeys(["offset", "misaligned"], "offset"),
    **dict.fromkeys(["requires_grad", "no_grad", "inference_mode"], "autograd_state"),
    "sparse_coo": "sparse",
}
TRAITS = (PLAIN, *_PHRASES)


def trait_of(case: Case, suite: str) -> str:
    """The first way in which the case departs from a plain call."""
    if case.layout != "contiguous":
        return _OF_LAYOUTS.get(case.layout, "strided")
    # Outside the examples, inputs are written out because they are extreme.
    has_chosen_values = case.values is not None and suite != "examples"
    if case.data not in _ORDINARY_DATA or case.fill != "finite" or has_chosen_values:
        return "special_values"
    if not case.shape or not math.prod(case.shape):
        return "empty" if case.shape else "scalar"
    if case.mode not in ("sync", "async"):
        return "coalesced" if "coalesced" in case.mode else "other_mode"
    is_unsorted = case.group and list(case.group) != sorted(case.group)
    if is_unsorted or case.tensor_factor or case.addressing != "global":
        return "other_argument"
    if case.form in ("plain", "aliased"):
        return PLAIN if case.form == "plain" else "aliased"
    return "uneven" if case.form in FORMS and FORMS[case.form].is_uneven else "other_form"


def phrase_of(trait: str) -> str:
    """Such as "with empty tensors"; nothing for a plain call."""
    return _PHRASES.get(trait, trait)
