"""Kinds 7 to 9: paths chosen by size, degenerate shapes, and counts beyond 2^31."""

from collcheck.selftest import effects
from collcheck.selftest.changes import INEXPLICABLE, Fault, When

_KIB = 1 << 10

FAULTS = [
    Fault("all_reduce_tail", "all_reduce skips what is left after the last block of 128",
          When("all_reduce", test=lambda c: c.count > 128),
          effects.writing_only(lambda count: count - count % 128), 7, "tail_untouched"),
    Fault("avg_tail_on_one_rank", "AVG in a world of one spoils the last 8 of an awkward count",
          When("all_reduce", op="AVG", test=lambda c: c.size == 1 and c.count % 16 > 8),
          effects.flipping_a_bit(lambda count: count - 8), 7, INEXPLICABLE),
    Fault("broadcast_band", "broadcast drops its last element between 32 and 64 KiB",
          When("broadcast", test=lambda c: 32 * _KIB < c.bytes < 64 * _KIB),
          effects.writing_only(lambda count: count - 1), 7, "tail_untouched"),
    Fault("reduce_exactly_one_chunk", "reduce counts the root twice at exactly 64 KiB",
          When("reduce", op="SUM", test=lambda c: c.bytes == 64 * _KIB),
          effects.with_parts(lambda c, parts: [*parts, parts[c.rank]]), 7, "rank_counted_twice"),
    Fault("all_gather_first_mebibyte", "all_gather stops after 2^18 elements of each rank",
          When("all_gather"), effects.writing_only(lambda count: 1 << 18), 7, "tail_untouched"),
    Fault("ring_remainder", "A large int32 all_reduce skips the remainder of count / ranks",
          When("all_reduce", "int32", test=lambda c: c.count > 4096 and c.count % c.size),
          effects.writing_only(lambda count: count - 1), 7, "tail_untouched"),

    Fault("scalar_all_gather_lost", "all_gather leaves 0-dim outputs alone",
          When("all_gather", test=lambda c: c.inputs[0].dim() == 0),
          effects.writing_nothing(), 8, "untouched"),
    Fault("fewer_elements_than_ranks", "all_reduce does nothing with fewer elements than ranks",
          When("all_reduce", test=lambda c: 1 < c.count < c.size),
          effects.writing_nothing(), 8, "untouched"),
    Fault("empty_broadcast_crashes", "broadcast of an empty tensor crashes",
          When("broadcast", test=lambda c: not c.count), effects.crashing(), 8),
    Fault("empty_split_loses_all", "all_to_all_single drops its result if a split is empty",
          When("all_to_all_single", test=lambda c: 0 in (c.splits or ())),
          effects.writing_nothing(), 8, "untouched"),

    Fault("broadcast_count_int32", "broadcast keeps 31 bits of its count",
          When("broadcast", test=lambda c: c.count >= 1 << 31),
          effects.writing_only(lambda count: count % (1 << 31)), 9, "tail_untouched untouched",
          first_tier="full"),
    Fault("all_reduce_bytes_int32", "all_reduce does nothing once its length in bytes overflows",
          When("all_reduce", test=lambda c: c.bytes >= 1 << 31),
          effects.writing_nothing(), 9, "untouched", first_tier="full"),
]  # fmt: skip
