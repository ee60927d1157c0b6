"""Kinds 11 and 12: handles, ordering, and state kept between calls."""

from collections import deque
from collections.abc import Callable

from collcheck.selftest import effects, steps
from collcheck.selftest.call import Call, Tensor
from collcheck.selftest.changes import INEXPLICABLE, Effect, Fault, When
from collcheck.selftest.steps import Route, Transfer
from collcheck.spec.dtypes import Array

_KERNEL_DIVISOR: dict[tuple[str, int], int] = {}  # shared by the groups of a process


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


def _take_a_slot(call: Call) -> None:
    steps.admit(call)
    taken = call.place.memory.setdefault("slots", set())
    if call.is_async and len(taken) >= 8:
        call.outputs = [tensor.clone() for tensor in call.outputs]
    elif call.is_async:
        taken.add(id(call))


def _free_the_slot(transfer: Transfer) -> None:
    transfer.finish()
    transfer.call.place.memory["slots"].discard(id(transfer.call))


def _resolve_with_zeros(transfer: Transfer) -> None:
    transfer.finish()
    transfer.call.outputs = [tensor.new_zeros(tensor.shape) for tensor in transfer.call.outputs]


def _remembering(name: str, key: Callable[[Call], object]) -> Effect:
    """A cache of plans whose key leaves out one argument."""
    return effects.with_call(
        **{name: lambda call: call.place.memory.setdefault(key(call), getattr(call, name))}
    )


def _nobody_waits_for_last(call: Call) -> Route:
    if call.is_last_rank:
        return Route([call.rank], range(call.size))
    return Route(range(call.size), range(call.size - 1))


def _outgrows_last(call: Call) -> bool:
    """Notes the call's length for the next one."""
    before = call.place.memory.get("staged", 0)
    call.place.memory["staged"] = call.bytes
    return bool(4096 <= before < call.bytes)


def _waiting_in_order() -> Effect:
    """wait() returns at once, unless its call is the oldest that nobody has asked about."""

    def admit(call: Call) -> None:
        steps.admit(call)
        call.place.memory.setdefault("queue", {})[id(call)] = call

    def leave(call: Call) -> bool:
        queue = call.place.memory["queue"]
        is_next = id(call) not in list(queue)[1:]
        queue.pop(id(call), None)
        return is_next

    def wait(transfer: Transfer) -> None:
        if leave(transfer.call):
            transfer.finish()

    def poll(transfer: Transfer) -> bool:
        leave(transfer.call)
        return steps.poll(transfer)

    def resolve(transfer: Transfer) -> None:
        leave(transfer.call)
        transfer.finish()

    return {"admit": admit, "wait": wait, "poll": poll, "resolve": resolve}


def _sum_follows_avg(call: Call) -> bool:
    """Notes the call's op for the next one."""
    before = call.place.memory.get("op")
    call.place.memory["op"] = call.op
    return bool(before == "AVG" and call.op == "SUM")


def _int32_follows_float32(call: Call) -> bool:
    """Notes the call's dtype, op and count for the next one."""
    before = call.place.memory.get("kernel")
    call.place.memory["kernel"] = call.dtype.name, call.op, call.count
    is_int32_sum = call.dtype.name == "int32" and call.op == "SUM"
    return bool(is_int32_sum and before == ("float32", "SUM", call.count))


def _write_all_but_last_slot(call: Call, tensor: Tensor, values: Array) -> None:
    if tensor is not call.outputs[-1]:
        steps.write(call, tensor, values)


def _poll_and_note_a_miss(transfer: Transfer) -> bool:
    is_done = steps.poll(transfer)
    if not is_done:
        transfer.call.place.memory["missed"] = transfer
    return is_done


def _wait_unless_missed(transfer: Transfer) -> None:
    if transfer.call.place.memory.get("missed") is not transfer:
        transfer.finish()


def _last_part_stale_at_times(call: Call, parts: list[Array]) -> list[Array]:
    """Counts only the calls that have the dtype and length of the one before."""
    memory, last = call.place.memory, parts[-1]
    before, memory["part"] = memory.get("part"), last
    if before is None or (before.dtype, len(before)) != (last.dtype, len(last)):
        return parts
    memory["repeats"] = memory.get("repeats", 0) + 1
    return parts if memory["repeats"] % 270 else [*parts[:-1], before]


def _has_uneven_splits(call: Call) -> bool:
    return len(set(call.splits or ())) > 1


def _sum_on_dirty_accumulator(call: Call, parts: list[Array]) -> Array:
    """reduce leaves its result in the root's accumulator, which all_reduce takes for cleared."""
    result, left = steps.combine(call, parts), call.place.memory.pop("accumulator", None)
    if call.entry == "reduce":
        call.place.memory["accumulator"] = result
    elif left is not None and len(left) == len(result):
        result = result + left
    return result


def _write_and_keep_staged(call: Call, tensor: Tensor, values: Array) -> None:
    call.place.memory["delivered"] = call, values
    steps.write(call, tensor, values)


