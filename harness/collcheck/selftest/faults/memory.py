"""Kinds 1 to 3: layouts ignored, results lost, and memory overwritten."""

from collcheck.selftest import effects, steps
from collcheck.selftest.call import Call, Tensor
from collcheck.selftest.changes import INEXPLICABLE, Fault, When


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
]  # fmt: skip
