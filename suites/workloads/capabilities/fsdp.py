"""FSDP2 over all the ranks, and HSDP, which also replicates the shards."""

from dataclasses import replace
from typing import Any, NamedTuple

from collcheck.testing import Cell, CellWorld, MissingApiError, Shape, current_rank

from .compare import Tensors, check_program, error_of_a_mean
from .data_parallel import Plan, bounds_for, model_of, optimizer_of, plan_for, reference, train
from .meshes import mesh_of, shard_of, two_dimensional
from .torch_api import api


class Sharding(NamedTuple):
    description: str
    parameter_dtype: str = "float32"
    reduce_dtype: str = "float32"
    reshards: bool = True  # after the forward pass, so that the backward pass gathers again
    divides_by_factor: bool = False
    only_sums: bool = False
    widths: tuple[int, ...] = ()


VARIANTS = {
    "plain": Sharding("Two training steps in float32."),
    "no_reshard": Sharding("`reshard_after_forward=False`.", reshards=False),
    "large": Sharding("The layers are large.", widths=(20011, 1031, 1)),
    "bfloat16": Sharding("Parameters and reductions are in bfloat16.", "bfloat16", "bfloat16"),
    "bfloat16_float32_reduce": Sharding(
        "Parameters are in bfloat16, and reductions in float32.", "bfloat16"
    ),
    "float16": Sharding("Parameters and reductions are in float16.", "float16", "float16"),
    "only_sums": Sharding("Gradients are reduced with SUM, and not with AVG.", only_sums=True),
    "divide_factor": Sharding(
        "`set_gradient_divide_factor`, for which torch uses PREMUL_SUM.", divides_by_factor=True
    ),
}
HYBRID_VARIANTS = {name: VARIANTS[name] for name in ("plain", "bfloat16", "only_sums")}
_FACTOR = 2


def train_sharded(rank: int, sharding: Sharding, mesh_shape: Shape, plan: Plan) -> Tensors:
    import torch

    fully_shard, policy = api("fsdp:fully_shard"), api("fsdp:MixedPrecisionPolicy")
    _require_streams()
    dtypes = (getattr(torch, each) for each in (sharding.parameter_dtype, sharding.reduce_dtype))
    options = {"mesh": mesh_of(mesh_shape), "reshard_after_forward": sharding.reshards}
    if sharding.parameter_dtype != "float32":
        options["mp_policy"] = policy(*dtypes)
    model = model_of(plan)
    for module in (model.a, model.c, model):  # the root keeps layer b
        fully_shard(module, **options)
        if sharding.divides_by_factor:
            _set(module, "set_gradient_divide_factor", float(_FACTOR))
        if sharding.only_sums:
            _set(module, "set_force_sum_reduction_for_comms", True)
    return train(model, model, optimizer_of(model, plan), plan, f"training on {mesh_shape}")


def _require_streams() -> None:
    """FSDP2 orders its calls with events. torch imitates them on the CPU only since 2.8."""
    import torch

    kind = current_rank().device.type
    if not hasattr(getattr(getattr(torch, kind, None), "Stream", None), "record_event"):
        raise MissingApiError(f"FSDP2 needs streams with events, and torch.{kind} has none")


def _set(module: Any, setter: str, value: object) -> None:
    import torch

    if not hasattr(module, setter):
        raise MissingApiError(f"torch {torch.__version__} has no FSDPModule.{setter}")
    getattr(module, setter)(value)


def _shards(ranks: list[Tensors], mesh_shape: Shape) -> list[Tensors]:
    """Parameters and their gradients, whose names have a dot, are split by rows."""
    placements = [None, 0][-len(mesh_shape) :]
    return [
        {k: shard_of(v, rank, mesh_shape, placements) if "." in k else v for k, v in seen.items()}
        for rank, seen in enumerate(ranks)
    ]


def _check(world: CellWorld, sharding: Sharding, mesh_shape: Shape) -> None:
    # After one update, the outputs no longer fit in 16 bits.
    steps = 2 if sharding.parameter_dtype == "float32" else 1
    plan = plan_for(world, steps, sharding.widths)
    if sharding.divides_by_factor:
        plan = replace(plan, divisor=_FACTOR)
    expected = _shards(reference(plan), mesh_shape)
    bounds = _shards(bounds_for(plan, error_of_a_mean(world, sharding.parameter_dtype)), mesh_shape)
    args = sharding, mesh_shape, plan
    check_program(
        world, "workload.training", train_sharded, *args, expected=expected, bounds=bounds
    )


def check_fsdp(world: CellWorld, cell: Cell) -> None:
    _check(world, VARIANTS[cell["variant"]], (cell.ranks,))


def check_hsdp(world: CellWorld, cell: Cell) -> None:
    for mesh_shape in two_dimensional(cell.ranks):
        _check(world, VARIANTS[cell["variant"]], mesh_shape)
