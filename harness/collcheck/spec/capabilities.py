"""What a backend can be used for, and which cells show it. Patterns are those of --select."""

from typing import NamedTuple


class Use(NamedTuple):
    title: str
    cells: str  # a failure in one of these makes it defective
    plain: str  # these must pass for it to work; another cell that is refused is a caveat
    unusual: str = "*/strided"  # but a failure in one of these is only a caveat


def _workload(name: str, title: str) -> tuple[str, Use]:
    return name, Use(title, f"workloads/{name}", f"workloads/{name}/plain")


CAPABILITIES = dict(
    [
        ("core", Use("The calls that every backend needs", "world", "world/identity")),
        (
            "objects",
            Use(
                "Collectives on Python objects",
                "objects",
                "objects/{all_gather_object,broadcast_object_list}/values",
                "objects/*/{unpicklable,huge}",
            ),
        ),
        (
            "ddp",
            Use("DistributedDataParallel", "{training,workloads}/ddp", "training/ddp/plain"),
        ),
        _workload("zero", "ZeroRedundancyOptimizer"),
        _workload("fsdp2", "FSDP2 (fully_shard)"),
        _workload("hsdp", "Hybrid sharding (HSDP)"),
        _workload("dtensor", "DTensor redistribution"),
        _workload("tensor_parallel", "Tensor, sequence and loss parallel"),
        _workload("pipeline", "Pipeline schedules"),
        _workload("moe", "Mixture-of-experts dispatch"),
        _workload("checkpoint", "Distributed checkpoints"),
        _workload("autograd", "Gradients through collectives"),
        _workload("compile", "torch.compile over collectives"),
        _workload("graphs", "Capture and replay in a device graph"),
        (
            "timeouts",
            Use(
                "A call ends when a peer is lost",
                "{timeouts,peers/absent,peers/killed}",
                "timeouts/group/async/all_reduce",
                "{timeouts/{later,longer,wait,call},*/poll,*/future}",
            ),
        ),
    ]
)

# The method of torch's C++ `Backend` class that serves each call.
METHODS = {
    "all_reduce": "allreduce",
    "reduce": "reduce",
    "reduce_scatter": "reduce_scatter",
    "reduce_scatter_single": "_reduce_scatter_base",
    "all_reduce_coalesced": "allreduce_coalesced",
    "broadcast": "broadcast",
    "all_gather": "allgather",
    "all_gather_single": "_allgather_base",
    "all_gather_coalesced": "allgather_coalesced",
    "gather": "gather",
    "scatter": "scatter",
    "all_to_all": "alltoall",
    "all_to_all_single": "alltoall_base",
    "send": "send and recv",
    "isend": "send and recv",
    "batch_isend_irecv": "send and recv",
    "functional_all_reduce": "allreduce",
    "functional_all_reduce_coalesced": "allreduce_coalesced",
    "functional_reduce_scatter_single": "reduce_scatter_tensor_coalesced",
    "functional_reduce_scatter_single_coalesced": "reduce_scatter_tensor_coalesced",
    "functional_broadcast": "broadcast",
    "functional_all_gather_single": "allgather_into_tensor_coalesced",
    "functional_all_gather_single_coalesced": "allgather_into_tensor_coalesced",
    "functional_all_to_all_single": "alltoall_base",
    "barrier": "barrier",
}
