"""Choices that torch leaves open. Each cell reports which legal result the backend gives."""

from typing import Any

import numpy as np

from collcheck.testing import (
    DTYPES,
    WIDE_FLOATS,
    Array,
    Case,
    Cell,
    CellWorld,
    call_method,
    cells,
    current_rank,
    dist_fn,
)

from .workloads.mistakes import BAD_ARGUMENTS, report_mistake

INTEGERS = ["uint8", "int8", "int16", "int32", "int64"]
LENGTHS = [4, 17, 67, 1031]  # whole vectors and their tails often have kernels of their own


def reduced(world: CellWorld, cell: Cell, op: str, inputs: Any, data: str = "probe") -> Array:
    """Rank 0's result of an all_reduce; ranks beyond the rows of `inputs` hold zeros."""
    rows = np.asarray(inputs)
    rows = np.concatenate([rows, np.zeros((cell.ranks - len(rows), rows.shape[1]), rows.dtype)])
    case = Case("all_reduce", cell["dtype"], op, data=data).with_inputs(rows)
    result = world.outputs(case)[0]["tensor"]
    return result.astype(np.float64) if DTYPES[case.dtype].is_inexact else result


def report(world: CellWorld, cell: Cell, found: Array, legal: dict[str, Any]) -> None:
    """The first choice that all results fit; failing that, each result's own."""
    fits = {
        choice: (found == np.asarray(value)) | (np.isnan(found) & np.isnan(value))
        for choice, value in legal.items()
    }
    whole = [choice for choice, fit in fits.items() if fit.all()]
    each = [next((c for c, fit in fits.items() if fit[i]), None) for i in range(len(found))]
    detail = f"results {found[:8].tolist()}"
    world.report_behaviour(cell.id.split("/")[1], whole[:1] or each, detail, cell["dtype"])


def order_sensitive(cell: Cell, repeats: int) -> Array:
    """Columns of 2^p, 1 and 1, with the large one on each of three ranks in turn."""
    large = 2.0 ** DTYPES[cell["dtype"]].precision
    return np.tile(np.where(np.eye(3), large, 1), repeats)


@cells("behaviours/accumulation", min_ranks=3, dtype=WIDE_FLOATS)
def test_the_precision_of_partial_sums(world: CellWorld, cell: Cell) -> None:
    """Whether partial sums use a wider type.

    With p bits of precision, only a wider type gives the exact 2^p + 1 + 1 in every order.
    """
    inputs = order_sensitive(cell, 50)
    found = reduced(world, cell, "SUM", inputs, "rounding")
    choice = "wider" if (found == inputs.max() + 2).all() else "same_type"
    world.report_behaviour(
        "accumulation", [choice], f"2^p + 1 + 1 gave {set(found.tolist())}", cell["dtype"]
    )


@cells("behaviours/rounding", min_ranks=2, dtype=WIDE_FLOATS)
def test_the_rounding_mode(world: CellWorld, cell: Cell) -> None:
    """How sums are rounded. It must be to nearest, unless the target declares truncation."""
    large = 2.0 ** (DTYPES[cell["dtype"]].precision + 1)  # the next value is 4 above it
    signs = np.repeat([1, -1], 4)
    found = reduced(
        world, cell, "SUM", signs * np.tile([[large] * 3 + [large + 4], [1, 2, 3, 2]], 2)
    )
    legal = {"nearest_even": [0, 0, 4, 8] * 2, "nearest_away": [0, 4, 4, 8] * 2}
    if world.target.behaviours.get("rounding") == "truncates":
        legal["truncates"] = [0, 0, 0, 4] * 2
    report(world, cell, found * signs - large, legal)


@cells("behaviours/repeatability", min_ranks=3, dtype=["bfloat16", "float32"])
def test_whether_a_call_repeats_its_bits(world: CellWorld, cell: Cell) -> None:
    """Whether the same call gives the same bits each time. The order of a sum may vary."""
    inputs = order_sensitive(cell, 3000)
    results = {reduced(world, cell, "SUM", inputs, "rounding").tobytes() for _ in range(6)}
    choice = "repeatable" if len(results) == 1 else "varies"
    world.report_behaviour(
        "repeatability", [choice], f"{len(results)} results in 6 calls", cell["dtype"]
    )


@cells("behaviours/position", min_ranks=3, dtype=["bfloat16", "float32"])
def test_whether_position_matters(world: CellWorld, cell: Cell) -> None:
    """Whether a sum depends on its position. Ring algorithms sum each chunk in another order."""
    found = reduced(world, cell, "SUM", order_sensitive(cell, 20000), "rounding").reshape(-1, 3)
    choice = "independent" if (found == found[0]).all() else "dependent"
    world.report_behaviour(
        "position", [choice], "the same inputs at 20,000 positions", cell["dtype"]
    )


