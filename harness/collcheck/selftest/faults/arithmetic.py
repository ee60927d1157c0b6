"""Kinds 4 to 6 and 13: what an op means, special values, precision, and ranks that disagree."""

import numpy as np

from collcheck.selftest import effects, steps
from collcheck.selftest.call import Call, Tensor
from collcheck.selftest.changes import INEXPLICABLE, Fault, When
from collcheck.spec.dtypes import DTYPES, Array

_OWN_FIRST = effects.with_parts(lambda call, parts: parts[call.rank :] + parts[: call.rank])


def _times_float32_reciprocal(call: Call, parts: list[Array]) -> Array:
    return steps.scaled(np.sum(parts, axis=0), float(np.float32(1 / call.size)))


def _max_keeping_own_zero(call: Call, parts: list[Array]) -> Array:
    result, own = steps.combine(call, parts), parts[call.rank]
    return np.where(own == result, own, result)


def _premul_skipping_own(call: Call, parts: list[Array]) -> Array:
    scaled = [steps.scaled(part, call.factor) for part in parts]
    scaled[call.rank] = parts[call.rank]
    total: Array = effects.as_op("SUM")["combine"](call, scaled)
    return total


def _pairs_joined_by_or(call: Call, parts: list[Array]) -> Array:
    result: Array = steps.combine(call, parts[:2]) | steps.combine(call, parts[2:])
    return result


def _tail_in_float32(call: Call, parts: list[Array]) -> Array:
    result = steps.combine(call, parts).copy()
    edge = len(result) - len(result) % 8
    result[edge:] = steps.combine(call, [part[edge:].astype(np.float32) for part in parts])
    return result


def _dividing_real_part(call: Call, parts: list[Array]) -> Array:
    total: Array = effects.as_op("SUM")["combine"](call, parts).copy()
    components = total.view(np.float64)
    components[::2] /= call.size
    return total


def _upper_pair_in_bfloat16(call: Call, parts: list[Array]) -> Array:
    upper = steps.combine(call, parts[2:]).astype(DTYPES["bfloat16"].numpy)
    return steps.combine(call, [*parts[:2], upper.astype(np.float32)])


def _max_with_signed_low_word(left: Array, right: Array) -> Array:
    return np.where((left ^ (1 << 31)) > (right ^ (1 << 31)), left, right)


def _scaling_the_sum(call: Call, parts: list[Array]) -> Array:
    return steps.scaled(effects.as_op("SUM")["combine"](call, parts), call.factor)


def _remainder_from_own(call: Call, parts: list[Array]) -> Array:
    result = steps.combine(call, parts).copy()
    edge = len(result) - len(result) % call.size
    result[edge:] = _OWN_FIRST["combine"](call, [part[edge:] for part in parts])
    return result


def _tail_by_logical_or(call: Call, parts: list[Array]) -> Array:
    result = steps.combine(call, parts).copy()
    edge = len(result) - len(result) % 16
    result[edge:] = np.any([part[edge:] for part in parts], axis=0)
    return result


def _nan_after_infinity(call: Call, parts: list[Array]) -> Array:
    """Kahan's correction is inf - inf after an infinity, and spoils the next step."""
    result = steps.combine(call, parts)
    return np.where(np.isinf(steps.combine(call, parts[:-1])), np.nan, result)


def _packed_as_float32(call: Call, tensor: Tensor) -> Array:
    values = steps.read(call, tensor)
    if tensor.is_sparse or tensor.is_contiguous():
        return values
    with np.errstate(all="ignore"):
        return values.astype(np.float32).astype(values.dtype)


def _is_off_vector_boundary(call: Call) -> bool:
    return not call.inputs[0].is_sparse and bool(call.inputs[0].data_ptr() % 16)


def _add_bytes_as_words(left: Array, right: Array) -> Array:
    total: Array = left + right
    edge = len(total) - len(total) % 4
    total[:edge] = (left[:edge].view(np.uint32) + right[:edge].view(np.uint32)).view(left.dtype)
    return total


