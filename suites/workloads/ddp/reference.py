"""Judging the replicas against one process in NumPy."""

from collections.abc import Iterator, Mapping

import numpy as np

from collcheck.testing import DTYPES, Array, CellWorld, canonical_repr, error_bound

from .plan import Batch, Plan, ReplicaTrace, StateDict, extras

Diaries = Mapping[int, ReplicaTrace]  # of the ranks that returned
Findings = Iterator[tuple[object, str, str]]  # whether it holds, the rule, and the message if not


def judge(world: CellWorld, plan: Plan, traces: Diaries) -> None:
    truncates = world.target.behaviours.get("rounding") == "truncates"
    for findings in (_construction(plan, traces), _forward(plan, traces)):
        for finding in findings:
            world.expect(*finding)
    if all(not isinstance(trace.passes[-1].outputs, str) for trace in traces.values()):
        for finding in _backward(plan, traces, truncates):
            world.expect(*finding)


def _construction(plan: Plan, traces: Diaries) -> Findings:
    for rank, trace in traces.items():
        due = {k: v for k, v in plan.states[0].items() if "." in k or trace.syncs_buffers}
        odd = _unlike(due, trace.wrapped_state)
        yield not odd, "ddp.construction", f"after wrapping, rank {rank} lacks rank 0's {odd}"


def _forward(plan: Plan, traces: Diaries) -> Findings:
    for rank, trace in traces.items():
        for seen in trace.passes:
            if isinstance(seen.outputs, str):
                message = f"on rank {rank} the wrapper returned {seen.outputs:.200}"
                yield False, "ddp.forward", f"{message}, not the module's result with its graph"
        if isinstance(outputs := trace.passes[0].outputs, str):
            continue
        state, inputs = trace.wrapped_state, plan.passes[0][rank].inputs
        due = {name: inputs @ state[f"{name}.weight"].T + state[f"{name}.bias"] for name in outputs}
        odd = _unlike(due, outputs)
        yield not odd, "ddp.forward", f"on rank {rank} the outputs of layers {odd} are wrong"
        found, plain = trace.dtypes
        yield found == plain, "ddp.forward", f"on rank {rank} the output is {found}, not {plain}"
        if plan.devices < 2:
            batch = canonical_repr(extras(trace.device))
            other = next((each for each in trace.extras if each != batch), None)
            message = (
                f"rank {rank}'s module got a wrong batch\nexpected  {batch}\nactual    {other}"
            )
            yield other is None, "ddp.forward", message


def _backward(plan: Plan, traces: Diaries, truncates: bool) -> Findings:
    own: StateDict = {}  # each rank's gradients since the last update, a row for each
    for index, batches in enumerate(plan.passes):
        for name, rows in _local_gradients(batches).items():
            own[name] = own.get(name, 0) + rows
        passes = {rank: trace.passes[index] for rank, trace in traces.items()}
        syncs, first = batches[0].syncs, min(passes, default=0)
        for name, rows in own.items():
            bound = error_bound(rows, DTYPES["float32"], "AVG", 1, truncates) if syncs else 0
            mean = rows.mean(axis=0)
            for rank, seen in passes.items():
                found = seen.gradients.get(name)
                odd = _outside(found, mean if syncs else rows[rank], bound, rows[rank])
                message = f"in pass {index + 1} on rank {rank}, the gradient of {name} {odd}"
                yield not odd, "ddp.gradients", message
        for rank, seen in passes.items():
            unused = [name for name, g in seen.gradients.items() if name not in own and g.any()]
            yield (
                not unused,
                "ddp.gradients",
                f"on rank {rank}, {unused} are unused but have gradients",
            )
            odd = _unlike(passes[first].parameters, seen.parameters)
            yield (
                not odd,
                "ddp.identical",
                f"after pass {index + 1}, ranks {first} and {rank} differ in {odd}",
            )
        if syncs:
            own = {}


def _local_gradients(batches: list[Batch]) -> StateDict:
    found: StateDict = {}
    for rank, batch in enumerate(batches):
        for layer, grad_outputs in batch.grad_outputs.items():
            for kind, values in (
                ("weight", grad_outputs.T @ batch.inputs),
                ("bias", grad_outputs.sum(axis=0)),
            ):
                rows = found.setdefault(f"{layer}.{kind}", np.zeros((len(batches), values.size)))
                rows[rank] = values.ravel()
    return found


def _outside(found: Array | None, expected: Array, bound: Array | float, own: Array) -> str:
    if found is None:
        return "is missing"
    found = found.ravel()
    wrong = np.flatnonzero(~(np.abs(found - expected) <= bound))
    if not len(wrong):
        return ""
    first = wrong[0]
    cause = "; it is this rank's own, never synchronized" if np.array_equal(found, own) else ""
    return (
        f"is wrong in {len(wrong)} of {len(found)} elements:"
        f" [{first}] is {found[first]:.9g}, not {expected[first]:.9g}{cause}"
    )


def _unlike(expected: StateDict, found: StateDict) -> str:
    return ", ".join(k for k, values in expected.items() if not np.array_equal(found[k], values))
