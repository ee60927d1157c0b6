"""Which cells exist for a target.

A communicator has no handles, groups or programs. A lossy call has no exact answer.
"""

from typing import Any

from collcheck.engine.fitting import Fitter
from collcheck.spec import patterns
from collcheck.spec.canaries import canary_of
from collcheck.spec.cases import Case
from collcheck.spec.cells import Cell
from collcheck.spec.collectives import COLLECTIVES
from collcheck.spec.communicators import served
from collcheck.spec.needs import calls_needed_by
from collcheck.spec.ops import OPS
from collcheck.targets.target import Target

# The checks that reach a backend only through cases, barriers and messages. Any other would call
# the side group, and pass without having met the communicator. So a new one is left out until it
# is listed here.
_FOR_COMMUNICATORS = {
    *("barrier", "barrier/long", "bench", "bench/pairs", "crossings", "examples", "exploration"),
    *("forms", "leaks/calls", "leaks/sizes", "movement", "pairs", "reductions", "roots", "soak"),
    *("world/device", "world/teardown"),
}
_WHOLE_SUITES = ("behaviours", "layouts", "sizes", "special", "state")
_EXCEPT = ("behaviours/tags", "behaviours/bad_arguments")
_WITHOUT_CALLS = ("world/device", "world/teardown", "state/unused")
# The calls of the checks whose cells do not name them.
_CALLS = {"behaviours/reduce_others": "reduce", "behaviours": "all_reduce", "bench/pairs": "send"}
# What a cell says of its cases by its name, and not by a field of theirs.
_TRAITS: dict[str, dict[str, Any]] = {
    "{sizes,state,examples/*}/scalar": {"shape": ()},
    "sizes/single": {"shape": (1,)},
    "sizes/empty": {"shape": (0,)},
    "sizes/256MiB": {"shape": (32 << 20,)},
    "sizes/past_int32": {"shape": (1 << 30,)},
    "special/nan_receiver": {"fill": "nan"},
}
# These compare with an exact answer, or draw values that no quantizer can keep.
_EXACT = (
    "{behaviours,examples,special/{nan,inf,negative_zero,subnormal,extreme,every_pattern,"
    "many_values},crossings/*/{*+data,data+*},layouts/*/sparse_coo}"
)
_PROGRAMS = (
    "{training,topologies,workloads,user/ddp_wrapper,groups/{destroyed,made_by,translation},"
    "handles/pending/isend/all_reduce,peers/{new_world,reinitialization,world_after_abort}}"
)


def exists_for(target: Target, check: str, cell: Cell) -> bool:
    """`check` is the name under which the cell was declared."""
    if target.lossy and _needs_exact_calls(target, check, cell):
        return False
    return not target.communicator or _suits_a_communicator(target, check, cell)


def _collective_of(check: str, cell: Cell) -> str | None:
    return cell["collective"] or _CALLS.get(check) or _CALLS.get(cell.suite)


def _needs_exact_calls(target: Target, check: str, cell: Cell) -> bool:
    """Whether the cell's own judgement would fail a call that the target declares lossy."""
    name, dtype = _collective_of(check, cell), cell["dtype"] or "float32"
    if patterns.matches(_PROGRAMS, cell.id):
        calls = calls_needed_by(cell.id) or [canary_of(each) for each in COLLECTIVES]
    elif patterns.matches(_EXACT, cell.id) and name in COLLECTIVES:
        ops = [cell["op"]] if cell["op"] or not COLLECTIVES[name].reduces else OPS
        calls = [Case(name, dtype, op, layout=cell["layout"] or "contiguous") for op in ops]
    else:
        return False
    fitter = Fitter(target, cell, None)
    return any(fitter.lossy_entry(call) is not None for call in calls)


def _suits_a_communicator(target: Target, check: str, cell: Cell) -> bool:
    is_listed = check in _FOR_COMMUNICATORS or cell.suite in _WHOLE_SUITES
    if not is_listed or check in _EXCEPT:
        return False
    if check in _WITHOUT_CALLS:
        return True
    name = _collective_of(check, cell)
    if name is None:
        return bool(served(target.known_methods, cell.ranks))
    if name not in COLLECTIVES:
        return name in target.known_methods and cell["mode"] in (None, "sync")
    return _can_cross(cell) and _takes_the_example(target, cell, name)


def _can_cross(cell: Cell) -> bool:
    traits = set((cell["pair"] or "").split("+"))
    if "form" in traits and cell["collective"] != "send":
        return False
    return not traits & {"mode", "group", "async_group"}


def _takes_the_example(target: Target, cell: Cell, collective: str) -> bool:
    """Whether a call with the cell's own traits can be made. Other sizes may be adjusted."""
    fields = {axis: value for axis, value in cell.axes.items() if axis in Case.__struct_fields__}
    for pattern, traits in _TRAITS.items():
        fields |= traits if patterns.matches(pattern, cell.id) else {}
    fields["collective"] = collective
    example = Case(**fields)
    if collective not in served(target.known_methods, cell.ranks):
        return False
    fitted = Fitter(target, cell, None).fitted(example)
    if fitted is None or "shape" not in fields:
        return fitted is not None
    is_large = sum(example.shape) > 1
    return sum(fitted.shape) >= sum(example.shape) if is_large else fitted.shape == example.shape