def _keeping_old_under_zero_pages(old: Array, new: Array) -> Array:
    page, merged = 4096 // new.itemsize, new.copy()
    edge = len(new) - len(new) % page
    pages = merged[:edge].reshape(-1, page)
    is_zero = ~pages.view(np.uint8).any(axis=1)
    pages[is_zero] = old[:edge].reshape(-1, page)[is_zero]
    return merged


def _product_of_low_words(left: Array, right: Array) -> Array:
    """The vector instruction that gives 64-bit products takes 32-bit operands."""
    product: Array = left * right
    edge = len(product) - len(product) % 4
    product[:edge] = left[:edge].astype(np.int32).astype(np.int64) * right[:edge].astype(np.int32)
    return product


def _flushed(values: Array) -> Array:
    return np.where(np.abs(values) < 2.0**-126, values * 0, values)


def _remote_shares_in_bfloat16(call: Call, parts: list[Array]) -> list[Array]:
    narrowed = [part.astype(DTYPES["bfloat16"].numpy).astype(part.dtype) for part in parts]
    return [*narrowed[: call.rank], parts[call.rank], *narrowed[call.rank + 1 :]]


def _own_product_unrounded(call: Call, parts: list[Array]) -> Array:
    """Peers send rounded products, and the rank's own goes into a fused multiply-add."""
    terms = [steps.scaled(part, call.factor).astype(np.float32) for part in parts]
    factor = float(np.array(call.factor).astype(call.dtype.numpy))
    terms[call.rank] = steps.scaled(parts[call.rank].astype(np.float32), factor)
    total: Array = np.sum(terms, axis=0).astype(call.dtype.numpy)
    return total


