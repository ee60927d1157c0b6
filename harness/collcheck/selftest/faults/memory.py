"""Kinds 1 to 3: layouts ignored, results lost, and memory overwritten."""

import numpy as np

from collcheck.selftest import effects, steps
from collcheck.selftest.call import Call, Tensor
from collcheck.selftest.changes import INEXPLICABLE, Fault, When
from collcheck.selftest.memory import flat
from collcheck.spec.dtypes import Array


def _is_strided(tensor: Tensor) -> bool:
    return not tensor.is_sparse and not tensor.is_contiguous() and 0 not in tensor.stride()


def _strided_input(call: Call) -> bool:
    return any(map(_is_strided, call.inputs))


def _strided_output(call: Call) -> bool:
    return any(map(_is_strided, call.outputs))


def _is_channels_last(tensor: Tensor) -> bool:
    return _is_strided(tensor) and tensor.dim() == 4 and tensor.stride(1) == 1


def _is_plain(call: Call) -> bool:
    return all(not t.is_sparse and t.is_contiguous() for t in call.tensors)


def _rebind_outputs(call: Call) -> None:
    steps.admit(call)
    call.outputs[:] = [tensor.clone() for tensor in call.outputs]


def _write_and_flatten(call: Call, tensor: Tensor, values: Array) -> None:
    steps.write(call, tensor, values)
    tensor.data = tensor.data.view(-1)


def _has_room_to_expand(tensor: Tensor) -> bool:
    if tensor.is_sparse or 0 not in tensor.stride():
        return False
    room = tensor.untyped_storage().nbytes() // tensor.element_size() - tensor.storage_offset()
    return bool(room >= tensor.numel())


def _is_transposed(tensor: Tensor) -> bool:
    return _is_strided(tensor) and tensor.dim() == 2 and tensor.stride(0) == 1


def _has_padded_rows(tensor: Tensor) -> bool:
    return _is_strided(tensor) and tensor.dim() == 2 and tensor.stride(0) > tensor.shape[1] > 1


def _only_rows_are_dense(call: Call) -> bool:
    return all(_has_padded_rows(tensor) and tensor.stride(1) == 1 for tensor in call.inputs)


def _input_lies_in_output(call: Call) -> bool:
    if not _is_plain(call):
        return False
    return 0 <= call.inputs[0].data_ptr() - call.outputs[0].data_ptr() < call.outputs[0].nbytes


def _write_to_own_input_too(call: Call, tensor: Tensor, values: Array) -> None:
    steps.write(call, call.inputs[call.rank], values)
    steps.write(call, tensor, values)


def _is_permuted_cube(tensor: Tensor) -> bool:
    """Three dimensions without gaps, in another order than row-major."""
    if not _is_strided(tensor) or tensor.dim() != 3:
        return False
    order = sorted(range(3), key=tensor.stride().__getitem__, reverse=True)
    return bool(tensor.permute(order).is_contiguous())


def _is_column(tensor: Tensor) -> bool:
    """A slice such as `matrix[:, :1]`, whose last stride is 1 though no two elements adjoin."""
    return _is_strided(tensor) and tensor.shape[-1] == 1 and tensor.stride(-1) == 1


def _outputs_are_chunks(call: Call) -> bool:
    """As in `list(whole.chunk(ranks))`."""
    if len(call.outputs) < 2 or not _is_plain(call):
        return False
    first = call.outputs[0]
    return all(
        tensor.untyped_storage().data_ptr() == first.untyped_storage().data_ptr()
        and tensor.data_ptr() == first.data_ptr() + slot * first.nbytes
        for slot, tensor in enumerate(call.outputs)
    )


def _read_from_start_of_storage(call: Call, tensor: Tensor) -> Array:
    return steps.read(call, tensor.as_strided(tensor.shape, tensor.stride(), 0))


def _write_longest_slots(call: Call, tensor: Tensor, values: Array) -> None:
    if tensor.numel() == max(slot.numel() for slot in call.outputs):
        steps.write(call, tensor, values)


def _write_through_start_of_input(call: Call, tensor: Tensor, values: Array) -> None:
    steps.write(call, call.inputs[0].view(-1)[: len(values)], values)
    steps.write(call, tensor, values)


