"""What each tier can afford. The checks say what has a meaning, and this table says what runs.

`take` names the cells that tiers have. `give` sets what a check reads from `cell.budget`, and
`PerTier` holds its values for smoke, standard and full. The main world size is the run's
smallest of three ranks or more. The smoke tier has only that one, unless `--ranks` adds others.
A check uses the rows under its own name, or else under "SUITE/*", or else under "*".

In short, the smoke tier runs on 3 ranks. It has every dtype on every call that moves data, every
dtype and op on the main reductions, and every form and layout, with a few cases each and tensors
of up to 2 MiB. The rarer ways of calling are tried on float32 and the main calls. The standard tier
adds worlds of 1, 2 and 4 ranks, every pair of traits, every band of sizes, and long runs.
"""

from collections.abc import Sequence
from typing import Any

from collcheck.testing import (
    BITWISE,
    FUNCTIONAL,
    MOVING,
    OPS,
    WIDE_FLOATS,
    PerTier,
    Row,
    collectives,
    give,
    main_size,
    take,
)

from .helpers.calls import (
    COMMON_DTYPES,
    CORE,
    ENTRY_POINTS,
    MAIN_CALLS,
    MAIN_COLLECTIVES,
    MAIN_REDUCTIONS,
    TYPICAL,
    UNCOALESCED,
)
from .helpers.crossings import PAIRS
from .helpers.lengths import between

ALL_TIERS, FROM_STANDARD = ("smoke", "standard", "full"), ("standard", "full")
SMOKE, FULL = ("smoke",), ("full",)
EVERY = None  # as a count
MIB = 1 << 20
FEW = PerTier(1, 3, 9)
PLAIN_OPS = [None, "SUM"]
COLLECTED = ["all_reduce", "all_gather_single", "reduce_scatter_single"]  # by torch, in a block
WAITS = ["async", "wait_twice", "overwrite", "peek", "poll", "future", "timed", "other_thread"]
SHORT, MEDIUM, LONG = between(65, 1 << 10), between(1 << 10, 1 << 14), between(1 << 14, 1 << 17)
TWO_BANDS, THREE_BANDS = [SHORT + MEDIUM, LONG], [SHORT, MEDIUM, LONG]
VARIED_SHAPES = give(
    short_lengths=PerTier(1, 3, 9, other_sizes=(1, 1, 3)),
    bands=PerTier(
        [SHORT + MEDIUM], THREE_BANDS, THREE_BANDS, ([SHORT + MEDIUM], TWO_BANDS, THREE_BANDS)
    ),
    per_band=PerTier(1, 1, 3, other_sizes=(1, 1, 1)),
    longest_bytes=PerTier(0, 2 * MIB, 8 * MIB, other_sizes=(0, 0, 0)),
)
LONG_RUN = give(calls=PerTier(334, 1002, 3006))
FIRST_CALL = [
    give({"mode": "sync"}, is_first_call=PerTier(True, True, True, other_sizes=[False] * 3)),
    give(is_first_call=False),
]
CHEAP_PAIRS = {pair for pair, (_, second) in PAIRS.items() if second not in ("shape", "dtype")}
KERNEL_PAIRS = {pair for pair, axes in PAIRS.items() if "kernel" in axes}
ASYNC_GROUP_PAIRS = {pair for pair, axes in PAIRS.items() if "async_group" in axes}
GROUP_PAIRS = {pair for pair, axes in PAIRS.items() if "group" in axes} | ASYNC_GROUP_PAIRS


def other_sizes(sizes: Sequence[int]) -> Sequence[int]:
    return [size for size in sizes if size not in main_size(sizes)]


def size_for_groups(sizes: Sequence[int]) -> Sequence[int]:
    """In a sub-group too, the order of a reduction matters only from three members on."""
    return [min((size for size in sizes if size >= 4), default=max(sizes))]


def smallest_with_peers(sizes: Sequence[int]) -> Sequence[int]:
    return [min((size for size in sizes if size > 1), default=1)]