@cells("behaviours/size", min_ranks=3, dtype=["bfloat16", "float32"])
def test_whether_size_matters(world: CellWorld, cell: Cell) -> None:
    """Whether a sum depends on the tensor's size, which may select another algorithm."""
    inputs = [order_sensitive(cell, repeats) for repeats in (8, 100, 40000)]
    starts = {reduced(world, cell, "SUM", each, "rounding")[:24].tobytes() for each in inputs}
    choice = "independent" if len(starts) == 1 else "dependent"
    world.report_behaviour(
        "size", [choice], "the first 24 elements at three lengths", cell["dtype"]
    )


@cells(
    "behaviours/avg_method",
    where=lambda cell: cell.ranks.bit_count() > 1,  # a division by a power of two is exact
    dtype=["float32"],
)
def test_when_avg_divides(world: CellWorld, cell: Cell) -> None:
    """Whether AVG divides the sum, or scales each input first.

    The inputs are large and sum to exactly 1, so scaling them first gives a visible error.
    """
    large = np.arange(100000.0, 100064.0)
    found = reduced(world, cell, "AVG", [large + 1, -large], "rounding")
    choice = "sums_first" if (found == np.float32(1 / cell.ranks)).all() else "scales_first"
    world.report_behaviour("avg_method", [choice], f"results {found[:4].tolist()}", cell["dtype"])


@cells("behaviours/avg_overflow", min_ranks=2, dtype=["float16", "float32"])
def test_avg_of_values_whose_sum_overflows(world: CellWorld, cell: Cell) -> None:
    """Whether AVG gives the mean or overflows, when the sum is too large for the dtype."""
    dtype = DTYPES[cell["dtype"]]
    large = 2.0 ** (dtype.max_exponent - 1)
    inputs = np.full((cell.ranks, 8), large)
    inputs[0] *= 1.5  # so that the mean is no rank's input
    mean = large * (1 + 0.5 / cell.ranks)
    found = reduced(world, cell, "AVG", inputs)
    is_mean = np.abs(found / mean - 1) <= (cell.ranks + 2) * 2.0 ** (1 - dtype.precision)
    saturates = world.target.behaviours.get("infinities") == "saturates"
    overflowed = np.where(saturates & np.isfinite(found), np.inf, found)
    report(world, cell, np.where(is_mean, mean, overflowed), {"finite": mean, "overflows": np.inf})


@cells("behaviours/integer_overflow", min_ranks=2, dtype=INTEGERS)
def test_an_overflowing_sum(world: CellWorld, cell: Cell) -> None:
    """Whether an integer sum wraps or saturates. It must do the same in the whole tensor."""
    dtype = DTYPES[cell["dtype"]]
    low, high = dtype.limits.min, dtype.limits.max
    choices = []
    for length in LENGTHS:
        added = np.resize([1, 2, 3, 4], length)
        found = reduced(
            world, cell, "SUM", np.array([[high] * length, added.tolist()], dtype.numpy)
        )
        legal = {"wraps": [low + int(each) - 1 for each in added], "saturates": [high] * length}
        choices.append(next((name for name, each in legal.items() if each == found.tolist()), None))
        if choices[-1] is None:
            break
    detail = f"{length} elements gave {found[:4].tolist()} ... {found[-4:].tolist()}"
    world.report_behaviour("integer_overflow", choices, detail, dtype.name)


@cells("behaviours/integer_avg", min_ranks=2, dtype=["int32", "int64"])
def test_an_integer_mean_that_is_no_integer(world: CellWorld, cell: Cell) -> None:
    """How AVG rounds a mean of integers."""
    n = cell.ranks
    inputs = np.array([[1, n - 1, -1, 1 - n, n - 1, 5 * n + 1], [0, 0, 0, 0, 1, 0]])
    mean = inputs.sum(axis=0) / n
    found = reduced(world, cell, "AVG", inputs)
    legal = {
        "truncates": np.trunc(mean),
        "floors": np.floor(mean),
        "nearest": np.where(np.abs(found - mean) <= 0.5, found, np.round(mean)),
        "scales_first": np.trunc(inputs / n).sum(axis=0),
    }
    report(world, cell, found, legal)


@cells("behaviours/nan_in_min_max", min_ranks=2, dtype=WIDE_FLOATS)
def test_nan_under_min_and_max(world: CellWorld, cell: Cell) -> None:
    """Whether MIN and MAX propagate or ignore a NaN. Each rank in turn has the NaN."""
    inputs = np.tile(np.where(np.eye(cell.ranks), np.nan, 5), 11)
    found = np.concatenate([reduced(world, cell, op, inputs) for op in ("MIN", "MAX")])
    report(world, cell, found, {"propagates": np.nan, "ignores": 5})