def _has_gaps_between_planes(tensor: Tensor) -> bool:
    """A slice such as `cube[:, :2]`, whose rows lie evenly only within each plane."""
    if not _is_strided(tensor) or tensor.dim() != 3 or tensor.stride(2) != 1:
        return False
    return bool(tensor.stride(0) > tensor.shape[1] * tensor.stride(1))


def _read_with_one_pitch(call: Call, tensor: Tensor) -> Array:
    pitch = tensor.stride(1)
    return steps.read(call, tensor.as_strided(tensor.shape, (tensor.shape[1] * pitch, pitch, 1)))


def _write_at_least_one(call: Call, tensor: Tensor, values: Array) -> None:
    room = tensor.untyped_storage().nbytes() // tensor.element_size()
    if not tensor.numel() and tensor.storage_offset() < room:
        flat(tensor.as_strided((1,), (1,)), 1).view(np.uint8)[:] = 0
    steps.write(call, tensor, values)


def _outputs_share_storage(call: Call) -> bool:
    if not _is_plain(call):
        return False
    return len({(t.untyped_storage().data_ptr(), t.numel()) for t in call.outputs}) == 1


def _outputs_by_address(call: Call) -> list[Tensor]:
    return sorted(call.outputs, key=lambda tensor: tensor.data_ptr())