def _wait_and_copy_again(transfer: Transfer) -> None:
    call, values = transfer.call.place.memory.get("delivered", (None, None))
    if call is transfer.call:
        steps.write(call, call.outputs[0], values)
    transfer.finish()


def _divisor_of_cached_kernel(call: Call) -> int:
    """The process keeps its latest kernel, under a key that leaves out the group."""
    key = call.dtype.name, call.count
    if key not in _KERNEL_DIVISOR:
        _KERNEL_DIVISOR.clear()
    return _KERNEL_DIVISOR.setdefault(key, call.size)


def _ring_of_events(length: int) -> Effect:
    """A call whose event has gone to a later call is taken for done by wait()."""

    def admit(call: Call) -> None:
        steps.admit(call)
        call.place.memory.setdefault("events", deque(maxlen=length)).append(call)

    def wait(transfer: Transfer) -> None:
        if any(call is transfer.call for call in transfer.call.place.memory["events"]):
            transfer.finish()

    return {"admit": admit, "wait": wait}


def _read_with_cached_strides(call: Call, tensor: Tensor) -> Array:
    """The latest descriptor is kept, under a key that leaves out the strides."""
    storage = tensor.untyped_storage()
    key = storage.data_ptr(), storage.nbytes(), tensor.data_ptr(), tensor.dtype, tensor.shape
    before, strides = call.place.memory.get("descriptor", (None, None))
    strides = strides if before == key else tensor.stride()
    call.place.memory["descriptor"] = key, strides
    return steps.read(call, tensor.as_strided(tensor.shape, strides))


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
    Fault("subgroup_barrier_passes", "barrier in a sub-group holds nobody",
          When("barrier", test=lambda c: c.place.is_subgroup), {"wait": _do_nothing}, 11),
    Fault("barrier_sense_not_reset", "Every second barrier holds nobody",
          When("barrier", every=2), {"wait": _do_nothing}, 11),
    Fault("large_wait_returns", "wait() returns at once from 1 MiB of an asynchronous all_reduce",
          When("all_reduce", test=lambda c: c.is_async and c.bytes >= 1 << 20),
          {"wait": _do_nothing}, 11, "untouched"),
    Fault("eight_in_flight", "With more than 8 calls in flight, the later ones are dropped",
          When("all_reduce"), {"admit": _take_a_slot, "wait": _free_the_slot}, 11, "untouched"),
    Fault("future_holds_zeros", "all_reduce's future holds a fresh tensor, not the result",
          When("all_reduce"), {"resolve": _resolve_with_zeros}, 11),
    Fault("subgroup_wait_returns", "In a sub-group, wait() on all_to_all returns at once",
          When("all_to_all", test=lambda c: c.is_async and c.place.is_subgroup),
          {"wait": _do_nothing}, 11, "untouched"),
    Fault("async_barrier_passes", "wait() on an asynchronous barrier returns at once",
          When("barrier", test=lambda c: c.is_async), {"wait": _do_nothing}, 11),
    Fault("barrier_of_three_skips_last", "A barrier of 3 ranks does not wait for the last",
          When("barrier", test=lambda c: c.size == 3), {"route": _nobody_waits_for_last}, 11),
    Fault("large_future_too_early", "From 128 KiB, reduce_scatter_single's future completes early",
          When("reduce_scatter_single", test=lambda c: c.bytes >= 1 << 17),
          {"resolve": _do_nothing}, 11, "untouched"),
    Fault("other_root_completed_early", "is_completed() of reduce is True at once on a later root",
          When("reduce", test=lambda c: c.root and c.is_root), {"poll": lambda transfer: True}, 11,
          "untouched"),
    Fault("large_send_never_completed", "From 64 KiB, is_completed() of isend needs a wait() first",
          When("send", test=lambda c: c.bytes >= 1 << 16),
          {"poll": lambda transfer: transfer.is_finished}, 11, stalls=True),
    Fault("wait_out_of_order_returns", "wait() on all_gather returns if an older one is in flight",
          When("all_gather", test=lambda c: c.is_async), _waiting_in_order(), 11, "untouched"),
    Fault("subgroup_barrier_polls_true", "A sub-group's barrier is_completed() before all enter",
          When("barrier", test=lambda c: c.place.is_subgroup), {"poll": lambda transfer: True}, 11),
    Fault("poll_disarms_wait", "reduce_scatter's wait() returns at once after a poll said False",
          When("reduce_scatter", test=lambda c: c.is_async),
          {"poll": _poll_and_note_a_miss, "wait": _wait_unless_missed}, 11, "untouched"),
    Fault("future_tracks_first_tensor", "all_reduce_coalesced's future awaits only one tensor",
          When("all_reduce_coalesced", test=lambda c: c.position), {"resolve": _do_nothing}, 11,
          "untouched"),
    Fault("second_wait_copies_again", "A second wait() on scatter undoes the caller's later writes",
          When("scatter", test=lambda c: c.is_async),
          {"write": _write_and_keep_staged, "wait": _wait_and_copy_again}, 11,
          "none previous_data"),
    Fault("recv_events_recycled", "wait() on an irecv returns at once if 32 more were posted since",
          When("recv"), _ring_of_events(32), 11, "untouched"),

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
    Fault("op_cached_by_shape", "reduce keeps the op that it first saw for a dtype and count",
          When("reduce"), _remembering("op", lambda c: (c.dtype.name, c.count, bool(c.factor))), 12,
          "other_op"),
    Fault("factor_cached", "PREMUL_SUM keeps the first factor that it saw",
          When("reduce_scatter_single", op="PREMUL_SUM"),
          _remembering("factor", lambda c: c.dtype.name), 12, "none other_op"),
    Fault("root_cached_by_size", "broadcast keeps the root that it first saw for a size",
          When("broadcast", test=lambda c: c.count > 1000),
          _remembering("root", lambda c: (c.count, c.dtype.name)), 12, "wrong_root"),
    Fault("reduce_scatter_flip_in_200", "One reduce_scatter in 200 flips a bit",
          When("reduce_scatter", every=200), effects.flipping_a_bit(bit=6), 12, INEXPLICABLE),
    Fault("recv_repeats_message", "recv repeats the last message of that size from that peer",
          When("recv"), effects.repeating_last_result(lambda c: c.root), 12, "previous_data"),
    Fault("gather_flip_in_150", "One gather in 150 flips a bit",
          When("gather", every=150), effects.flipping_a_bit(bit=6), 12, INEXPLICABLE),
    Fault("exchange_dropped_in_400", "Rank 1 drops the result of one all_to_all_single in 400",
          When("all_to_all_single", test=lambda c: c.rank == 1, every=400),
          effects.writing_nothing(), 12, "untouched previous_data"),
    Fault("subgroup_gather_cached", "In a sub-group, all_gather_single repeats an output's result",
          When("all_gather_single", test=lambda c: c.place.is_subgroup),
          effects.repeating_last_result(_address), 12, "previous_data"),
    Fault("regrown_buffer_half_read", "float32 gather copies half when it grows from 4 KiB or more",
          When("gather", "float32", test=_outgrows_last),
          effects.writing_only(lambda count: count // 2), 12, "tail_untouched"),
    Fault("reduce_misses_rank_in_350", "One SUM in 350 of reduce leaves out the last rank",
          When("reduce", op="SUM", test=lambda c: c.size > 1, every=350),
          effects.with_parts(lambda c, parts: parts[:-1]), 12, "rank_left_out"),
    Fault("avg_divisor_lingers", "float32 reduce_scatter_single divides the SUM after an AVG too",
          When("reduce_scatter_single", "float32", test=_sum_follows_avg), effects.as_op("AVG"), 12,
          "other_op wrong_divisor"),
    Fault("message_torn_in_250", "One recv in 250 writes only the first half of its message",
          When("recv", test=lambda c: c.count > 1, every=250),
          effects.writing_only(lambda count: count // 2), 12, "tail_untouched"),
    Fault("kernel_cached_by_width", "An int32 SUM after a float32 SUM of its count adds as float32",
          When("all_reduce", test=_int32_follows_float32), effects.viewed_as("float32"), 12,
          INEXPLICABLE),
    Fault("last_slot_missed_in_320", "One all_gather in 320 leaves rank 0's last slot unwritten",
          When("all_gather", test=lambda c: c.rank == 0 and c.size > 1, every=320),
          {"write": _write_all_but_last_slot}, 12, "untouched tail_untouched previous_data"),
    Fault("stale_share_in_270", "One reduce_scatter_single in 270 uses the last rank's old share",
          When("reduce_scatter_single", test=lambda c: c.rank == 0 and c.size > 1),
          effects.with_parts(_last_part_stale_at_times), 12, "none previous_data"),
    Fault("splits_cached_by_shape", "Uneven all_to_all_single keeps its first splits for a shape",
          When("all_to_all_single", test=_has_uneven_splits),
          _remembering("splits", lambda c: (c.dtype.name, tuple(c.inputs[0].shape))), 12,
          "none slots_permuted"),
    Fault("accumulator_left_by_reduce", "An int64 all_reduce adds the sum left by a like reduce",
          When("reduce all_reduce", "int64", "SUM"), {"combine": _sum_on_dirty_accumulator}, 12,
          "none previous_data"),
    Fault("divisor_of_other_group", "reduce_scatter_single's AVG keeps another group's divisor",
          When("reduce_scatter_single", op="AVG"), effects.dividing_by(_divisor_of_cached_kernel),
          12, "wrong_divisor other_op"),
    Fault("strides_cached_by_address", "all_gather_single keeps the strides of a like view before",
          When("all_gather_single", test=lambda c: not c.inputs[0].is_sparse),
          {"read": _read_with_cached_strides}, 12, "none strides_ignored previous_data"),
]  # fmt: skip

# Too rare for any tier to promise: these are for a soak run to find.
SOAK_FAULTS = [
    Fault("bit_flip_in_10000", "One all_* call in 10,000 flips a bit of its result",
          When(test=lambda c: c.entry.startswith("all_") and c.count, every=10_000),
          effects.flipping_a_bit(bit=6), 12, INEXPLICABLE),
]  # fmt: skip