@cells("behaviours/subnormals", min_ranks=2, dtype=WIDE_FLOATS)
def test_a_subnormal_sum(world: CellWorld, cell: Cell) -> None:
    """Whether a subnormal sum is exact, or flushed to zero."""
    tiny = float(DTYPES[cell["dtype"]].limits.smallest_subnormal)
    found = reduced(world, cell, "SUM", np.full((2, 19), 3 * tiny))
    report(world, cell, found, {"kept": 6 * tiny, "flushed": 0})


@cells("behaviours/infinities", min_ranks=2, dtype=["float16", "float32"])
def test_an_overflowing_float_sum(world: CellWorld, cell: Cell) -> None:
    """A float sum that overflows is infinite, unless the target saturates or truncates."""
    largest = float(DTYPES[cell["dtype"]].limits.max)
    found = reduced(world, cell, "SUM", np.full((2, 8), largest))
    declared = world.target.behaviours
    may_saturate = (
        declared.get("infinities") == "saturates" or declared.get("rounding") == "truncates"
    )
    report(world, cell, found, {"ieee": np.inf} | ({"saturates": largest} if may_saturate else {}))


@cells("behaviours/complex_parts", min_ranks=2, dtype=["complex64", "complex128"])
def test_an_infinity_in_one_part_of_a_complex_sum(world: CellWorld, cell: Cell) -> None:
    """Whether an infinite real part makes the imaginary part of a sum NaN.

    Each rank in turn has the infinity, because `a + b` treats its two operands differently.
    """
    inputs = np.full((cell.ranks, cell.ranks), 1 + 2j)
    np.fill_diagonal(inputs, complex(np.inf, 2))
    case = Case("all_reduce", cell["dtype"], "SUM", data="probe").with_inputs(inputs)
    found = world.outputs(case)[0]["tensor"]
    is_right = found == complex(np.inf, 2 * cell.ranks)
    has_spread = np.isnan(found.imag) & (np.isnan(found.real) | (found.real == np.inf))
    choice = "spreads_nan" if has_spread.any() else "independent"
    is_legal = (is_right | has_spread).all()
    world.report_behaviour(
        "complex_parts", [choice if is_legal else None], f"{found[:8]}", cell["dtype"]
    )


def receive_in_the_other_order(rank: int) -> list[float]:
    """Rank 0 sends 1.0 and 2.0, each tagged with its value. Rank 1 asks for tag 2 first."""
    import torch

    tensors = [
        torch.tensor([0.0 if rank else value]).to(current_rank().device) for value in (1.0, 2.0)
    ]
    handles = []
    if rank == 0:
        handles = [dist_fn("isend")(tensors[0], 1, tag=1), dist_fn("isend")(tensors[1], 1, tag=2)]
    elif rank == 1:
        handles = [dist_fn("irecv")(tensors[0], 0, tag=2), dist_fn("irecv")(tensors[1], 0, tag=1)]
    for handle in handles:
        call_method(handle, "wait")
    current_rank().adapter.synchronize()
    return [tensor.item() for tensor in tensors]


@cells("behaviours/tags", min_ranks=2, collective=["isend"])
def test_whether_tags_pair_messages(world: CellWorld, cell: Cell) -> None:
    """A receive gets the message with its tag, unless the target declares that tags are ignored."""
    for rank, received in world.each(receive_in_the_other_order):
        if rank == 1:
            may_ignore = world.target.behaviours.get("tags") == "ignored"
            is_ignored = received == [1, 2] and may_ignore
            choice = "matched" if received == [2, 1] else "ignored" if is_ignored else None
            world.report_behaviour(
                "tags", [choice], f"the messages for tags 2 and 1 were {received}"
            )


@cells("behaviours/reduce_others", min_ranks=2)
def test_the_other_ranks_tensors_after_reduce(world: CellWorld, cell: Cell) -> None:
    """Whether `reduce` changes the tensors of the ranks that are not the root."""
    inputs = np.outer(np.arange(1, cell.ranks + 1), np.arange(1, 101))
    outputs = world.outputs(Case("reduce", op="SUM").with_inputs(inputs))
    changed = [
        rank for rank in range(1, cell.ranks) if (outputs[rank]["tensor"] != inputs[rank]).any()
    ]
    world.report_behaviour(
        "reduce_others", ["overwritten" if changed else "unchanged"], f"changed: {changed}"
    )


@cells("behaviours/bad_arguments", min_ranks=2, of=BAD_ARGUMENTS)
def test_arguments_that_do_not_fit_each_other(world: CellWorld, cell: Cell) -> None:
    """What happens when a call's arguments are invalid. torch does not promise an exception."""
    report_mistake(world, cell, "bad_arguments")
