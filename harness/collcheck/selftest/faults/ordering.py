"""Kinds 11 and 12: handles, ordering, and state kept between calls."""

from collcheck.selftest import effects, steps
from collcheck.selftest.call import Call
from collcheck.selftest.changes import INEXPLICABLE, Fault, When
from collcheck.selftest.steps import Route, Transfer


def _do_nothing(transfer: Transfer) -> None:
    pass


def _wait_and_apply_again(transfer: Transfer) -> None:
    if transfer.is_finished:
        for tensor in transfer.call.outputs:
            values = steps.read(transfer.call, tensor)
            steps.write(transfer.call, tensor, steps.divided(values, transfer.call.size))
    transfer.finish()


def _only_rank_zero_waits(call: Call) -> Route:
    return Route([0], range(call.size) if call.rank == 0 else [])


def _address(call: Call) -> object:
    return None if call.outputs[0].is_sparse else call.outputs[0].data_ptr()


FAULTS = [
    Fault("async_gather_wait_returns", "wait() on an asynchronous gather returns at once",
          When("gather", test=lambda c: c.is_async), {"wait": _do_nothing}, 11, "untouched"),
    Fault("completed_too_early", "is_completed() of all_gather is True from the start",
          When("all_gather"), {"poll": lambda transfer: True}, 11, "untouched"),
    Fault("future_too_early", "broadcast's future completes before the data is written",
          When("broadcast"), {"resolve": _do_nothing}, 11, "untouched"),
    Fault("recv_never_completed", "is_completed() of irecv stays False until wait()",
          When("recv"), {"poll": lambda transfer: transfer.is_finished}, 11, stalls=True),
    Fault("avg_divides_at_each_wait", "A second wait() divides an AVG again",
          When("all_reduce", "float32", "AVG"), {"wait": _wait_and_apply_again}, 11,
          "wrong_divisor"),
    Fault("barrier_only_holds_zero", "barrier holds rank 0 alone",
          When("barrier"), {"route": _only_rank_zero_waits}, 11),

    Fault("result_cached_by_address", "all_reduce repeats its result for a tensor that it knows",
          When("all_reduce", "float32"), effects.repeating_last_result(_address), 12,
          "previous_data"),
    Fault("stale_staging_buffer", "scatter delivers the last call's data if the size is the same",
          When("scatter"), effects.repeating_last_result(lambda c: c.root), 12, "previous_data"),
    Fault("bit_flip_in_300", "One all_reduce in 300 flips a bit on the last rank",
          When("all_reduce", test=lambda c: c.is_last_rank, every=300),
          effects.flipping_a_bit(bit=6), 12, INEXPLICABLE),
    Fault("sequence_number_wraps", "Every 256th broadcast is dropped",
          When("broadcast", every=256), effects.writing_nothing(), 12, "untouched"),
]  # fmt: skip

# Too rare for any tier to promise: these are for a soak run to find.
SOAK_FAULTS = [
    Fault("bit_flip_in_10000", "One call in 10,000 flips a bit of its result",
          When(test=lambda c: c.entry.startswith("all_") and c.count, every=10_000),
          effects.flipping_a_bit(bit=6), 12, INEXPLICABLE),
]  # fmt: skip
