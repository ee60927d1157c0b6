"""A stand-in: gloo, which notes each call that reaches it in the file $RECORDED_CALLS.

It listens in torch's dispatcher, so it also sees the calls of DDP's reducer and of compiled code.
"""

import os
import traceback
from functools import partial

import torch
import torch.distributed as dist

# For each operator of torch, the collective whose cells check it.
COLLECTIVES = {
    "allreduce_": "all_reduce",
    "allreduce_coalesced_": "all_reduce_coalesced",
    "reduce_": "reduce",
    "reduce_scatter_": "reduce_scatter",
    "_reduce_scatter_base_": "reduce_scatter_single",
    "reduce_scatter_tensor_coalesced_": "functional_reduce_scatter_single",
    "broadcast_": "broadcast",
    "allgather_": "all_gather",
    "_allgather_base_": "all_gather_single",
    "allgather_coalesced_": "all_gather_coalesced",
    "allgather_into_tensor_coalesced_": "functional_all_gather_single",
    "gather_": "gather",
    "scatter_": "scatter",
    "alltoall_": "all_to_all",
    "alltoall_base_": "all_to_all_single",
    "send": "isend",
    "recv_": "isend",
    "recv_any_source_": "isend",
    "barrier": "barrier",
}
BELOW = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    return (
        [t for each in value for t in tensors_in(each)] if isinstance(value, list | tuple) else []
    )


def op_in(arguments):
    for argument in arguments:
        if isinstance(argument, torch.ScriptObject) and argument._has_method("op"):
            return [dist.ReduceOp.RedOpType(argument.op()).name]
    return []


def form_of(collective, arguments):
    if not all(tensor.is_contiguous() for tensor in tensors_in(arguments)):
        return ["strided"]
    if collective.endswith("all_to_all_single"):
        splits = [each for each in arguments if isinstance(each, list)]
        return ["uneven"] if any(len(set(each)) > 1 for each in splits) else []
    if collective in ("all_gather_single", "reduce_scatter_single"):
        output, given = (tensor.untyped_storage().data_ptr() for tensor in arguments[:2])
        return ["aliased"] if output == given else []
    return []


def front_end_of(collective):
    """torch has several ways to some operators, and a backend may have code for each."""
    callers = [frame.f_code for frame, _ in traceback.walk_stack(None)]
    if collective == "isend" and any(code.co_name == "batch_isend_irecv" for code in callers):
        return "batch_isend_irecv"
    is_functional = any("_functional_collectives" in code.co_filename for code in callers)
    has_twin = collective in ("all_reduce", "broadcast", "all_to_all_single")
    return f"functional_{collective}" if is_functional and has_twin else collective


def noted(name, keys, *arguments):
    collective = front_end_of(COLLECTIVES[name])
    dtypes = {str(tensor.dtype).removeprefix("torch.") for tensor in tensors_in(arguments)}
    details = [*op_in(arguments), *form_of(collective, arguments)]
    lines = [" ".join([collective, dtype, *details]) for dtype in dtypes]
    with open(os.environ["RECORDED_CALLS"], "a") as file:
        file.write("".join(f"{line}\n" for line in (["barrier"] if name == "barrier" else lines)))
    return getattr(torch.ops.c10d, name).default.redispatch(keys & BELOW, *arguments)


library = torch.library.Library("c10d", "IMPL")
for name in COLLECTIVES:
    library.impl(name, partial(noted, name), "BackendSelect", with_keyset=True)
