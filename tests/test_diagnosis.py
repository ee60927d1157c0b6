"""A cause is named where it reproduces the observed bits, and nowhere else."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from collcheck.engine.catalogue import planned
from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.diagnosis import Diagnosis
from collcheck.oracle.judge import judge
from collcheck.oracle.rle import pack, unpack
from collcheck.selftest.faults import FAULTS
from collcheck.selftest.runner import open_selftest_runner, reference_settings
from collcheck.spec.cases import Case
from collcheck.spec.dtypes import DTYPES
from collcheck.spec.ops import OPS, meaning
from collcheck.spec.outcomes import CAUSE_KINDS
from collcheck.spec.records import RankResult, TensorState

# A fault of the reference backend, a cell that it fails, and the cause in full or in part.
EXPLAINED = {
    "narrower_type": ("float64_in_float32", "reductions/all_reduce/float64/SUM", "in float32"),
    "truncated": ("bfloat16_truncates", "reductions/reduce/bfloat16/SUM", "toward zero"),
    "other_op": ("bxor_is_bor", "reductions/reduce_scatter/uint8/BXOR", "BOR in place of BXOR"),
    "rank_left_out": ("last_rank_misses_first", "reductions/all_reduce/int32/PRODUCT", "of rank 0"),
    "rank_counted_twice": ("reduce_exactly_one_chunk", "sizes/powers/reduce/*", "twice"),
    "wrong_divisor": ("avg_power_of_two", "reductions/all_reduce/float16/AVG", "by 4, not by 3"),
    "wrong_root": ("float16_reduce_to_zero", "reductions/reduce/float16/MAX", "went to rank 0"),
    "slots_permuted": ("all_gather_ring_order", "movement/all_gather/int64", "in place of rank 0"),
    "strides_ignored": ("gather_input_strides", "layouts/gather/step/all/float32", "of `input`"),
    "offset_ignored": ("all_gather_ignores_offset", "movement/all_gather/int32", "of `input`"),
    "tail_untouched": ("all_reduce_tail", "sizes/edges/all_reduce/float32", "the last"),
    "untouched": ("bfloat16_reduce_lost", "reductions/reduce/bfloat16/SUM", "never written"),
    "previous_data": ("stale_staging_buffer", "state/reused/scatter", "an earlier call, scatter"),
}


@pytest.fixture(scope="module")
def first_breach():
    def first_breach(name, cells):
        settings = reference_settings("standard", 0, [f"{cells}/ranks=3"])
        plan = [(cell, check) for _, cell, check in planned(settings)]
        results = selftest_runner.results(
            [next(f for f in FAULTS if f.name == name)], settings, plan
        )
        return next(breach for result in results for breach in result.breaches)

    with open_selftest_runner() as selftest_runner:
        yield first_breach


@pytest.mark.parametrize("kind", CAUSE_KINDS)
def test_each_kind_of_cause_is_named(first_breach, kind):
    fault, cells, words = EXPLAINED[kind]
    breach = first_breach(fault, cells)
    assert breach.cause_kind == kind and words in breach.cause


@pytest.mark.parametrize(
    ("fault", "cells"),
    [
        ("rs_coalesced_avg_f32_reciprocal", "reductions/functional_reduce_scatter_single/f64/AVG"),
        ("uint8_max_signed", "reductions/all_reduce/uint8/MAX"),
        ("bfloat16_premul_zero", "reductions/reduce/bfloat16/PREMUL_SUM"),
        ("broadcast_negative_zero", "special/negative_zero/broadcast/float32"),
        ("sum_drops_nan", "special/nan/all_reduce/float16/SUM"),
    ],
)
def test_a_fault_of_another_kind_is_said_to_have_no_explanation(first_breach, fault, cells):
    breach = first_breach(fault, cells)
    assert breach.cause_kind is None and breach.cause.startswith("none")


def test_a_stray_write_is_located(first_breach):
    message = first_breach("gather_underrun", "roots/gather").message
    assert "1 element outside `output0`" in message and "1 before its start" in message
    message = first_breach("int8_word_overrun", "movement/broadcast/int8").message
    assert "past its end" in message and "is now 0" in message


def judged(case, ranks, corrupt):
    """A breach of an all_reduce in which `corrupt(result, inputs)` changes every rank's result."""
    case_plan = CasePlan(case, ranks, 0, {})
    (plan,), (expected_states,), dtype = (
        case_plan.steps[0].tensors,
        case_plan.expected_states[0],
        case_plan.dtype,
    )
    values = unpack(expected_states.segments[0], plan.sizes[0]).view(dtype.numpy)
    inputs = [unpack(step.tensors[0].blocks[0], plan.sizes[0]) for step in case_plan.steps]
    corrupt(values, np.stack(inputs).view(dtype.numpy))
    packed = pack(values.view(np.uint8), len(plan.blocks[0]), None)
    records = [
        RankResult([TensorState([packed], seen[0].guard_bytes)])
        for seen in case_plan.expected_states
    ]
    breaches = judge(case_plan, records)
    return case_plan, records, breaches[0] if breaches else None


def diagnosed(*judgements):
    first = judgements[0][2]
    diagnosis = Diagnosis(first, most_cases=9)
    for case_plan, records, breach in judgements:
        if diagnosis.is_open:
            diagnosis.consider(breach, case_plan, records, [])
    return diagnosis.breach


PAIRS = [(dtype, op) for dtype in DTYPES for op in OPS if meaning(dtype, op) == "yes"]


@given(st.sampled_from(PAIRS), st.integers(2, 5), st.integers(1, 1500), st.randoms())
def test_flipped_bits_get_no_cause_and_a_narrow_message(pair, ranks, length, random):
    def flip(values, inputs):
        for at in random.sample(range(length), min(length, random.randint(1, 3))):
            values.view(np.uint8)[(at + 1) * values.itemsize - 1] ^= 0x20

    judgement = judged(Case("all_reduce", *pair, (length,)), ranks, flip)
    assume(judgement[2])  # a flip can stay within the rounding bound
    breach = diagnosed(judgement)
    # A flipped bit can be just what a cause predicts, but it is too little evidence to name one.
    assert breach.cause_kind is None and breach.cause.startswith(("none", "unclear"))
    assert max(map(len, breach.message.splitlines())) <= 96


def test_a_later_case_tells_apart_what_a_short_one_cannot():
    def take_the_least(values, inputs):
        values[:] = inputs.min(axis=0)

    short, long = (Case("all_reduce", "int32", "MAX", (length,)) for length in (1, 200))
    assert diagnosed(judged(short, 3, take_the_least)).cause_kind is None
    breach = diagnosed(judged(short, 3, take_the_least), judged(long, 3, take_the_least))
    assert (breach.cause_kind, breach.case) == ("other_op", long)
    assert "of 200 elements" in breach.message


def test_a_later_case_can_take_a_cause_back():
    def drop_the_last(values, inputs):
        values[:] = inputs[:-1].sum(axis=0)

    def clear(values, inputs):
        values[:] = 0

    case = Case("all_reduce", "int32", "SUM", (2,))
    assert diagnosed(judged(case, 3, drop_the_last)).cause_kind == "rank_left_out"
    assert diagnosed(judged(case, 3, drop_the_last), judged(case, 3, clear)).cause_kind is None
