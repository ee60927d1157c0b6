"""DistributedDataParallel, alone and with each communication hook that torch ships."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from collcheck.testing import (
    Cell,
    CellWorld,
    MissingApiError,
    current_rank,
    dist_fn,
    into_backend,
    lookup,
    step,
)

from .compare import Tensors, check_program, error_of_a_mean
from .data_parallel import Plan, bounds_for, model_of, optimizer_of, plan_for, reference, train
from .meshes import own_group
from .torch_api import api, tensor_of, world_group

_POWER_SGD_ERROR = 2.0**-16  # a few dozen roundings, in two products and a normalization


def replicated(model: Any, **options: Any) -> Any:
    import torch

    with step("wrap in DistributedDataParallel"):
        return into_backend(torch.nn.parallel.DistributedDataParallel, model, **options)


def shipped(name: str) -> Any:
    return api(f"algorithms.ddp_comm_hooks.{name}")


def _registered(model: Any, state: object, hook: Callable[..., Any]) -> Any:
    wrapped = replicated(model)
    # torch refuses a bfloat16 hook by its name, unless the backend is one that it knows.
    wrapped.register_comm_hook(state, lambda state, bucket: hook(state, bucket))
    return wrapped


def _plain(model: Any, plan: Plan) -> Any:
    return replicated(model)


def _stateless(name: str, model: Any, plan: Plan) -> Any:
    return _registered(model, None, shipped(name))


def _compressing(name: str, model: Any, plan: Plan) -> Any:
    return _registered(model, None, shipped(name)(shipped("default_hooks:allreduce_hook")))


def _built_in(name: str, model: Any, plan: Plan) -> Any:
    wrapped = replicated(model)
    wrapped._register_builtin_comm_hook(getattr(lookup("BuiltinCommHookType"), name))
    return wrapped


def _power_sgd(model: Any, plan: Plan) -> Any:
    state = shipped("powerSGD_hook:PowerSGDState")(None, start_powerSGD_iter=2)
    return _registered(model, state, shipped("powerSGD_hook:powerSGD_hook"))


def _post_local_sgd(model: Any, plan: Plan) -> Any:
    subgroup = own_group(plan.groups[1])
    state = shipped("post_localSGD_hook:PostLocalSGDState")(None, subgroup, start_localSGD_iter=1)
    return _registered(model, state, shipped("post_localSGD_hook:post_localSGD_hook"))


def _quantizing(name: str, model: Any, plan: Plan) -> Any:
    """These hooks read a future in a way that works on NCCL, and that no document promises."""
    size = current_rank().size
    own, *outputs = (tensor_of(np.ones(2)) for _ in range(size + 1))
    work = dist_fn("all_gather")(outputs, own, world_group(), async_op=True)
    value = into_backend(lambda: work.get_future().wait())
    if not value or getattr(value[0], "shape", None) != (size, 2):
        raise MissingApiError(
            "torch's quantization hooks need all_gather's future to hold the outputs as one stack"
        )
    return _stateless(f"quantization_hooks:{name}", model, plan)


def _then_optimizer(model: Any, plan: Plan) -> Any:
    import torch

    wrapped = replicated(model)
    wrapped._register_fused_optim(torch.optim.SGD, plan.learning_rate)
    return wrapped


def _require_streams(hook: str) -> None:
    context = current_rank()
    if context.device.type == "cpu" or not hasattr(context.adapter.device_module, "Stream"):
        raise MissingApiError(f"torch's {hook} hook needs an accelerator with streams")


def _optimizer_in_backward(model: Any, plan: Plan) -> Any:
    import torch

    _require_streams("optimizer-in-backward")
    apply = api("optim:_apply_optimizer_in_backward")
    apply(torch.optim.SGD, model.parameters(), {"lr": plan.learning_rate}, register_hook=False)
    return replicated(model)


def _mixed_precision(model: Any, plan: Plan) -> Any:
    import torch

    _require_streams("mixed precision")
    policy = torch.nn.parallel.distributed._MixedPrecision(torch.float16, torch.float16)
    wrapped = replicated(model, mixed_precision=policy)
    # torch's own gradients are garbage in the first pass, even on a single rank.
    with step("a first pass in mixed precision"):
        torch.cat(wrapped(tensor_of(plan.inputs[0, 0])), dim=1).sum().backward()
    model.zero_grad(set_to_none=True)
    return wrapped


def _plan_in_backward(world: CellWorld) -> Plan:
    return replace(plan_for(world), updates_in_backward=True)


def _plan_alone(world: CellWorld) -> Plan:
    alone = [[rank] for rank in range(world.size)]
    return replace(plan_for(world), groups={0: alone, 1: alone})


def _plan_in_pairs(world: CellWorld) -> Plan:
    ranks = list(range(world.size))
    return replace(plan_for(world), groups={1: [ranks[at : at + 2] for at in ranks[::2]]})


def _plan_of_rank_one(world: CellWorld) -> Plan:
    """PowerSGD loses nothing of a gradient of rank one. It compresses from the third step on."""
    plan = plan_for(world, steps=4, widths=[8], features=8)
    inputs = np.broadcast_to(np.arange(8.0) % 3 + 1, plan.inputs.shape)
    return replace(plan, inputs=inputs)


def _quantization_bounds(plan: Plan) -> list[Tensors]:
    """One level of 255, over a range that holds every gradient. There is only one step."""
    slope = max(np.abs(values).max() for values in plan.grad_outputs.values())
    level = np.array(2 * slope * plan.inputs.sum(axis=2).max() / 255)
    return [{name: level for name in each if "." in name} for each in reference(plan)]


class Hook(NamedTuple):
    description: str
    wrap: Callable[[Any, Plan], Any]
    dtype: str = "float32"  # in which the gradients travel
    plan: Callable[[CellWorld], Plan] = plan_for
    error: float = 0  # of the hook's own arithmetic


_ONE_STEP = partial(plan_for, steps=1)
HOOKS = {
    "plain": Hook("No hook.", _plain),
    "allreduce": Hook("`allreduce_hook`.", partial(_stateless, "default_hooks:allreduce_hook")),
    "fp16_compress": Hook(
        "`fp16_compress_hook`.", partial(_stateless, "default_hooks:fp16_compress_hook"), "float16"
    ),
    "bf16_compress": Hook(
        "`bf16_compress_hook`.", partial(_stateless, "default_hooks:bf16_compress_hook"), "bfloat16"
    ),
    "fp16_wrapper": Hook(
        "`fp16_compress_wrapper` around `allreduce_hook`.",
        partial(_compressing, "default_hooks:fp16_compress_wrapper"),
        "float16",
    ),
    "bf16_wrapper": Hook(
        "`bf16_compress_wrapper` around `allreduce_hook`.",
        partial(_compressing, "default_hooks:bf16_compress_wrapper"),
        "bfloat16",
    ),
    "builtin_allreduce": Hook("The C++ hook `ALLREDUCE`.", partial(_built_in, "ALLREDUCE")),
    "builtin_fp16_compress": Hook(
        "The C++ hook `FP16_COMPRESS`.", partial(_built_in, "FP16_COMPRESS"), "float16"
    ),
    # batched_powerSGD_hook has no cell: it fails an assertion of its own, on any backend.
    "power_sgd": Hook(
        "`powerSGD_hook`.", _power_sgd, plan=_plan_of_rank_one, error=_POWER_SGD_ERROR
    ),
    "post_local_sgd": Hook(
        "`post_localSGD_hook`, with sub-groups of two ranks.", _post_local_sgd, plan=_plan_in_pairs
    ),
    "quantize_per_tensor": Hook(
        "`quantization_pertensor_hook`.",
        partial(_quantizing, "quantization_pertensor_hook"),
        "uint8",
        _ONE_STEP,
    ),
    "quantize_per_channel": Hook(
        "`quantization_perchannel_hook`.",
        partial(_quantizing, "quantization_perchannel_hook"),
        "uint8",
        _ONE_STEP,
    ),
    "noop": Hook(
        "`noop_hook`, so each rank keeps its own gradients.",
        partial(_stateless, "debugging_hooks:noop_hook"),
        plan=_plan_alone,
    ),
    "then_optimizer": Hook(
        "DDP runs the optimizer after each bucket's all_reduce.",
        _then_optimizer,
        plan=_plan_in_backward,
    ),
    "optimizer_in_backward": Hook(
        "`_apply_optimizer_in_backward`.", _optimizer_in_backward, plan=_plan_in_backward
    ),
    "mixed_precision": Hook(
        "DDP's own `mixed_precision` option, with float16.", _mixed_precision, "float16", _ONE_STEP
    ),
}


def train_replica(rank: int, wrap: Callable[[Any, Plan], Any], plan: Plan) -> Tensors:
    model = model_of(plan, offset=rank)  # wrapping must replace these with rank 0's
    wrapped = wrap(model, plan)
    optimizer = None if plan.updates_in_backward else optimizer_of(model, plan)
    try:
        return train(model, wrapped, optimizer, plan)
    except RuntimeError as error:
        is_in_python = type(world_group()) is not lookup("ProcessGroup")
        if is_in_python and "allreduce should return TensorList" in str(error):
            raise MissingApiError("torch's C++ hook cannot read a future made in Python") from None
        raise


def check_hook(world: CellWorld, cell: Cell) -> None:
    hook = HOOKS[cell["variant"]]
    plan = hook.plan(world)
    if hook.dtype == "uint8":
        bounds = _quantization_bounds(plan)
    else:
        bounds = bounds_for(plan, hook.error + error_of_a_mean(world, hook.dtype))
    expected = reference(plan)
    check_program(
        world, "workload.training", train_replica, hook.wrap, plan, expected=expected, bounds=bounds
    )