FAULTS = [
    Fault("all_reduce_ignores_strides", "all_reduce takes a strided tensor for contiguous",
          When("all_reduce", test=_strided_input),
          {**effects.reading_flat(), **effects.writing_flat()}, 1, "strides_ignored"),
    Fault("gather_input_strides", "gather reads a strided input in storage order",
          When("gather", test=_strided_input), effects.reading_flat(), 1, "strides_ignored"),
    Fault("scatter_output_strides", "scatter writes a strided output in storage order",
          When("scatter", test=_strided_output), effects.writing_flat(), 1, "strides_ignored"),
    Fault("broadcast_channels_last", "broadcast copies channels-last storage as it lies",
          When("broadcast", test=lambda c: _is_channels_last(c.inputs[0])),
          {**effects.reading_flat(), **effects.writing_flat()}, 1, "strides_ignored"),
    Fault("all_gather_ignores_offset", "all_gather reads its input from the start of the storage",
          When("all_gather", test=_is_plain),
          effects.reading_flat(lambda t: -int(t.storage_offset())), 1, "offset_ignored"),
    Fault("reduce_ignores_conj", "reduce reads a conj view without conjugating it",
          When("reduce", test=lambda c: c.inputs[0].is_conj()),
          effects.ignoring_lazy_bits("read"), 1, INEXPLICABLE),
    Fault("recv_ignores_neg", "recv writes into a neg view without negating",
          When("recv", test=lambda c: c.outputs[0].is_neg()),
          effects.ignoring_lazy_bits("write"), 1, INEXPLICABLE),
    Fault("int64_strides", "reduce_scatter_single ignores the strides of int64 inputs",
          When("reduce_scatter_single", "int64", test=_strided_input), effects.reading_flat(), 1,
          "strides_ignored"),
    Fault("large_strided_input", "all_gather packs a strided input only below 256 KiB",
          When("all_gather", test=lambda c: _strided_input(c) and c.bytes >= 1 << 18),
          effects.reading_flat(), 1, "strides_ignored"),
    Fault("five_dimensions_strides", "all_reduce reads strided tensors of 5 dimensions as stored",
          When("all_reduce", test=lambda c: _strided_input(c) and c.inputs[0].dim() > 4),
          effects.reading_flat(), 1, "strides_ignored"),
    Fault("only_first_entry_checked", "all_to_all judges a list's layout by its first tensor",
          When("all_to_all", test=lambda c: _strided_input(c) and not _is_strided(c.inputs[0])),
          effects.reading_flat(), 1, "strides_ignored"),
    Fault("subgroup_strides", "In a sub-group, broadcast ignores the receiver's strides",
          When("broadcast", test=lambda c: c.place.is_subgroup and _strided_output(c)),
          effects.writing_flat(), 1, "strides_ignored"),
    Fault("expanded_input_read_flat", "all_gather_single reads an expanded input as stored",
          When("all_gather_single", test=lambda c: _has_room_to_expand(c.inputs[0])),
          effects.reading_flat(), 1, "strides_ignored"),
    Fault("half_recv_strides", "recv ignores the strides of float16",
          When("recv", "float16", test=_strided_output), effects.writing_flat(), 1,
          "strides_ignored"),
    Fault("avg_output_strides", "The AVG path of reduce writes in storage order",
          When("reduce", op="AVG", test=_strided_output), effects.writing_flat(), 1,
          "strides_ignored"),
    Fault("transposed_exchange_output", "all_to_all_single fills transposed float32 as stored",
          When("all_to_all_single", "float32", test=lambda c: _is_transposed(c.outputs[0])),
          effects.writing_flat(), 1, "strides_ignored"),
    Fault("coalesced_later_offsets", "A coalesced all_gather_single keeps only its first offset",
          When("all_gather_single_coalesced", test=lambda c: c.position and _is_plain(c)),
          effects.reading_flat(lambda t: -int(t.storage_offset())), 1, "offset_ignored"),
    Fault("subgroup_send_strides", "In a sub-group, send reads a strided input in storage order",
          When("send", test=lambda c: c.place.is_subgroup and _strided_input(c)),
          effects.reading_flat(), 1, "strides_ignored"),
    Fault("scatter_padded_rows", "scatter takes matrices for contiguous if their rows are",
          When("scatter", test=lambda c: c.is_root and _only_rows_are_dense(c)),
          effects.reading_flat(), 1, "strides_ignored"),
    Fault("all_to_all_ignores_neg", "all_to_all reads a neg view of float32 without negating",
          When("all_to_all", "float32", test=lambda c: any(t.is_neg() for t in c.inputs)),
          effects.ignoring_lazy_bits("read"), 1, INEXPLICABLE),
    Fault("dense_taken_for_contiguous", "reduce_scatter reads gapless permuted 3-D input as stored",
          When("reduce_scatter", test=lambda c: all(map(_is_permuted_cube, c.inputs))),
          effects.reading_flat(), 1, "strides_ignored"),
    Fault("async_scatter_output_offset", "Async int32 scatter writes at the start of the storage",
          When("scatter", "int32", test=lambda c: c.is_async and _is_plain(c)),
          effects.writing_flat(lambda t: -int(t.storage_offset())), 1, "offset_ignored untouched"),
    Fault("column_taken_for_contiguous", "all_gather reads a one-column slice in storage order",
          When("all_gather", test=lambda c: _is_column(c.inputs[0])), effects.reading_flat(), 1,
          "strides_ignored"),
    Fault("gather_output_conj", "gather fills conj views without conjugating, unless to rank 0",
          When("gather", test=lambda c: c.root and any(t.is_conj() for t in c.outputs)),
          effects.ignoring_lazy_bits("write"), 1, INEXPLICABLE),
    Fault("senders_transpose_ignored", "reduce reads transposed bfloat16 as stored, off the root",
          When("reduce", "bfloat16", test=lambda c: not c.is_root and _is_transposed(c.inputs[0])),
          effects.reading_flat(), 1, "strides_ignored"),
    Fault("packing_drops_offset", "all_to_all_single packs strided input from the storage's start",
          When("all_to_all_single", test=_strided_input), {"read": _read_from_start_of_storage}, 1,
          "none offset_ignored"),
    Fault("planes_share_row_pitch", "all_gather_single packs a 3-D slice with its row pitch alone",
          When("all_gather_single", test=lambda c: _has_gaps_between_planes(c.inputs[0])),
          {"read": _read_with_one_pitch}, 1, "none strides_ignored"),
    Fault("views_filled_by_address", "all_gather fills views of one buffer in order of address",
          When("all_gather", test=_outputs_share_storage),
          effects.with_call(outputs=_outputs_by_address), 1, "slots_permuted"),

    Fault("reduce_scatter_loses_strided", "reduce_scatter leaves a strided result in a copy",
          When("reduce_scatter", test=_strided_output), effects.writing_nothing(), 2, "untouched"),
    Fault("bfloat16_reduce_lost", "reduce widens bfloat16 and never copies the result back",
          When("reduce", "bfloat16"), effects.writing_nothing(), 2, "untouched"),
    Fault("leaf_broadcast_lost", "broadcast into a tensor that requires grad fills a clone",
          When("broadcast", test=lambda c: c.outputs[0].requires_grad),
          effects.writing_nothing(), 2, "untouched"),
    Fault("misaligned_result_lost", "all_reduce stages a misaligned tensor, and leaves it there",
          When("all_reduce", test=lambda c: _is_plain(c) and c.outputs[0].data_ptr() % 16),
          effects.writing_nothing(), 2, "untouched"),
    Fault("async_strided_lost", "An asynchronous all_reduce leaves a strided result in a copy",
          When("all_reduce", test=lambda c: c.is_async and _strided_output(c)),
          effects.writing_nothing(), 2, "untouched"),
    Fault("coalesced_third_lost", "all_gather_coalesced copies back two tensors at most",
          When("all_gather_coalesced", test=lambda c: c.position >= 2),
          effects.writing_nothing(), 2, "untouched"),
    Fault("gather_rebinds_list", "gather puts new tensors into the caller's list",
          When("gather", "float64"), {"admit": _rebind_outputs}, 2),
    Fault("bool_all_gather_lost", "all_gather casts bool to uint8, and fills the casts",
          When("all_gather", "bool"), effects.writing_nothing(), 2, "untouched"),
    Fault("inference_tensor_lost", "all_to_all_single fills a clone of an inference tensor",
          When("all_to_all_single", test=lambda c: c.outputs[0].is_inference()),
          effects.writing_nothing(), 2, "untouched"),
    Fault("other_root_strided_lost", "gather leaves strided results in copies, unless to rank 0",
          When("gather", test=lambda c: c.root and _strided_output(c)),
          effects.writing_nothing(), 2, "untouched"),
    Fault("large_any_source_lost", "recv from any source leaves over 64 KiB in a staging buffer",
          When("recv", test=lambda c: c.root is None and c.bytes > 1 << 16),
          effects.writing_nothing(), 2, "untouched"),
    Fault("in_place_gather_lost", "all_gather_single fills a copy if its output holds its input",
          When("all_gather_single", test=_input_lies_in_output), effects.writing_nothing(), 2,
          "untouched"),
    Fault("large_strided_exchange_lost", "all_to_all leaves strided results over 32 KiB in copies",
          When("all_to_all", test=lambda c: _strided_output(c) and c.bytes > 1 << 15),
          effects.writing_nothing(), 2, "untouched"),
    Fault("subgroup_half_share_lost", "A sub-group's float16 reduce_scatter_single fills a copy",
          When("reduce_scatter_single", "float16", test=lambda c: c.place.is_subgroup),
          effects.writing_nothing(), 2, "untouched"),
    Fault("gather_into_chunks_lost", "gather fills a copy if its outputs are chunks of one tensor",
          When("gather", test=_outputs_are_chunks), effects.writing_nothing(), 2, "untouched"),
    Fault("padded_slots_lost", "An uneven bfloat16 all_gather leaves its shorter slots in copies",
          When("all_gather", "bfloat16"), {"write": _write_longest_slots}, 2,
          "untouched tail_untouched"),
    Fault("any_source_strided_lost", "recv from any source leaves a strided result in a copy",
          When("recv", test=lambda c: c.root is None and _strided_output(c)),
          effects.writing_nothing(), 2, "untouched"),

    Fault("premul_scales_input", "reduce_scatter_single applies PREMUL_SUM's factor in place",
          When("reduce_scatter_single", op="PREMUL_SUM"),
          effects.spoiling_inputs(lambda c, values: steps.scaled(values, c.factor)), 3),
    Fault("int8_word_overrun", "int8 broadcast writes whole words, past the tensor's end",
          When("broadcast", "int8", test=_is_plain),
          effects.also_zeroing(lambda t: t.numel(), lambda t: -t.numel() % 4), 3),
    Fault("gather_underrun", "gather clears the element before each output, on the last root",
          When("gather", test=lambda c: c.is_last_rank),
          effects.also_zeroing(lambda t: -1, lambda t: 1), 3),
    Fault("all_to_all_clears_gaps", "all_to_all clears the gaps of a strided output",
          When("all_to_all", test=_strided_output),
          effects.also_zeroing(lambda t: 0, lambda t: t.numel()), 3),
    Fault("large_input_as_scratch", "all_to_all_single uses an input of 1 MiB as scratch space",
          When("all_to_all_single", test=lambda c: c.bytes >= 1 << 20),
          effects.spoiling_inputs(lambda c, values: values[::-1]), 3),
    Fault("output_flattened", "all_gather_single leaves its output with one dimension",
          When("all_gather_single", test=_is_plain), {"write": _write_and_flatten}, 3),
    Fault("large_recv_overrun", "recv rounds more than 4 KiB up to a multiple of 64 bytes",
          When("recv", test=lambda c: _is_plain(c) and c.bytes > 4096),
          effects.also_zeroing(lambda t: t.numel(), lambda t: -t.nbytes % 64 // t.itemsize), 3),
    Fault("subgroup_scatter_clears", "In a sub-group, scatter clears the root's inputs",
          When("scatter", test=lambda c: c.place.is_subgroup),
          effects.spoiling_inputs(lambda c, values: steps.scaled(values, 0)), 3),
    Fault("avg_divides_input", "reduce_scatter divides bfloat16 inputs in place for AVG",
          When("reduce_scatter", "bfloat16", "AVG"),
          effects.spoiling_inputs(lambda c, values: steps.divided(values, c.size)), 3),
    Fault("ring_of_three_clears_input", "On 3 ranks, reduce_scatter_single clears an int32 input",
          When("reduce_scatter_single", "int32", test=lambda c: c.size == 3),
          effects.spoiling_inputs(lambda c, values: np.zeros_like(values)), 3),
    Fault("half_pair_overrun", "scatter writes float16 in pairs, past the end of an odd count",
          When("scatter", "float16", test=_is_plain),
          effects.also_zeroing(lambda t: t.numel(), lambda t: t.numel() % 2), 3),
    Fault("uneven_slots_overrun", "An uneven all_gather rounds each slot up to 16 bytes",
          When("all_gather",
               test=lambda c: _is_plain(c) and len({t.numel() for t in c.outputs}) > 1),
          effects.also_zeroing(lambda t: t.numel(), lambda t: -t.nbytes % 16 // t.itemsize), 3),
    Fault("product_kept_in_input", "The last rank's reduce_scatter multiplies into its own input",
          When("reduce_scatter", op="PRODUCT", test=lambda c: c.is_last_rank and c.size > 1),
          {"write": _write_to_own_input_too}, 3),
    Fault("async_gather_recycles_input", "An asynchronous int64 gather clears the senders' inputs",
          When("gather", "int64", test=lambda c: c.is_async and not c.is_root),
          effects.spoiling_inputs(lambda c, values: np.zeros_like(values)), 3),
    Fault("ring_padding_overrun", "On 3 ranks, all_reduce pads over 16 KiB to thirds in place",
          When("all_reduce", test=lambda c: c.size == 3 and _is_plain(c) and c.bytes > 1 << 14),
          effects.also_zeroing(lambda t: t.numel(), lambda t: -t.numel() % 3), 3),
    Fault("any_source_header_underrun", "recv from any source clears the element before an int32",
          When("recv", "int32", test=lambda c: c.root is None and _is_plain(c)),
          effects.also_zeroing(lambda t: -1, lambda t: 1), 3),
    Fault("large_send_swaps_input", "From 32 KiB, send leaves an int64 input in network byte order",
          When("send", "int64", test=lambda c: c.bytes >= 1 << 15),
          effects.spoiling_inputs(lambda c, values: values.byteswap()), 3),
    Fault("halving_reuses_input", "On 4 ranks, shares from 512 KiB land in the input's start too",
          When("reduce_scatter_single",
               test=lambda c: c.size == 4 and c.rank and c.bytes >= 1 << 19 and _is_plain(c)),
          {"write": _write_through_start_of_input}, 3),
    Fault("empty_slot_takes_one", "all_to_all clears the element at which an empty output lies",
          When("all_to_all", test=lambda c: _is_plain(c) and not c.count),
          {"write": _write_at_least_one}, 3),
    Fault("large_half_avg_prescales", "From 256 KiB, reduce_scatter_single divides float16 input",
          When("reduce_scatter_single", "float16", "AVG", lambda c: c.bytes >= 1 << 18),
          effects.spoiling_inputs(lambda c, values: steps.divided(values, c.size)), 3),
]  # fmt: skip
