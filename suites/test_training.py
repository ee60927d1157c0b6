"""The collectives around a model: gradients, metrics, batch statistics and sharded parameters."""

import numpy as np

from collcheck.testing import Case, Cell, CellWorld, cells

from .workloads.batch_norm import check_batch_norm
from .workloads.ddp.plan import VARIANTS
from .workloads.ddp.run import check_data_parallel, check_ddp
from .workloads.sharded_step import check_sharded_step


@cells("training/metric_sync", min_ranks=2)
def test_counts_and_totals_add_up(world: CellWorld, cell: Cell) -> None:
    """A count and a total are summed exactly: in float64, or else in float32 up to 2^24."""

    def metrics(dtype: str, count: int) -> Case:
        others = [[rank, rank + 0.25] for rank in range(1, cell.ranks)]
        return Case("all_reduce", dtype, "SUM").with_inputs(
            [[count, count % (1 << 49) / 16], *others]
        )

    counts = [1000, 1 << 24, (1 << 32) + 1, (1 << 48) + 1, (1 << 53) - cell.ranks**2]
    world.check([metrics("float64", count) for count in counts], may_refuse=True)
    if world.has_outcome("pass") and not world.has_outcome("wrong"):
        world.report_behaviour("metric_counts", ["exact_to_2^53"], "float64 is reduced exactly")
    elif not world.has_outcome("wrong"):
        world.outputs(metrics("float32", 1000))
        ones = np.zeros((cell.ranks, 2))
        ones[:2] = [[2**24 - 1, 2**24], [1, 1]]
        case = Case("all_reduce", op="SUM", data="probe").with_inputs(ones)
        last, beyond = world.outputs(case)[0]["tensor"].tolist()
        choice = "exact_to_2^24" if last == 2**24 and beyond in (2**24, 2**24 + 2) else None
        world.report_behaviour(
            "metric_counts", [choice], f"2^24 came to {last}, and 2^24 + 1 to {beyond}"
        )


@cells("training/ddp", variant=VARIANTS)
def test_replicas_train_as_one_process_would(world: CellWorld, cell: Cell) -> None:
    """Under DistributedDataParallel, gradients are the ranks' mean, and replicas stay identical."""
    check_ddp(world, cell)


@cells("training/data_parallel", devices={1: "One device.", 2: "Two devices."})
def test_one_process_on_several_devices(world: CellWorld, cell: Cell) -> None:
    """Under DataParallel, outputs and gradients are those of the plain module."""
    check_data_parallel(world, cell)


@cells("training/sync_batch_norm", min_ranks=2)
def test_statistics_are_the_whole_batchs(world: CellWorld, cell: Cell) -> None:
    """SyncBatchNorm normalizes, and differentiates, as one process with all the batches would."""
    check_batch_norm(world, cell)


@cells("training/sharded_step", collective=["reduce_scatter", "reduce_scatter_single"])
def test_a_sharded_step_equals_a_plain_one(world: CellWorld, cell: Cell) -> None:
    """Scattering summed gradients and gathering updated shards gives the unsharded parameters."""
    check_sharded_step(world, cell)
