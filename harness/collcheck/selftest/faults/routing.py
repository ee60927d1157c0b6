"""Kind 10: roots, the order of slots, and group ranks against global ranks."""

from collcheck.selftest import effects
from collcheck.selftest.call import Call
from collcheck.selftest.changes import Fault, When


def _global_root(call: Call) -> int:
    return call.place.members[call.root or 0] % call.size


def _in_subgroup(call: Call) -> bool:
    return call.place.is_subgroup


FAULTS = [
    Fault("broadcast_last_root", "broadcast from the last rank comes from rank 0",
          When("broadcast", test=lambda c: c.root == c.size - 1),
          effects.with_call(root=lambda c: 0), 10, "wrong_root"),
    Fault("float16_reduce_to_zero", "float16 reduce always delivers to rank 0",
          When("reduce", "float16"), effects.with_call(root=lambda c: 0), 10,
          "wrong_root untouched"),
    Fault("all_gather_ring_order", "all_gather fills its slots starting from the rank's own",
          When("all_gather", "int64"),
          effects.with_parts(lambda c, parts: parts[c.rank :] + parts[: c.rank]), 10,
          "slots_permuted"),
    Fault("gather_root_first", "gather puts the root's data first",
          When("gather"),
          effects.with_parts(lambda c, p: [p[c.rank], *p[: c.rank], *p[c.rank + 1 :]]), 10,
          "slots_permuted"),
    Fault("subgroup_global_root", "broadcast in a sub-group takes the global rank for the root",
          When("broadcast", test=_in_subgroup), effects.with_call(root=_global_root), 10,
          "wrong_root"),
    Fault("subgroup_avg_divisor", "AVG in a sub-group divides by one more than its highest rank",
          When(op="AVG", test=_in_subgroup),
          effects.dividing_by(lambda c: c.place.members[-1] + 1), 10, "wrong_divisor"),
    Fault("fourth_rank_left_out", "reduce_scatter_single sums only three ranks",
          When("reduce_scatter_single", op="SUM"),
          effects.with_parts(lambda c, parts: parts[:3]), 10, "rank_left_out"),
    Fault("tags_ignored", "Messages pair up in order, whatever their tags",
          When("send recv"), effects.with_call(tag=lambda c: 0), 10, "slots_permuted"),
]  # fmt: skip
