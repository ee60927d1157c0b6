"""Which module and device serve a call. Some set-ups silently use another backend."""

import sys
from types import FrameType

from collcheck.testing import Cell, CellWorld, cells, current_rank, dist_fn


def traced(rank: int, collective: str, size: int) -> tuple[list[str], list[str]]:
    """The modules whose code a call runs, and the types of device that its tensors end up on."""
    import torch

    tensor = torch.ones(4).to(current_rank().device)
    outputs = [torch.zeros(4).to(current_rank().device) for _ in range(size)]
    arguments = [outputs, tensor] if collective == "all_gather" else [tensor]
    function, modules = dist_fn(collective), set()

    def note(frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            modules.add(frame.f_globals.get("__name__", ""))

    earlier = sys.getprofile()
    sys.setprofile(note)
    try:
        function(*arguments)
    finally:
        sys.setprofile(earlier)
    current_rank().adapter.flush()
    return sorted(modules), sorted({each.device.type for each in (tensor, *outputs)})


@cells("routing", collective=["all_reduce", "all_gather"])
def test_calls_reach_the_intended_module_and_device(world: CellWorld, cell: Cell) -> None:
    """Tensors stay on the target's device, and the call enters the module `options.served_by`.

    The module is checked only if the target sets that option.
    """
    name, intended = cell["collective"], world.target.options.get("served_by")
    device = world.target.device.partition(":")[0]
    for rank, (modules, devices) in world.each(traced, name, world.size):
        message = f"on rank {rank} the tensors of {name} are on {', '.join(devices)}, not {device}"
        world.expect(devices == [device], "world.device", message)
        if intended:
            is_served = any(f"{module}.".startswith(f"{intended}.") for module in modules)
            message = f"on rank {rank} {name} never entered {intended}, only {', '.join(modules)}"
            world.expect(is_served, "world.served", message)
