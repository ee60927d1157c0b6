"""Timing a step's call in a loop, with nothing of the harness inside it."""

import time
from collections.abc import Callable

from collcheck.spec.records import Step
from collcheck.worker.context import current_rank
from collcheck.worker.errors import into_backend
from collcheck.worker.steps import front_end
from collcheck.worker.tensors import Buffer


def seconds_per_call(step: Step, warmup: int, iterations: int) -> float:
    context = current_rank()
    call_class, plans = front_end(step, context)
    tensors = {p.name: Buffer(p, step.case.dtype, context.device).tensor for p in plans}
    call = call_class(step, context, tensors).bound()
    return float(into_backend(_timed, call, warmup, iterations))


def _timed(call: Callable[[], object], warmup: int, iterations: int) -> float:
    context = current_rank()
    flush, synchronize = context.adapter.flush, context.adapter.synchronize
    for _ in range(warmup):
        call()
        flush()
    context.adapter.line_up()
    flush()
    synchronize()
    start = time.perf_counter()
    for _ in range(iterations):
        call()
        flush()
    synchronize()
    return (time.perf_counter() - start) / iterations