FAULTS = [
    Fault("reduce_min_is_max", "reduce swaps MIN for MAX on int64",
          When("reduce", "int64", "MIN"), effects.as_op("MAX"), 4, "other_op"),
    Fault("bxor_is_bor", "reduce_scatter takes BXOR for BOR",
          When("reduce_scatter", op="BXOR"), effects.as_op("BOR"), 4, "other_op"),
    Fault("coalesced_always_sums", "all_reduce_coalesced forgets its op after the first tensor",
          When("all_reduce_coalesced", op="MAX", test=lambda c: c.position),
          effects.as_op("SUM"), 4, "other_op"),
    Fault("avg_power_of_two", "AVG divides by the next power of two",
          When("all_reduce", op="AVG"),
          effects.dividing_by(lambda c: 1 << (c.size - 1).bit_length()), 4, "wrong_divisor"),
    Fault("uint8_max_signed", "MAX compares uint8 as signed",
          When("all_reduce", "uint8", "MAX"), effects.viewed_as("int8"), 4, INEXPLICABLE),
    Fault("max_starts_at_zero", "float16 MAX starts from 0",
          When("reduce_scatter_single", "float16", "MAX"),
          effects.with_parts(lambda c, parts: [np.zeros_like(parts[0]), *parts]), 4, INEXPLICABLE),
    Fault("bool_sum_adds_bytes", "bool SUM adds the bytes",
          When("all_reduce", "bool", "SUM"), effects.viewed_as("uint8"), 4, INEXPLICABLE),
    Fault("bfloat16_premul_zero", "bfloat16 PREMUL_SUM reads its factor as 0",
          When(dtype="bfloat16", op="PREMUL_SUM"), effects.with_call(factor=lambda c: 0.0), 4,
          INEXPLICABLE),
    Fault("premul_drops_sign", "PREMUL_SUM takes its factor's magnitude",
          When("reduce", op="PREMUL_SUM"), effects.with_call(factor=lambda c: abs(c.factor)), 4,
          INEXPLICABLE),
    Fault("large_product_sums", "The path for 512 KiB and more takes PRODUCT for SUM",
          When("all_reduce", op="PRODUCT", test=lambda c: c.bytes >= 1 << 19),
          effects.as_op("SUM"), 4, "other_op"),
    Fault("async_avg_undivided", "An asynchronous AVG in reduce_scatter is never divided",
          When("reduce_scatter", op="AVG", test=lambda c: c.is_async), effects.as_op("SUM"), 4,
          "other_op wrong_divisor"),
    Fault("subgroup_min_is_max", "In a sub-group, reduce takes MIN for MAX",
          When("reduce", op="MIN", test=lambda c: c.place.is_subgroup), effects.as_op("MAX"), 4,
          "other_op"),
    Fault("complex_product_by_parts", "reduce multiplies real and imaginary parts separately",
          When("reduce", "complex64", "PRODUCT"), effects.viewed_as("float32"), 4, INEXPLICABLE),
    Fault("bfloat16_max_by_bits", "bfloat16 MAX compares the bits as integers",
          When("reduce_scatter", "bfloat16", "MAX"), effects.viewed_as("int16"), 4, INEXPLICABLE),
    Fault("band_low_word", "int64 BAND keeps the first rank's high 32 bits",
          When("reduce_scatter_single", "int64", "BAND"),
          effects.folding(lambda a, b: a & (b | ~0xFFFFFFFF)), 4, INEXPLICABLE),
    Fault("functional_min_is_max", "The coalesced single-tensor reduce_scatter takes MIN for MAX",
          When("reduce_scatter_single_coalesced", op="MIN"), effects.as_op("MAX"), 4, "other_op"),
    Fault("bool_bxor_is_or", "reduce takes BXOR on bool for OR",
          When("reduce", "bool", "BXOR"), effects.as_op("BOR"), 4, "other_op"),
    Fault("async_int8_min_unsigned", "An asynchronous int8 MIN compares as unsigned",
          When("all_reduce", "int8", "MIN", lambda c: c.is_async), effects.viewed_as("uint8"), 4,
          INEXPLICABLE),
    Fault("coalesced_avg_divides_first", "A coalesced reduce_scatter divides only its first AVG",
          When("reduce_scatter_single_coalesced", op="AVG", test=lambda c: c.position),
          effects.as_op("SUM"), 4, "other_op wrong_divisor"),
    Fault("premul_skips_root", "PREMUL_SUM in reduce does not scale a root other than rank 0",
          When("reduce", op="PREMUL_SUM", test=lambda c: c.root),
          {"combine": _premul_skipping_own}, 4, INEXPLICABLE),
    Fault("four_ranks_bxor_joins_by_or", "On 4 ranks, uint8 BXOR joins its two pairs with BOR",
          When("all_reduce", "uint8", "BXOR", lambda c: c.size == 4),
          {"combine": _pairs_joined_by_or}, 4, INEXPLICABLE),
    Fault("complex_avg_divides_real", "complex128 AVG in reduce divides the real parts alone",
          When("reduce", "complex128", "AVG"), {"combine": _dividing_real_part}, 4,
          "none wrong_divisor"),
    Fault("large_premul_scales_twice", "From 256 KiB, reduce_scatter applies a factor twice",
          When("reduce_scatter", op="PREMUL_SUM", test=lambda c: c.bytes >= 1 << 18),
          effects.with_call(factor=lambda c: c.factor**2), 4, INEXPLICABLE),
    Fault("max_low_word_signed", "int64 MAX compares low words as signed where high words tie",
          When("all_reduce", "int64", "MAX"), effects.folding(_max_with_signed_low_word), 4,
          INEXPLICABLE),
    Fault("uint8_avg_divides_signed", "uint8 AVG in reduce_scatter divides its sum as signed",
          When("reduce_scatter", "uint8", "AVG"), effects.viewed_as("int8"), 4, INEXPLICABLE),
    Fault("bor_tail_is_logical", "int32 BOR in reduce is a logical OR after whole vectors of 16",
          When("reduce", "int32", "BOR", lambda c: c.size > 1 and c.count > 16),
          {"combine": _tail_by_logical_or}, 4, INEXPLICABLE),
    Fault("int8_carry_crosses_lanes", "int8 SUM in reduce adds by words, and carries cross bytes",
          When("reduce", "int8", "SUM", lambda c: c.count >= 64),
          effects.folding(_add_bytes_as_words), 4, INEXPLICABLE),
    Fault("min_by_difference", "int32 MIN in reduce_scatter_single goes by a wrapped difference",
          When("reduce_scatter_single", "int32", "MIN"),
          effects.folding(lambda a, b: np.where(a - b < 0, a, b)), 4, INEXPLICABLE),

    Fault("broadcast_negative_zero", "broadcast turns -0.0 into 0.0",
          When("broadcast", "float32"), effects.with_result(lambda r: np.where(r == 0, 0, r)), 5,
          INEXPLICABLE),
    Fault("broadcast_keeps_nan", "broadcast multiplies the receiver's old values by 0",
          When("broadcast", "float32 float16"),
          effects.blending(lambda old, new: np.where(np.isfinite(old), new, old * 0)), 5,
          "none untouched"),
    Fault("sum_drops_nan", "float16 SUM takes NaN for 0",
          When("all_reduce", "float16", "SUM"),
          effects.with_each_part(lambda part: np.where(np.isnan(part), 0, part)), 5, INEXPLICABLE),
    Fault("min_clamps_infinity", "MIN starts from the largest finite value",
          When("reduce", "float32", "MIN"),
          effects.with_result(lambda r: np.minimum(r, np.finfo(np.float32).max)), 5, INEXPLICABLE),
    Fault("all_gather_flushes", "all_gather flushes float32 subnormals",
          When("all_gather", "float32"),
          effects.with_result(lambda r: np.where(np.abs(r) < 2.0**-126, r * 0, r)), 5,
          INEXPLICABLE),
    Fault("send_quiets_nan", "A message loses the sign and payload of a NaN",
          When("recv", "float64"), effects.with_result(lambda r: np.where(r != r, np.nan, r)), 5,
          INEXPLICABLE),
    Fault("max_starts_above_least", "int32 MAX starts from -INT_MAX, one above the least value",
          When("all_reduce", "int32", "MAX"),
          effects.with_result(lambda r: np.maximum(r, 1 - 2**31)), 5, INEXPLICABLE),
    Fault("max_loses_ties", "MAX gives 0 where two ranks hold the same value",
          When("all_reduce", "float32", "MAX"),
          effects.folding(lambda a, b: np.where(a == b, 0, np.maximum(a, b))), 5, INEXPLICABLE),
    Fault("zero_input_skipped", "A rank whose input is all zeros is left out of a PRODUCT",
          When("all_reduce", op="PRODUCT"),
          effects.with_parts(lambda c, parts: [p for p in parts if p.any()] or parts), 5,
          "rank_left_out"),
    Fault("float16_overflow_clamped", "float16 SUM clamps an overflow to the largest value",
          When("reduce_scatter_single", "float16", "SUM"),
          effects.with_result(lambda r: np.clip(r, -65504, 65504)), 5, INEXPLICABLE),
    Fault("opposite_infinities_cancel", "inf + -inf gives 0 in bfloat16",
          When("reduce", "bfloat16", "SUM"),
          effects.folding(lambda a, b: np.where(a == -b, 0, a + b)), 5, INEXPLICABLE),
    Fault("zero_times_anything", "PRODUCT gives 0 as soon as it meets one",
          When("all_reduce", "float64", "PRODUCT"),
          effects.folding(lambda a, b: np.where((a == 0) | (b == 0), 0, a * b)), 5, INEXPLICABLE),
    Fault("scatter_least_integer", "scatter takes the least int64 for a marker, and sends 0",
          When("scatter", "int64"), effects.with_result(lambda r: r * (r != -(2**63))), 5,
          INEXPLICABLE),
    Fault("avg_infinity_is_nan", "float32 AVG in reduce_scatter_single gives NaN for an infinity",
          When("reduce_scatter_single", "float32", "AVG"),
          effects.with_result(lambda r: np.where(np.isinf(r), np.nan, r)), 5, INEXPLICABLE),
    Fault("large_gather_drops_zero_sign", "From 64 KiB, all_gather_single turns -0.0 into 0.0",
          When("all_gather_single", "float32", test=lambda c: c.bytes >= 1 << 16),
          effects.with_result(lambda r: np.where(r == 0, 0, r)), 5, INEXPLICABLE),
    Fault("exchange_clamps_infinity", "all_to_all_single clamps float16 infinities to 65504",
          When("all_to_all_single", "float16"),
          effects.with_result(lambda r: np.where(np.isinf(r), np.sign(r) * 65504, r)), 5,
          INEXPLICABLE),
    Fault("min_restarts_after_nan", "float64 MIN in reduce_scatter forgets the ranks before a NaN",
          When("reduce_scatter", "float64", "MIN"),
          effects.folding(lambda a, b: np.where(a < b, a, b)), 5, "none rank_left_out"),
    Fault("product_drops_zero_sign", "float32 PRODUCT in reduce_scatter gives 0.0 for -0.0",
          When("reduce_scatter", "float32", "PRODUCT"),
          effects.with_result(lambda r: np.where(r == 0, 0, r)), 5, INEXPLICABLE),
    Fault("minus_one_marks_no_data", "Up to 4 KiB, all_to_all takes an int32 of -1 for no data",
          When("all_to_all", "int32", test=lambda c: c.bytes <= 4096),
          effects.blending(lambda old, new: np.where(new == -1, old, new)), 5, "none untouched"),
    Fault("complex_infinity_spreads", "complex64 SUM in reduce puts NaN beside an infinite part",
          When("reduce", "complex64", "SUM"), effects.folding(lambda a, b: a + b * (1 + 0j)), 5,
          INEXPLICABLE),
    Fault("compensation_spoils_infinity", "A coalesced float32 SUM turns an early inf into NaN",
          When("all_reduce_coalesced", "float32", "SUM", lambda c: c.size > 2),
          {"combine": _nan_after_infinity}, 5, INEXPLICABLE),
    Fault("zero_pages_not_sent", "broadcast skips each 4 KiB of zeros, and the old values stay",
          When("broadcast", test=lambda c: c.bytes >= 4096),
          effects.blending(_keeping_old_under_zero_pages), 5, "none untouched tail_untouched"),
    Fault("max_starts_at_lowest", "float32 MAX in reduce_scatter is finite where all hold -inf",
          When("reduce_scatter", "float32", "MAX"),
          effects.with_result(lambda r: np.maximum(r, np.finfo(np.float32).min)), 5, INEXPLICABLE),

    Fault("float64_in_float32", "float64 all_reduce is computed in float32",
          When("all_reduce", "float64"), effects.computed_in("float32"), 6, "narrower_type"),
    Fault("int64_in_float64", "int64 SUM in reduce is computed in float64",
          When("reduce", "int64", "SUM"), effects.computed_in("float64"), 6, "narrower_type"),
    Fault("int64_gather_in_int32", "all_gather_single carries int64 as int32",
          When("all_gather_single", "int64"), effects.computed_in("int32"), 6, "narrower_type"),
    Fault("large_sums_compressed", "float32 sums of 1 MiB or more travel as bfloat16",
          When("all_reduce", "float32", "SUM", lambda c: c.bytes >= 1 << 20),
          effects.computed_in("bfloat16"), 6, "narrower_type"),
    Fault("bfloat16_truncates", "bfloat16 sums are truncated",
          When(dtype="bfloat16", op="SUM"), effects.truncating(), 6, "truncated"),
    Fault("int32_max_in_float32", "int32 MAX is computed in float32",
          When("reduce_scatter", "int32", "MAX"), effects.computed_in("float32"), 6,
          "narrower_type"),
    Fault("factor_in_float32", "float64 PREMUL_SUM keeps its factor as float32",
          When("all_reduce", "float64", "PREMUL_SUM"),
          effects.with_call(factor=lambda c: float(np.float32(c.factor))), 6,
          "none narrower_type"),
    Fault("reciprocal_in_float32", "float64 AVG multiplies by 1/n as float32",
          When("reduce", "float64", "AVG"), {"combine": _times_float32_reciprocal}, 6,
          "none narrower_type"),
    Fault("float32_product_truncates", "float32 PRODUCT is truncated",
          When("reduce", "float32", "PRODUCT"), effects.truncating(), 6, "truncated"),
    Fault("sum_in_tf32", "float32 inputs of reduce_scatter lose their low 13 bits",
          When("reduce_scatter", "float32", "SUM"),
          effects.with_each_part(lambda p: (effects.bits(p) >> 13 << 13).view(np.float32)), 6,
          "none narrower_type truncated"),
    Fault("subgroup_half_in_bfloat16", "In a sub-group, float16 is broadcast as bfloat16",
          When("broadcast", "float16", test=lambda c: c.place.is_subgroup),
          effects.computed_in("bfloat16"), 6, "narrower_type"),
    Fault("async_float64_narrowed", "An asynchronous float64 reduce is computed in float32",
          When("reduce", "float64", test=lambda c: c.is_async), effects.computed_in("float32"), 6,
          "narrower_type"),
    Fault("subgroup_max_in_float64", "In a sub-group, int64 MAX is computed in float64",
          When("all_reduce", "int64", "MAX", lambda c: c.place.is_subgroup),
          effects.computed_in("float64"), 6, "narrower_type"),
    Fault("midsize_int32_in_float32", "reduce_scatter_single adds 16 to 48 KiB of int32 as float32",
          When("reduce_scatter_single", "int32", "SUM", lambda c: 16 << 10 < c.bytes <= 48 << 10),
          effects.computed_in("float32"), 6, "narrower_type"),
    Fault("float64_tail_in_float32", "A coalesced float64 SUM adds in float32 after vectors of 8",
          When("all_reduce_coalesced", "float64", "SUM", lambda c: c.count > 8 and c.count % 8),
          {"combine": _tail_in_float32}, 6, "none narrower_type"),
    Fault("far_pair_sent_as_bfloat16", "On 4 ranks, reduce to 0 gets ranks 2 and 3 as bfloat16",
          When("reduce", "float32", "SUM", lambda c: c.size == 4 and c.root == 0),
          {"combine": _upper_pair_in_bfloat16}, 6, "none narrower_type"),
    Fault("uneven_padded_in_float32", "An uneven all_gather pads int64 in a float32 buffer",
          When("all_gather", "int64", test=lambda c: len({t.numel() for t in c.outputs}) > 1),
          effects.computed_in("float32"), 6, "narrower_type"),
    Fault("bfloat16_min_in_float16", "bfloat16 MIN in reduce_scatter_single has float16's range",
          When("reduce_scatter_single", "bfloat16", "MIN"), effects.computed_in("float16"), 6,
          "narrower_type"),
    Fault("packed_in_default_dtype", "gather packs a strided float64 input in a float32 buffer",
          When("gather", "float64"), {"read": _packed_as_float32}, 6, "narrower_type"),
    Fault("product_of_low_words", "int64 PRODUCT in reduce_scatter multiplies 32-bit operands",
          When("reduce_scatter", "int64", "PRODUCT"), effects.folding(_product_of_low_words), 6,
          "none narrower_type"),
    Fault("large_exchange_compressed", "From 1 MiB, all_to_all_single sends float32 as bfloat16",
          When("all_to_all_single", "float32", test=lambda c: c.bytes >= 1 << 20),
          effects.with_parts(_remote_shares_in_bfloat16), 6, "none narrower_type"),

    Fault("own_data_first", "Each rank starts a float32 sum from its own data",
          When("all_reduce", "float32", "SUM"), _OWN_FIRST, 13),
    Fault("one_rank_widens", "Rank 0 alone keeps float16 sums in float32",
          When("all_reduce", "float16", "SUM", lambda c: c.rank == 0),
          effects.computed_in("float32"), 13),
    Fault("last_rank_misses_first", "The last rank's int32 PRODUCT leaves out rank 0",
          When("all_reduce", "int32", "PRODUCT", lambda c: c.is_last_rank and c.size > 1),
          effects.with_parts(lambda c, parts: parts[1:]), 13, "rank_left_out"),
    Fault("large_sums_disagree", "From 256 KiB, each rank starts a sum from its own data",
          When("all_reduce", op="SUM", test=lambda c: c.bytes >= 1 << 18), _OWN_FIRST, 13),
    Fault("coalesced_products_disagree", "Each rank starts a coalesced PRODUCT from its own data",
          When("all_reduce_coalesced", op="PRODUCT"), _OWN_FIRST, 13),
    Fault("max_zero_signs_disagree", "MAX of 0.0 and -0.0 keeps each rank's own sign",
          When("all_reduce", "float32", "MAX"), {"combine": _max_keeping_own_zero}, 13),
    Fault("async_sums_disagree", "Each rank starts an asynchronous sum from its own data",
          When("all_reduce", op="SUM", test=lambda c: c.is_async), _OWN_FIRST, 13),
    Fault("bfloat16_avg_disagrees", "Each rank starts a bfloat16 AVG from its own data",
          When("all_reduce", "bfloat16", "AVG"), _OWN_FIRST, 13),
    Fault("subgroup_sums_disagree", "In a sub-group, each rank starts a sum from its own data",
          When("all_reduce", "float32", "SUM", lambda c: c.place.is_subgroup), _OWN_FIRST, 13),
    Fault("one_rank_scales_avg", "Of 3 ranks, rank 1 alone multiplies a float32 AVG by 1/3",
          When("all_reduce", "float32", "AVG", lambda c: c.size == 3 and c.rank == 1),
          {"combine": _times_float32_reciprocal}, 13),
    Fault("upper_pair_sums_backwards", "Ranks 2 and 3 of 4 add float64 in reverse from 8 KiB",
          When("all_reduce", "float64", "SUM",
               lambda c: c.size == 4 and c.rank >= 2 and c.bytes >= 1 << 13),
          effects.with_parts(lambda c, parts: parts[::-1]), 13),
    Fault("odd_ranks_ignore_nan", "Odd ranks pass over a NaN in float16 MIN, and even ones keep it",
          When("all_reduce", "float16", "MIN", lambda c: c.rank % 2), effects.folding(np.fmin), 13),
    Fault("first_rank_scales_after_sum", "Rank 0 alone scales a float32 PREMUL_SUM after adding",
          When("all_reduce", "float32", "PREMUL_SUM", lambda c: c.rank == 0),
          {"combine": _scaling_the_sum}, 13),
    Fault("ring_remainder_disagrees", "Over 4 KiB, each rank adds a float32 ring's leftover itself",
          When("all_reduce", "float32", "SUM", lambda c: c.bytes > 4096 and c.count % c.size),
          {"combine": _remainder_from_own}, 13),
    Fault("misaligned_rank_sums_back", "A rank whose float32 is misaligned adds in reverse order",
          When("all_reduce", "float32", "SUM", _is_off_vector_boundary),
          effects.with_parts(lambda c, parts: parts[::-1]), 13),
    Fault("first_rank_flushes_sum", "Rank 0 alone flushes a subnormal float32 sum to zero",
          When("all_reduce", "float32", "SUM", lambda c: c.rank == 0 and c.size > 1),
          effects.with_result(_flushed), 13),
    Fault("own_premul_fused", "Each rank leaves its own product of a float16 PREMUL_SUM unrounded",
          When("all_reduce", "float16", "PREMUL_SUM"), {"combine": _own_product_unrounded}, 13),
]  # fmt: skip
