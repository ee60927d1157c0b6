"""What a backend can be used for. torch's own code runs, and is compared with NumPy.

The second word of a cell's id is a capability. Its variant `plain` is the ordinary use, in float32.
Everything that a backend may refuse without losing the capability has its own variant.
"""

from collcheck.testing import Cell, CellWorld, cells

from .workloads.capabilities import (
    autograd,
    checkpoint,
    compiled,
    ddp_hooks,
    dtensor,
    fsdp,
    graphs,
    moe,
    pipeline,
    tensor_parallel,
    zero,
)


def fits_its_mesh(cell: Cell) -> bool:
    return bool(cell["variant"] != "mesh_2d" or cell.ranks >= 4)


@cells("workloads/ddp", variant=ddp_hooks.HOOKS)
def test_ddp_trains_with_each_hook(world: CellWorld, cell: Cell) -> None:
    """DDP with each communication hook gives the gradients that the hook defines."""
    ddp_hooks.check_hook(world, cell)


@cells("workloads/zero", variant=zero.VARIANTS)
def test_a_sharded_optimizer_updates_every_replica(world: CellWorld, cell: Cell) -> None:
    """With ZeroRedundancyOptimizer, every rank gets the parameters that one process would get."""
    zero.check_zero(world, cell)


@cells("workloads/fsdp2", variant=fsdp.VARIANTS)
def test_fsdp2_trains_as_one_process_would(world: CellWorld, cell: Cell) -> None:
    """FSDP2 gives the right outputs, gradients and updates, for even, uneven and empty shards."""
    fsdp.check_fsdp(world, cell)


@cells("workloads/hsdp", variant=fsdp.HYBRID_VARIANTS, min_ranks=2)
def test_hsdp_trains_as_one_process_would(world: CellWorld, cell: Cell) -> None:
    """As `workloads/fsdp2`, on a 2-D mesh of replicas and shards (hybrid sharding)."""
    fsdp.check_hsdp(world, cell)


@cells("workloads/dtensor", variant=dtensor.VARIANTS, where=fits_its_mesh)
def test_redistribution_keeps_the_tensor(world: CellWorld, cell: Cell) -> None:
    """After a DTensor changes its placement, each rank has its part of the same whole tensor."""
    dtensor.check_dtensor(world, cell)


@cells("workloads/tensor_parallel", variant=tensor_parallel.VARIANTS)
def test_split_layers_equal_whole_ones(world: CellWorld, cell: Cell) -> None:
    """Tensor parallelism gives the outputs and gradients of the whole model."""
    tensor_parallel.check_tensor_parallel(world, cell)


@cells("workloads/pipeline", variant=pipeline.SCHEDULES, min_ranks=2)
def test_each_schedule_equals_the_whole_model(world: CellWorld, cell: Cell) -> None:
    """A pipeline schedule gives the output and gradients of the whole model."""
    pipeline.check_pipeline(world, cell)


@cells("workloads/moe", variant=moe.VARIANTS, min_ranks=2)
def test_tokens_reach_their_expert_and_return(world: CellWorld, cell: Cell) -> None:
    """In a mixture of experts, tokens and their gradients reach their expert and return.

    The experts get different numbers of tokens, and one gets none.
    """
    moe.check_moe(world, cell)


@cells("workloads/checkpoint", variant=checkpoint.VARIANTS, where=fits_its_mesh)
def test_a_checkpoint_loads_with_another_sharding(world: CellWorld, cell: Cell) -> None:
    """A distributed checkpoint that was saved with one sharding loads with another."""
    checkpoint.check_checkpoint(world, cell)


@cells("workloads/autograd", variant=autograd.VARIANTS, parts=autograd.PARTS)
def test_gradients_flow_through_collectives(world: CellWorld, cell: Cell) -> None:
    """Each differentiable collective gives the gradient that torch defines for it."""
    autograd.check_autograd(world, cell)


@cells("workloads/compile", variant=compiled.VARIANTS)
def test_compiled_collectives_equal_the_reference(world: CellWorld, cell: Cell) -> None:
    """Under `torch.compile`, functional collectives give the right results and gradients."""
    compiled.check_compiled(world, cell)


@cells("workloads/graphs", variant=graphs.VARIANTS)
def test_a_replay_communicates_new_data(world: CellWorld, cell: Cell) -> None:
    """A collective is captured in a device graph. Each replay must use the current input."""
    graphs.check_graph(world, cell)
