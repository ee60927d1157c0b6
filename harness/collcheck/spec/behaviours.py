"""The choices that torch leaves to a backend. They are reported, and fail only if declared."""

from typing import NamedTuple


class Behaviour(NamedTuple):
    question: str
    choices: tuple[str, ...]


MIXED = "mixed"  # always legal: the answer depends on the position, op, dtype or world size
_ENDINGS = ("returns", "raises", "aborts", "crashes", "waits")

BEHAVIOURS = {
    "accumulation": Behaviour("In which type are partial sums kept?", ("same_type", "wider")),
    "rounding": Behaviour(
        "How is an inexact sum rounded? `truncates` is legal only if declared.",
        ("nearest_even", "nearest_away", "truncates"),
    ),
    "repeatability": Behaviour(
        "Does the same call give the same bits again?", ("repeatable", "varies")
    ),
    "position": Behaviour(
        "Does an element's result depend on its position?", ("independent", "dependent")
    ),
    "size": Behaviour(
        "Does an element's result depend on the tensor's size?", ("independent", "dependent")
    ),
    "avg_method": Behaviour(
        "Does AVG divide the sum, or scale each input first?", ("sums_first", "scales_first")
    ),
    "avg_overflow": Behaviour(
        "What does AVG give where the sum overflows and the mean does not?",
        ("overflows", "finite"),
    ),
    "integer_overflow": Behaviour("What does an overflowing SUM give?", ("wraps", "saturates")),
    "integer_avg": Behaviour(
        "How is an integer mean rounded?", ("truncates", "floors", "nearest", "scales_first")
    ),
    "nan_in_min_max": Behaviour("What do MIN and MAX do with a NaN?", ("propagates", "ignores")),
    "subnormals": Behaviour("What happens to a subnormal sum?", ("kept", "flushed")),
    "infinities": Behaviour(
        "What does a float overflow give? `saturates` is legal only if declared.",
        ("ieee", "saturates"),
    ),
    "complex_parts": Behaviour(
        "Does an infinity in one part of a complex sum leave the other part alone?",
        ("independent", "spreads_nan"),
    ),
    "reduce_others": Behaviour(
        "What do the other ranks' tensors hold after `reduce`?", ("unchanged", "overwritten")
    ),
    "tags": Behaviour(
        "Do tags pair messages? `ignored` is legal only if declared.", ("matched", "ignored")
    ),
    "unpicklable_others": Behaviour(
        "What do the other ranks do when one rank's object cannot be pickled?",
        ("wait", "raise", "return"),
    ),
    "on_timeout": Behaviour("How does a call end at its timeout?", ("raises", "aborts")),
    "on_lost_peer": Behaviour("How does a call end when a peer dies?", ("raises", "aborts")),
    "failed_tensors": Behaviour(
        "What does the tensor of a failed `all_reduce` hold?", ("unchanged", "changed")
    ),
    "new_world": Behaviour(
        "What happens if one rank dies, and the others form a new world?", _ENDINGS
    ),
    "reinitialization": Behaviour(
        "What happens if all ranks leave the world and form it again?", _ENDINGS
    ),
    "world_after_abort": Behaviour(
        "What happens if the world is aborted and formed again?", _ENDINGS
    ),
    "abort": Behaviour("What does `wait()` on pending work do after `abort()`?", _ENDINGS),
    "abort_one_of_two": Behaviour(
        "What does `wait()` do after `abort()`, if another group has pending work too?", _ENDINGS
    ),
    "destroy_pending": Behaviour("What does destroying a group with pending work do?", _ENDINGS),
    "start_pending": Behaviour("What does an async call do while an earlier one waits?", _ENDINGS),
    "mismatch": Behaviour("What happens if the ranks pass different shapes or dtypes?", _ENDINGS),
    "bad_arguments": Behaviour("What happens if a call's arguments are invalid?", _ENDINGS),
    "metric_counts": Behaviour(
        "Up to which value is a summed count exact? Without float64, the limit is 2^24.",
        ("exact_to_2^53", "exact_to_2^24"),
    ),
}
