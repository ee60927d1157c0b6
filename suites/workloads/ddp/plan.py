"""A few steps of data-parallel training as plain data: the plan, and what a replica saw."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from collcheck.testing import Array, Pair, Rng, Sample, TensorOf, mapped

FEATURES = 8
VARIANTS = {
    "plain": "Three training steps with the default options.",
    "buckets": "Many small buckets and a large one, with `gradient_as_bucket_view=True`.",
    "device_ids": "The wrapper gets `device_ids`.",
    "unused": "`find_unused_parameters=True`, and the ranks use different layers.",
    "no_sync": "Gradients accumulate under `no_sync()`.",
    "autocast": "The forward pass runs under `torch.autocast`.",
}
_WIDTHS = {"a": 3, "b": 33, "c": 1, "d": 129}
_OVER_THE_FIRST_BUCKET = 33001  # rows; older releases fill 1 MiB first, whatever the cap
_ROWS = 2

StateDict = dict[str, Array]


class Batch(NamedTuple):
    """One rank's data for one pass. The loss is the sum of each layer's output times its slope."""

    inputs: Array
    grad_outputs: dict[str, Array]  # by layer; a layer that is not named goes unused
    syncs: bool = True  # else the pass runs under no_sync, and its gradients accumulate


@dataclass
class Plan:
    states: list[StateDict]  # each rank's parameters and buffers before it is wrapped
    passes: list[list[Batch]]  # for each pass, every rank's batch
    options: dict[str, Any] = field(default_factory=dict)  # for the wrapper's constructor
    devices: int = 0  # how many go into device_ids
    autocasts: bool = False


@dataclass
class Pass:
    outputs: StateDict | str  # by layer, or the canonical text of what came back in their place
    gradients: StateDict = field(default_factory=dict)
    parameters: StateDict = field(default_factory=dict)  # after the update


@dataclass
class ReplicaTrace:
    """What one replica saw."""

    wrapped_state: StateDict
    syncs_buffers: bool
    device: str
    passes: list[Pass] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)  # the canonical text of what reached the module
    dtypes: tuple[str, str] = ("", "")  # of the output, and of the same layer's unwrapped


def extras(device: str) -> list[Any]:
    """What real batches carry besides the inputs, with its tensors on a device."""

    def placed(value: Any) -> Any:
        if isinstance(value, range):
            raw = np.array(value, np.float32).tobytes()
            return TensorOf("float32", (len(value),), raw, device)
        return value

    nested = [range(2), (range(3), [range(4, 6)]), Pair(range(1), {"mask": range(7, 9)})]
    empty: list[object] = [[], (), {}]
    host_only = ["name.jpg", None, 7, 0.5, b"\0", np.arange(3), Sample("meta", [1, 2]), *empty]
    return [mapped(nested, placed), host_only]


def plan_for(variant: str, ranks: int, seed: int) -> Plan:
    """Every product and sum of one rank stays a whole number below 256, exact even in bfloat16."""
    rng = Rng("replicas", seed, variant)
    # Every rank gets the whole plan, so in a large world the wide layer shrinks.
    wide = _OVER_THE_FIRST_BUCKET * 4 // max(ranks, 4)
    widths = _WIDTHS | ({"b": wide} if variant == "buckets" else {})

    def drawn(top: int, *shape: int) -> Array:
        return rng.up_to(top, shape).astype(np.float32)

    def state() -> StateDict:
        weights = {f"{name}.weight": drawn(4, width, FEATURES) for name, width in widths.items()}
        biases = {f"{name}.bias": drawn(9, width) for name, width in widths.items()}
        return weights | biases | {"mean": drawn(999, 5), "count": rng.between(1, 999, (1,))}

    def batch(index: int, rank: int) -> Batch:
        # One layer is used by every rank, two by ranks that take turns, and one by none.
        used = ["a", "bc"[(index + rank) % 2]] if variant == "unused" else list(widths)
        grad_outputs = {name: drawn(9, _ROWS, widths[name]) for name in used}
        return Batch(
            drawn(7, _ROWS, FEATURES), grad_outputs, variant != "no_sync" or index in (2, 4)
        )

    options: dict[str, dict[str, object]] = {
        "buckets": {"bucket_cap_mb": 1e-4, "gradient_as_bucket_view": True},
        "unused": {"find_unused_parameters": True},
    }
    passes = range(5 if variant == "no_sync" else 3)
    return Plan(
        [state() for _ in range(ranks)],
        [[batch(index, rank) for rank in range(ranks)] for index in passes],
        options.get(variant, {}),
        devices=int(variant == "device_ids"),
        autocasts=variant == "autocast",
    )
