"""ZeroRedundancyOptimizer: each rank updates some of the parameters, and broadcasts them."""

from dataclasses import replace
from typing import Any

from collcheck.testing import Cell, CellWorld, MissingApiError, on_host, step

from .compare import Tensors, check_program, error_of_a_mean
from .data_parallel import Plan, bounds_for, model_of, plan_for, reference, train
from .ddp_hooks import replicated, shipped
from .torch_api import api

_HOOKS = {"overlap": "hook_with_zero_step", "interleaved": "hook_with_zero_step_interleaved"}
VARIANTS = {
    "plain": "Two steps of SGD with momentum.",
    "bucket_view": "`parameters_as_bucket_view=True`.",
    "consolidate": "`consolidate_state_dict()` collects the optimizer's state on rank 0.",
    "overlap": "The step overlaps with DDP, through `hook_with_zero_step`.",
    "interleaved": "The step overlaps with DDP, through `hook_with_zero_step_interleaved`.",
}


def train_with_zero(rank: int, variant: str, plan: Plan) -> Tensors:
    import torch

    model = model_of(plan, offset=rank)
    wrapped = replicated(model)
    optimizer = api("optim:ZeroRedundancyOptimizer")(
        model.parameters(),
        torch.optim.SGD,
        parameters_as_bucket_view=variant == "bucket_view",
        overlap_with_ddp=variant in _HOOKS,
        lr=plan.learning_rate,
        momentum=plan.momentum,
    )
    if variant in _HOOKS:
        wrapped.register_comm_hook(None, _overlapping_hook(_HOOKS[variant], wrapped, optimizer))
    seen = train(model, wrapped, None if variant in _HOOKS else optimizer, plan)
    if variant == "consolidate":
        with step("consolidate the optimizer's state"):
            optimizer.consolidate_state_dict(to=0)
        states = optimizer.state_dict()["state"] if rank == 0 else {}
        names = list(plan.parameters)
        seen |= {
            f"the momentum of {names[i]}": on_host(s["momentum_buffer"]) for i, s in states.items()
        }
    return seen


def _overlapping_hook(name: str, wrapped: Any, optimizer: Any) -> Any:
    try:
        make = shipped(f"ddp_zero_hook:{name}")
        return make(shipped("default_hooks:allreduce_hook"), wrapped, optimizer)
    except RuntimeError as error:
        # torch refuses by the backend's name, before any call.
        if "Overlapping DDP with ZeRO" in str(error):
            raise MissingApiError(str(error)) from None
        raise


def _with_momentum(ranks: list[Tensors], plan: Plan) -> list[Tensors]:
    """Adds the state that rank 0 collects after two steps."""
    for seen in ranks[:1]:
        for name in plan.parameters:
            first, second = (seen[f"the gradient of {name} in step {index}"] for index in (1, 2))
            seen[f"the momentum of {name}"] = plan.momentum * first + second
    return ranks


def check_zero(world: CellWorld, cell: Cell) -> None:
    variant, plan = cell["variant"], replace(plan_for(world), momentum=0.5)
    if variant in _HOOKS:
        # These hooks wait until DistributedDataParallel has settled its buckets.
        plan = replace(plan_for(world, steps=4), updates_in_backward=True, idle_steps=2)
    expected, bounds = reference(plan), bounds_for(plan, error_of_a_mean(world))
    if variant == "consolidate":
        expected, bounds = _with_momentum(expected, plan), _with_momentum(bounds, plan)
    check_program(
        world, "workload.training", train_with_zero, variant, plan, expected=expected, bounds=bounds
    )
