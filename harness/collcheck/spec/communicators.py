"""The interface of a communicator: its methods, and the calls that can be made through them."""

from collections.abc import Collection

from collcheck.spec.calls import Invocation
from collcheck.spec.cases import Case

# The parameters of each method, after `self`.
PARAMETERS = {
    "all_reduce": ("tensor", "op"),
    "all_gather": ("tensor",),
    "reduce_scatter": ("tensor", "op"),
    "all_to_all": ("tensor",),
    "broadcast": ("tensor", "src"),
    "reduce": ("tensor", "dst", "op"),
    "send": ("tensor", "dst"),
    "recv": ("tensor", "src"),
    "barrier": (),
}
# The method that serves each collective of the suites, whose names are torch's.
METHOD_OF = {
    "all_reduce": "all_reduce",
    "all_gather": "all_gather",
    "all_gather_single": "all_gather",
    "reduce_scatter_single": "reduce_scatter",
    "all_to_all_single": "all_to_all",
    "broadcast": "broadcast",
    "reduce": "reduce",
    "send": "send",
}
# These are given only an input, and make their own output.
MAKE_THEIR_OUTPUT = (
    "all_gather",
    "all_gather_single",
    "reduce_scatter_single",
    "all_to_all_single",
)
# The input of these has a part for each rank.
SPLIT_THEIR_INPUT = ("reduce_scatter_single", "all_to_all_single")
_FORMS_OF_SEND = ("plain", "ring", "ordered", "repeated")  # the others need tags or any source


def served(methods: Collection[str], ranks: int) -> list[str]:
    """The collectives that these methods serve in a world of this size."""
    return [
        name
        for name, method in METHOD_OF.items()
        if method in methods and (ranks > 1 or name != "send")
    ]


def owes_a_result(invocation: Invocation, rank: int) -> bool:
    if invocation.function == "reduce":
        return bool(invocation.kwargs["dst"] == rank)
    return invocation.function not in ("send", "barrier")


def obstacles(case: Case) -> dict[str, object]:
    """The fields of a case that the interface cannot express, each with the nearest that it can."""
    found: dict[str, object] = {}
    is_send, makes_output = case.collective == "send", case.collective in MAKE_THEIR_OUTPUT
    if case.mode != "sync":
        found["mode"] = "sync"
    if case.group or case.addressing != "global":
        found |= {"group": None, "addressing": "global"}
    if case.form not in (_FORMS_OF_SEND if is_send else ["plain"]):
        found["form"] = "plain"
    if case.op == "PREMUL_SUM":  # an op is only a name here, and has no factor
        found |= {"op": "SUM", "factor": 2.0, "tensor_factor": False}
    if case.layout == "sparse_coo":
        found["layout"] = "contiguous"
    if (case.side == "output" and makes_output) or (case.side == "one_entry" and not is_send):
        found["side"] = "all"
    if case.fill != "finite" and makes_output:
        found["fill"] = "finite"
    if not case.shape and makes_output:  # it has no dimension 0 to join or split
        found["shape"] = (1,)
    return found
