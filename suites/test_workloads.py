"""What a backend can be used for: torch's own implementations, against one process in NumPy.

The second word of a cell's id is a capability, and its variant `plain` is the ordinary use in
float32. Whatever a backend may refuse without losing the capability has a variant of its own.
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
    """Replicas start from rank 0's parameters, and get the gradients that their hook defines."""
    ddp_hooks.check_hook(world, cell)


@cells("workloads/zero", variant=zero.VARIANTS)
def test_a_sharded_optimizer_updates_every_replica(world: CellWorld, cell: Cell) -> None:
    """Under ZeroRedundancyOptimizer, every rank ends each step with one process's parameters."""
    zero.check_zero(world, cell)


@cells("workloads/fsdp2", variant=fsdp.VARIANTS)
def test_fsdp2_trains_as_one_process_would(world: CellWorld, cell: Cell) -> None:
    """Outputs, gradients and updated shards are right, for even, uneven and empty shards."""
    fsdp.check_fsdp(world, cell)


@cells("workloads/hsdp", variant=fsdp.HYBRID_VARIANTS, min_ranks=2)
def test_hsdp_trains_as_one_process_would(world: CellWorld, cell: Cell) -> None:
    """The same on a mesh of replicas by shards. Three ranks run as 1 by 3, and then as 3 by 1."""
    fsdp.check_hsdp(world, cell)


@cells("workloads/dtensor", variant=dtensor.VARIANTS, where=fits_its_mesh)
def test_redistribution_keeps_the_tensor(world: CellWorld, cell: Cell) -> None:
    """From any placement to any other, each rank ends with its part of the same whole tensor."""
    dtensor.check_dtensor(world, cell)


@cells("workloads/tensor_parallel", variant=tensor_parallel.VARIANTS)
def test_split_layers_equal_whole_ones(world: CellWorld, cell: Cell) -> None:
    """Split by features, positions or classes, outputs and gradients are the whole model's."""
    tensor_parallel.check_tensor_parallel(world, cell)


@cells("workloads/pipeline", variant=pipeline.SCHEDULES, min_ranks=2)
def test_each_schedule_equals_the_whole_model(world: CellWorld, cell: Cell) -> None:
    """The last stage has the whole model's output, and every stage its gradients."""
    pipeline.check_pipeline(world, cell)


@cells("workloads/moe", variant=moe.VARIANTS, min_ranks=2)
def test_tokens_reach_their_expert_and_return(world: CellWorld, cell: Cell) -> None:
    """Tokens and their gradients travel in uneven shares, and one expert gets none."""
    moe.check_moe(world, cell)


@cells("workloads/checkpoint", variant=checkpoint.VARIANTS, where=fits_its_mesh)
def test_a_checkpoint_loads_with_another_sharding(world: CellWorld, cell: Cell) -> None:
    """What was saved by rows, by columns or whole comes back in any other of these forms."""
    checkpoint.check_checkpoint(world, cell)


@cells("workloads/autograd", variant=autograd.VARIANTS)
def test_gradients_flow_through_collectives(world: CellWorld, cell: Cell) -> None:
    """Each differentiable collective gives the gradient that torch defines for it."""
    autograd.check_autograd(world, cell)


@cells("workloads/compile", variant=compiled.VARIANTS)
def test_compiled_collectives_equal_the_reference(world: CellWorld, cell: Cell) -> None:
    """A compiled function of functional collectives is right in both directions, and again."""
    compiled.check_compiled(world, cell)


@cells("workloads/graphs", variant=graphs.VARIANTS)
def test_a_replay_communicates_new_data(world: CellWorld, cell: Cell) -> None:
    """Each replay of a captured collective gives the result for what its input then holds."""
    graphs.check_graph(world, cell)