def typical(tiers: Sequence[str], **axes: Any) -> list[Row]:
    """The typical pairs of dtype and op, in the main world size."""
    return [
        take(tiers, main_size, dtype=dtype, op=[None, *ops], **axes)
        for dtype, ops in TYPICAL.items()
    ]


MAIN_SIZE, MAIN_SIZE_FROM_STANDARD = take(ALL_TIERS, main_size), take(FROM_STANDARD, main_size)
CORE_IN_SMOKE: list[Row] = [take(SMOKE, main_size, collective=CORE), MAIN_SIZE_FROM_STANDARD]
OBJECTS: list[Row] = [
    take(ALL_TIERS, of=["values", "padding", "groups", "group_ranks"]),
    take(SMOKE, main_size, of=["tensors", "unpicklable"], collective=[None, "all_gather_object"]),
    take(FROM_STANDARD, main_size, of=["tensors", "unpicklable"]),
    take(FULL, lambda sizes: [2], of="huge"),
    give({"of": "values"}, examples=PerTier(5, 15, 45, other_sizes=(5, 5, 5))),
    give(examples=PerTier(3, 9, 27, other_sizes=(3, 3, 3))),
    give(lengths_at_1_mib=PerTier(1, 4, 4, other_sizes=(1, 1, 1))),
]
DDP: list[Row] = [MAIN_SIZE, take(ALL_TIERS, variant="plain"), take(FULL)]
PLAIN_WORKLOAD = take(ALL_TIERS, main_size, variant="plain")
WORKLOAD: list[Row] = [
    PLAIN_WORKLOAD,
    MAIN_SIZE_FROM_STANDARD,
    take(FROM_STANDARD, variant="plain"),
    take(FULL),
]
# A mesh has two real dimensions only from four ranks on.
WORKLOAD_WITH_MESH: list[Row] = [*WORKLOAD, take(FROM_STANDARD, size_for_groups, variant="mesh_2d")]

