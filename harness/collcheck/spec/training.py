"""A few steps of data-parallel training as plain data: the plan, and what a replica saw."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from collcheck.spec.dtypes import Array
from collcheck.spec.payloads import Pair, Sample, TensorOf, mapped

FEATURES = 8

Named = dict[str, Array]


class Batch(NamedTuple):
    """One rank's data for one pass. The loss is the sum of each layer's output times its slope."""

    inputs: Array
    slopes: dict[str, Array]  # by layer; a layer that is not named goes unused
    syncs: bool = True  # else the pass runs under no_sync, and its gradients accumulate


@dataclass
class Plan:
    states: list[Named]  # each rank's parameters and buffers before it is wrapped
    passes: list[list[Batch]]  # for each pass, every rank's batch
    options: dict[str, Any] = field(default_factory=dict)  # for the wrapper's constructor
    devices: int = 0  # how many go into device_ids
    autocasts: bool = False


@dataclass
class Pass:
    outputs: Named | str  # by layer, or a portrait of what came back in their place
    gradients: Named = field(default_factory=dict)
    parameters: Named = field(default_factory=dict)  # after the update


@dataclass
class Diary:
    """What one replica saw."""

    wrapped_state: Named
    syncs_buffers: bool
    device: str
    passes: list[Pass] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)  # portraits of what reached the module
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
