"""Calls on a rack with a bad part, worked out with NumPy so that thousands are quick."""

import random
from collections import Counter

import numpy as np

from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.diagnosis.failed_call import FailedCall
from collcheck.oracle.diagnosis.routes import outline_of
from collcheck.oracle.diagnosis.tracing import Tracer
from collcheck.oracle.reference import reduced
from collcheck.spec.calls import REDUCED
from collcheck.spec.cases import Case
from collcheck.spec.collectives import COLLECTIVES
from collcheck.spec.records import RankResult, TensorState

LENGTH = 9


def one_bit(rng, raw):
    raw[rng.randrange(len(raw))] ^= 1 << rng.randrange(8)


def burst(rng, raw):
    start = rng.randrange(len(raw))
    for at in range(start, min(start + rng.randint(1, 12), len(raw))):
        raw[at] ^= rng.randrange(1, 256)


def zeros(rng, raw):
    raw[rng.randrange(len(raw)) :][:16] = 0


def tallies(
    ranks, collectives, strikes, change=one_bit, dtype="float32", op="SUM", calls=60, groups=(None,)
):
    """`strikes(case, rng)` says which routes a call damages, as a test of source and receiver."""
    rng, made = random.Random(0), Counter()
    places = [f"place {rank}" for rank in range(ranks)]
    tracers = {is_direct: Tracer(places, is_direct) for is_direct in (False, True)}
    for draw in range(calls):
        name = rng.choice(collectives)
        own_op = op if COLLECTIVES[name].reduces else None
        group = rng.choice(groups)
        root = rng.randrange(len(group or range(ranks)))
        case = Case(name, dtype, own_op, (LENGTH,), root=root, group=group, draw=draw)
        plan, is_hit, pattern = CasePlan(case, ranks, 0, {}), strikes(case, rng), rng.random()
        records = [_record(plan, rank, is_hit, change, pattern) for rank in range(ranks)]
        made[outline_of(case)] += 1
        if (call := FailedCall(plan, records, ())).results:
            tracers[COLLECTIVES[name].point_to_point].add(call)
    return [tracer.damage(made) for tracer in tracers.values() if tracer.calls]


def _record(plan, rank, is_hit, change, pattern):
    states = []
    for operand, right in zip(plan.calls[rank].operands, plan.expected_states[rank], strict=True):
        blocks = list(right.segments)
        for number, segment in enumerate(operand.segments):
            rows = plan.pool.inputs[:, plan.window(segment)].copy()
            for member in (at for at, source in enumerate(plan.members) if is_hit(source, rank)):
                change(random.Random(pattern), rows[member].view(np.uint8))
            if segment.source == REDUCED:
                with np.errstate(all="ignore"):
                    blocks[number] = reduced(rows, plan.dtype, plan.case.op, 2).tobytes()
            elif segment.source >= 0:
                blocks[number] = rows[segment.source].tobytes()
        states.append(TensorState(blocks, right.guard_bytes))
    return RankResult(states)