TABLE: dict[str, list[Row]] = {
    "*": [take(ALL_TIERS)],  # for a check that is not listed below
    "reductions": [
        take(ALL_TIERS, collective=MAIN_REDUCTIONS),
        take(ALL_TIERS, main_size, op="SUM"),
        take(ALL_TIERS, main_size, dtype=["float32", "int64"]),
        # These reach a method of the backend that no other entry point does.
        take(FROM_STANDARD, main_size, collective="all_reduce_coalesced"),
        take(FROM_STANDARD, main_size, collective="functional_reduce_scatter_single"),
        take(FULL),
        VARIED_SHAPES,
        give(refused_shapes=PerTier(1, 2, 2, other_sizes=(1, 1, 2))),
        give(more_rounding_shapes=PerTier(0, 2, 8, other_sizes=(0, 0, 2))),
        # Algorithms are chosen by the world's size and the tensor's.
        give(long_rounding_shapes=PerTier([], [], [], other_sizes=([], [(20011,)], [(20011,)]))),
    ],
    "movement": [take(ALL_TIERS, collective=ENTRY_POINTS), MAIN_SIZE, take(FULL), VARIED_SHAPES],
    "forms": [
        take(ALL_TIERS, dtype="float32", op=PLAIN_OPS),
        *typical(SMOKE, collective=CORE),
        *typical(FROM_STANDARD),
        give(shapes=PerTier(3, 5, 11)),
    ],
    "layouts": [
        take(ALL_TIERS, main_size, layout="sparse_coo"),
        take(SMOKE, main_size, collective=UNCOALESCED, side="all", dtype="float32"),
        take(
            SMOKE, main_size, collective=UNCOALESCED, side="all", layout="conj", dtype="complex64"
        ),
        take(
            SMOKE,
            main_size,
            collective=UNCOALESCED,
            side="one_rank",
            layout="transposed",
            dtype="float32",
        ),
        # Activations and constants are often sent like this.
        take(
            SMOKE,
            main_size,
            collective=MAIN_COLLECTIVES,
            side="input",
            layout=["channels_last", "expanded"],
            dtype="float32",
        ),
        take(FROM_STANDARD, main_size, dtype="float32"),
        take(FROM_STANDARD, main_size, layout="conj", dtype="complex64"),
        take(
            FROM_STANDARD,
            main_size,
            collective=CORE,
            side="all",
            layout=["misaligned", "step", "transposed"],
            dtype=TYPICAL,
        ),
        take(FULL, main_size, side="all", dtype=TYPICAL),
        give({"side": "all", "layout": "columns"}, shapes=5),  # its shapes differ in kind
        give({"side": "all"}, shapes=PerTier(1, 5, 5)),
        give(shapes=PerTier(1, 2, 2)),
    ],
    "layouts/rounding": [
        take(ALL_TIERS, main_size, dtype="float32"),
        take(FROM_STANDARD, main_size, layout="misaligned"),
    ],
    "layouts/unguarded": [
        take(SMOKE, main_size, collective="all_reduce"),
        MAIN_SIZE_FROM_STANDARD,
        give(tries=FEW),
    ],
    "special": [
        take(SMOKE, collective="all_reduce"),
        take(SMOKE, collective=UNCOALESCED, dtype=["float32", "int32", "int64"]),
        take(
            SMOKE,
            collective=[*MAIN_REDUCTIONS, "broadcast", "send"],
            data=["nan", "inf"],
            dtype=WIDE_FLOATS,
            op=[None, "SUM", "MIN"],
        ),
        MAIN_SIZE_FROM_STANDARD,
        take(FROM_STANDARD, collective=CORE, dtype="float32"),
        take(FULL),
        give({"data": "extreme"}, short_shapes=PerTier(1, 1, 3, other_sizes=(0, 0, 1))),
        give(short_shapes=PerTier(0, 1, 3, other_sizes=(0, 0, 1))),
    ],
    "special/uniform": CORE_IN_SMOKE,
    "special/many_values": [
        take(FROM_STANDARD, main_size, collective=MAIN_REDUCTIONS),
        take(FULL, main_size),
    ],
    "special/*": [MAIN_SIZE],
    "sizes": [
        take(ALL_TIERS, main_size, dtype="float32", op=PLAIN_OPS),
        take(ALL_TIERS, collective=ENTRY_POINTS, dtype="float32", op=PLAIN_OPS),
        *typical(SMOKE, collective=CORE),
        *typical(FROM_STANDARD),
        give(guarded=PerTier([True], [True, False], [True, False])),
    ],
    "sizes/short": [
        take(ALL_TIERS, collective="all_reduce"),
        take(SMOKE, collective=ENTRY_POINTS, op=PLAIN_OPS),
        take(FROM_STANDARD, main_size, op=PLAIN_OPS),
        take(FROM_STANDARD, main_size, collective=UNCOALESCED),
        take(FULL),
        give({"op": "SUM"}, lengths=EVERY),
        give(lengths=PerTier(16, EVERY, EVERY)),
    ],
    "sizes/edges": [
        take(ALL_TIERS, collective=ENTRY_POINTS, dtype="float32"),
        take(FROM_STANDARD, main_size, dtype="float32"),
        take(FROM_STANDARD, main_size, collective=CORE, dtype=TYPICAL),
        take(FULL, dtype=TYPICAL),
        give(longest_bytes=PerTier(2 * MIB, 4 * MIB, 16 * MIB)),
        give({"dtype": "float32"}, all_below=PerTier(0, 1 << 30, 1 << 30, (0, 0, 1 << 30))),
        give(all_below=PerTier(0, 2048, 2048, other_sizes=(0, 0, 2048))),
    ],
    "sizes/ladder": [MAIN_SIZE_FROM_STANDARD, give(longest_bytes=PerTier(0, MIB, 4 * MIB))],
    "sizes/powers": [take(FROM_STANDARD, main_size, dtype=["float32", "bfloat16"])],
    "sizes/long": [
        take(FROM_STANDARD, other_sizes, dtype=["float32", "bfloat16", "float16", "int64"]),
        give(longest_bytes=PerTier(0, 2 * MIB, 8 * MIB)),
    ],
    # Each dtype with SUM, and each other op on one dtype. The ladder has float32's SUM.
    "sizes/octaves": [
        take(FROM_STANDARD, main_size, op=PLAIN_OPS, dtype={*COMMON_DTYPES} - {"float32", "bool"}),
        take(FROM_STANDARD, main_size, op={*OPS} - {"SUM", *BITWISE}, dtype="float32"),
        take(FROM_STANDARD, main_size, op=BITWISE, dtype="int32"),
    ],
    "sizes/64MiB": [MAIN_SIZE_FROM_STANDARD],
    "sizes/256MiB": [take(FULL, main_size)],
    "sizes/past_int32": [
        take(FULL, smallest_with_peers, collective=UNCOALESCED, span=["piece", "whole"]),
        take(FULL, size_for_groups, collective=["gather", "scatter"], span="pair"),
    ],
    "crossings": [
        take(SMOKE, main_size, collective="all_reduce", pair=CHEAP_PAIRS - GROUP_PAIRS),
        take(SMOKE, size_for_groups, collective="all_reduce", pair=CHEAP_PAIRS & GROUP_PAIRS),
        take(FROM_STANDARD, main_size, pair={*PAIRS} - GROUP_PAIRS - KERNEL_PAIRS),
        take(FROM_STANDARD, size_for_groups, pair=GROUP_PAIRS - ASYNC_GROUP_PAIRS - KERNEL_PAIRS),
        take(FROM_STANDARD, main_size, collective=MAIN_REDUCTIONS, pair=KERNEL_PAIRS - GROUP_PAIRS),
        take(FROM_STANDARD, size_for_groups, collective=MAIN_REDUCTIONS, pair="group+kernel"),
        take(ALL_TIERS, size_for_groups, collective=MAIN_CALLS, pair=ASYNC_GROUP_PAIRS),
        take(ALL_TIERS, pair=["many", "group+many", "data+many"]),
        take(
            FROM_STANDARD,
            main_size,
            collective=collectives(takes_async_op=True),
            pair="layout+many",
        ),
        give({"pair": "data+many", "collective": MOVING}, calls=PerTier(3, 9, 27)),
        give({"pair": "data+many"}, calls=PerTier(6, 18, 54)),
        give({"collective": MOVING}, calls=PerTier(6, 18, 54)),
        give(calls=PerTier(12, 36, 108), longest_bytes=PerTier(MIB, 2 * MIB, 8 * MIB)),
    ],
    "pairs": [take(FROM_STANDARD, size_for_groups)],
    "exploration": [
        take(ALL_TIERS),
        give({"of": "cases"}, examples=PerTier(40, 120, 360, other_sizes=(13, 40, 120))),
        give(examples=PerTier(8, 24, 72, other_sizes=(2, 8, 24))),
    ],
    "handles": [
        take(ALL_TIERS, mode="async", dtype="float32"),
        take(SMOKE, main_size, mode="async", collective=CORE, dtype=TYPICAL),
        take(
            SMOKE, main_size, mode=WAITS, collective=[*CORE, "isend"], dtype="float32", layout=None
        ),
        # Backends write these out for each collective.
        take(
            SMOKE,
            main_size,
            mode=["overwrite", "peek", "poll", "future"],
            collective=MAIN_CALLS,
            dtype="float32",
            layout=None,
        ),
        take(SMOKE, main_size, form="adjacent", collective=CORE),
        take(ALL_TIERS, mode="in_flight"),
        take(ALL_TIERS, main_size, mode=["overtaking", "side_stream"]),
        take(FROM_STANDARD, main_size, mode="async", dtype=TYPICAL),
        take(FROM_STANDARD, main_size, dtype="float32"),
        take(FROM_STANDARD, main_size, form="adjacent"),
        take(FULL, mode=WAITS, dtype="float32", layout=None),
        give({"form": "adjacent"}, shapes=PerTier(1, 2, 2)),
        give({"mode": "overtaking"}, shapes=FEW),
        give(shapes=PerTier(2, 4, 10, other_sizes=(2, 2, 4))),
        give(calls=PerTier(8, 16, 16, other_sizes=(8, 8, 8)), rounds=FEW),
    ],
    "handles/deep": [
        take(ALL_TIERS, main_size, collective=CORE),
        take(
            ALL_TIERS, main_size, collective=["reduce_scatter_single", "all_to_all_single", "isend"]
        ),
        give({"collective": ["all_reduce", "isend"]}, calls=PerTier(70, 2100, 4200)),
        give(calls=PerTier(70, 270, 2100)),
    ],
    "handles/*": [MAIN_SIZE],
    "state/reused": [
        MAIN_SIZE,
        give({"collective": CORE}, calls=PerTier(130, 390, 1170)),
        give({"collective": MAIN_CALLS}, calls=PerTier(24, 390, 1170), roots=PerTier(1, 2, 2)),
        give({"collective": FUNCTIONAL}, calls=PerTier(4, 12, 36)),
        give(calls=PerTier(24, 72, 216), roots=1),
    ],
    "state/large": [
        take(FROM_STANDARD, main_size, collective=COLLECTED),
        take(FULL, main_size),
        give(calls=PerTier(0, 100, 1000)),
    ],
    "state/agreement": [MAIN_SIZE_FROM_STANDARD, give(calls=PerTier(0, 510, 1530))],
    "state/scalar": [take(FROM_STANDARD, main_size, collective=CORE), LONG_RUN],
    "state/turned": [take(ALL_TIERS, main_size, collective=MAIN_CALLS)],
    "state/successions": CORE_IN_SMOKE,
    "state/each_after_each": [take(FROM_STANDARD)],
    "state/mixed": [
        take(ALL_TIERS),
        give(calls=PerTier(200, 600, 1800, other_sizes=(50, 150, 450))),
    ],
    "state/varied": [
        take(FROM_STANDARD, size_for_groups, collective=MAIN_CALLS),
        take(FULL, size_for_groups),
        give(calls=PerTier(0, 240, 2400)),
    ],
    "state/counters": [
        take(FROM_STANDARD, main_size, collective=["all_reduce", "send"]),
        take(FULL, main_size, collective=MAIN_CALLS),
        give(distances=PerTier([], [256, 1024], [256, 512, 1024, 4096])),
        give(length=PerTier(0, 20001, 70001)),
    ],
    "state/after_refusal": [take(ALL_TIERS, collective=CORE)],
    "state/teardown": [MAIN_SIZE_FROM_STANDARD],
    "state/unused": [MAIN_SIZE_FROM_STANDARD],
    "state/*": [MAIN_SIZE],
    "groups": [take(ALL_TIERS), give(draws=PerTier(2, 3, 3))],
    "groups/alternating": [take(ALL_TIERS, main_size, collective=MAIN_CALLS)],
    "groups/unsorted": [MAIN_SIZE],
    "groups/reused": [MAIN_SIZE],
    "groups/long": [
        take(
            FROM_STANDARD, size_for_groups, collective=[*collectives(takes_async_op=True), "send"]
        ),
        LONG_RUN,
    ],
    "groups/together": [take(ALL_TIERS, collective=CORE), give(rounds=FEW)],
    "groups/first": [MAIN_SIZE_FROM_STANDARD],
    "groups/barrier": [take(ALL_TIERS), *FIRST_CALL],
    # An orderly exit takes a second.
    "groups/destroyed": [
        MAIN_SIZE,
        give(rounds=PerTier(1, 7, 25), exits=PerTier(False, True, True)),
    ],
    "groups/made_by": [take(ALL_TIERS), give(splits=PerTier(2, 4, 10))],
    "barrier": [
        take(ALL_TIERS),
        *FIRST_CALL,
        give({"collective": "barrier", "mode": "sync"}, late_ranks=8),
        give(late_ranks=1),
    ],
    "barrier/long": [take(ALL_TIERS, size_for_groups), give(calls=PerTier(400, 2000, 2000))],
    "barrier/absent": [MAIN_SIZE, give(absent_ranks=FEW)],
    "timeouts": [
        take(ALL_TIERS, main_size, setting="group", mode="async", collective="all_reduce"),
        take(FROM_STANDARD, main_size, collective="all_reduce"),
        take(FROM_STANDARD, main_size, setting="call", mode=["sync", "async"]),
        take(
            FROM_STANDARD, main_size, setting="wait", collective=["isend", "all_gather", "barrier"]
        ),
        take(FROM_STANDARD, main_size, mode="sync", collective="send"),
        take(FULL, main_size),
    ],
    "timeouts/longer": [MAIN_SIZE_FROM_STANDARD],
    "peers/absent": [
        take(
            FROM_STANDARD, main_size, collective=[*ENTRY_POINTS, "barrier", "functional_all_reduce"]
        ),
        take(FULL, main_size),
    ],
    "peers/killed": [
        take(ALL_TIERS, main_size, when="awaited", mode="sync", collective="all_reduce"),
        take(FROM_STANDARD, main_size, when="during", mode="sync"),
        take(
            FROM_STANDARD,
            main_size,
            when="before",
            mode="sync",
            collective=[*MAIN_CALLS, "barrier"],
        ),
        take(FROM_STANDARD, main_size, when="awaited", collective=["all_reduce", "isend"]),
        take(FROM_STANDARD, main_size, when="awaited", mode="sync", collective=["send", "barrier"]),
        take(FULL, main_size),
    ],
    "peers/*": [MAIN_SIZE_FROM_STANDARD],
    "lifetimes": [
        take(ALL_TIERS, main_size, what="tensors", collective="all_gather_single"),
        MAIN_SIZE_FROM_STANDARD,
        give(lengths=PerTier([70001], [257, 70001], [257, 70001, 1000003])),
    ],
    "lifetimes/destroyed": [
        take(FROM_STANDARD, main_size, collective=["all_reduce", "all_gather", "isend"]),
        take(FULL, main_size),
    ],
    # To tell a small leak from torch's log of recent calls takes thousands of them.
    "leaks/calls": [
        take(ALL_TIERS, main_size, collective="all_reduce"),
        MAIN_SIZE_FROM_STANDARD,
        take(FROM_STANDARD, lambda sizes: [min(sizes)], collective=COLLECTED),
        give(tolerance=PerTier(32, 1, 1), least_calls=PerTier(0, 1000, 4000)),
    ],
    "leaks/sizes": [
        take(FROM_STANDARD, main_size, collective=["all_reduce", "all_gather_single", "send"]),
        take(FULL, main_size),
    ],
    "leaks/groups": [take(ALL_TIERS, main_size, kind="world"), MAIN_SIZE_FROM_STANDARD],
    "coalescing": [
        take(ALL_TIERS, main_size, collective=COLLECTED),
        MAIN_SIZE_FROM_STANDARD,
        take(FROM_STANDARD, collective=COLLECTED),
        give(groups=PerTier(1, 3, 3, other_sizes=(1, 1, 3))),
    ],
    "coalescing/mixed_dtypes": [
        take(ALL_TIERS, main_size, collective=COLLECTED),
        MAIN_SIZE_FROM_STANDARD,
    ],
    "coalescing/*": [MAIN_SIZE_FROM_STANDARD],
    "behaviours/bad_arguments": [MAIN_SIZE_FROM_STANDARD],
    "behaviours/*": [MAIN_SIZE],
    "routing": [MAIN_SIZE],
    "objects": OBJECTS,
    "user/object_gather": OBJECTS,
    "topologies/drawn": [take(ALL_TIERS), give(examples=PerTier(8, 24, 72, other_sizes=(8, 8, 8)))],
    "training/ddp": DDP,
    "user/ddp_wrapper": DDP,
    "training/data_parallel": [MAIN_SIZE],
    "training/sync_batch_norm": [MAIN_SIZE],
    "workloads/hsdp": [
        PLAIN_WORKLOAD,
        take(FROM_STANDARD, size_for_groups),
        take(FULL),
    ],
    "workloads/dtensor": WORKLOAD_WITH_MESH,
    "workloads/checkpoint": WORKLOAD_WITH_MESH,
    "workloads/compile": [
        take(FROM_STANDARD, main_size, variant=["plain", "all_to_all"]),
        take(FULL, main_size),
    ],
    "workloads/*": WORKLOAD,
}
