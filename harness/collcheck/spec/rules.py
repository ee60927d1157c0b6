"""Every rule that a backend must satisfy, with its source."""

from typing import NamedTuple


class Rule(NamedTuple):
    sentence: str
    source: str
    about_values: bool = False  # which of these a wrong value breaks depends on the case's data
    stalls: bool = False  # seeing a breach means waiting for a deadline
    forbids_raising: bool = False


_POLICY = "The suite's own policy"
_REDUCE_OP = "The `ReduceOp` and `all_reduce` docstrings"
_HANDLES = "`torch.distributed` manual, on asynchronous operations"
_TIMEOUTS = "the `init_process_group`, `new_group`, `barrier` and `Work.wait` docstrings"
_DDP = "The `DistributedDataParallel` docstring"

RULES = {
    "world.identity": Rule(
        "Each rank reports the rank, world size and backend name that it was started with.",
        "The `get_rank`, `get_world_size` and `get_backend` docstrings",
    ),
    "world.device": Rule("Each rank's tensors are on the device that its target names.", _POLICY),
    "world.served": Rule("Calls are served by the module that the target names.", _POLICY),
    "world.start": Rule("Every rank joins the world in time, without crashing.", _POLICY),
    "world.teardown": Rule("Every rank leaves the world and exits cleanly, in time.", _POLICY),
    "call.returns": Rule("Every call returns or raises within its deadline.", _POLICY, stalls=True),
    "call.survives": Rule("No call ends a rank's process.", _POLICY),
    "call.no_fault": Rule(
        "No call ends in a programming error, a failed assertion, a timeout, a lost connection or"
        " a device fault, and no small call runs out of memory.",
        _POLICY,
        forbids_raising=True,
    ),
    "call.result": Rule(
        "A call returns what is documented: None, a handle, a tensor or the sender's rank.",
        "Each function's docstring",
    ),
    "reduction.exact": Rule(
        "A reduction whose result is exact in every order gives exactly that result.",
        _REDUCE_OP,
        about_values=True,
    ),
    "reduction.bound": Rule(
        "The error of an inexact reduction is no larger than rounding to nearest can cause in"
        " some order of the ranks.",
        f"{_POLICY}, from IEEE 754",
        about_values=True,
    ),
    "reduction.special": Rule(
        "Infinities, NaN, zeros and extremes follow IEEE 754. MIN and MAX may propagate or ignore"
        " a NaN, subnormals may flush to zero, and an infinity or NaN in one part of a complex"
        " number may make the other part NaN, or both.",
        f"{_POLICY}, from IEEE 754",
        about_values=True,
    ),
    "reduction.identical": Rule(
        "After `all_reduce` every rank holds the same bits.", "The `all_reduce` docstring"
    ),
    "lossy.bound": Rule(
        "The error of a call that is declared lossy is at most the dtype's rounding, plus the"
        " declared error times the sum of each rank's largest input magnitude.",
        _POLICY,
        about_values=True,
    ),
    "movement.exact": Rule(
        "Moved data arrives in the documented place with every bit intact.",
        "Each function's docstring",
        about_values=True,
    ),
    "tensor.input": Rule("A tensor that is only an input is unchanged.", _POLICY),
    "tensor.neighbours": Rule(
        "No byte outside a tensor changes. This includes the gaps between strided elements.",
        _POLICY,
    ),
    "tensor.metadata": Rule(
        "A tensor keeps its shape, dtype, device, strides and storage. A returned tensor has the"
        " documented shape, and the dtype and device of its input.",
        _POLICY,
    ),
    "tensor.in_place": Rule(
        "Results are written into the caller's tensors, and the caller's lists keep their entries.",
        "The `all_gather` and `gather` docstrings",
    ),
    "refusal.core": Rule(
        "The core is never refused: the queries for rank, world size and backend, and `reduce`,"
        " `all_reduce`, `all_gather` and `broadcast` on contiguous, non-empty float32 and int32"
        " with SUM, PRODUCT, MIN and MAX.",
        _POLICY,
        forbids_raising=True,
    ),
    "refusal.declared": Rule(
        "What a target declares as supported is not refused.", _POLICY, forbids_raising=True
    ),
    "refusal.clean": Rule("A rank that refuses a call leaves its tensors unchanged.", _POLICY),
    "refusal.recovers": Rule(
        "The group still works after a call that every rank refused.", _POLICY
    ),
    "group.keeps_working": Rule("The group still works after a call that returned.", _POLICY),
    "refusal.steady": Rule(
        "The same call is always accepted or always refused. If it has just worked at another"
        " size, or if each call of a program works alone, a refusal must state a limit.",
        _POLICY,
        forbids_raising=True,
    ),
    "refusal.required": Rule(
        "An op that has no meaning for a dtype is refused. A world of one rank may do nothing"
        " instead.",
        _POLICY,
    ),
    "handle.completes": Rule(
        "`is_completed()` turns True once the work is done.", _HANDLES, stalls=True
    ),
    "timeout.ends_call": Rule(
        "If a peer is missing, the call raises or aborts its process after its timeout.",
        f"The `timeout` argument in {_TIMEOUTS}",
        stalls=True,
    ),
    "timeout.not_early": Rule(
        "No call times out before half of the timeout that applies to it has passed.",
        f"The `timeout` argument in {_TIMEOUTS}",
    ),
    "handle.reports_failure": Rule(
        "Once a call has failed, its handle counts as completed, and every `wait()` raises.",
        f"{_HANDLES}, and the `Work` docstrings",
    ),
    "peer.needed": Rule(
        "No call succeeds without the data of an absent or dead peer, unless the target declares"
        " elastic groups.",
        _POLICY,
    ),
    "lifetime.held": Rule(
        "If the caller drops its tensors, handles or groups, the call's result stays right and no"
        " other memory changes.",
        _POLICY,
    ),
    "resources.level_off": Rule(
        "Memory, descriptors and threads stop growing when calls or groups are repeated.", _POLICY
    ),
    "coalescing.recovers": Rule(
        "After a coalescing block or a batch, even an empty or failed one, calls work as before.",
        _POLICY,
    ),
    "barrier.waits": Rule(
        "No rank leaves a barrier before every rank has entered it.", "The `barrier` docstring"
    ),
    "barrier.names_absent": Rule(
        "`monitored_barrier` raises on rank 0 and names the rank that did not come.",
        "The `monitored_barrier` docstring",
    ),
    "object.intact": Rule(
        "Objects arrive in the documented places, with the same values and types. The sender's"
        " objects are unchanged.",
        "Each object collective's docstring",
    ),
    "object.bytes": Rule(
        "Bytes that are padded, gathered and trimmed are exactly the bytes that were sent.",
        "The `all_gather` docstring",
    ),
    "object.unpicklable": Rule("An object that cannot be pickled raises on its rank.", _POLICY),
    "group.members": Rule(
        "A group has the members that it was made with, and translates between group ranks and"
        " global ranks. Only its members take part in its calls.",
        "The `new_group`, `get_group_rank` and `get_global_rank` docstrings",
    ),
    "topology.step": Rule(
        "Each shared part of the model is reduced over exactly the tasks that share it. A task's"
        " ranks receive what its root broadcast.",
        "The `all_reduce` and `broadcast` docstrings",
    ),
    "ddp.construction": Rule(
        "After wrapping, every replica has rank 0's parameters and buffers.", _DDP
    ),
    "ddp.forward": Rule(
        "A wrapper hands its inputs to the module intact and on the right device, and returns the"
        " module's result.",
        _DDP,
    ),
    "ddp.gradients": Rule(
        "Gradients are the mean over the ranks, within the error bound of AVG. Under `no_sync`,"
        " each rank keeps its own. A parameter that no rank used has no gradient.",
        _DDP,
    ),
    "ddp.identical": Rule("After each step all replicas hold the same bits.", _DDP),
    "batch_norm.statistics": Rule(
        "`SyncBatchNorm` uses the statistics of the whole batch, in the forward and backward"
        " passes.",
        "The `SyncBatchNorm` docstring",
    ),
    "sharded.step": Rule(
        "Scattering the summed gradients and gathering the updated shards gives the parameters of"
        " an unsharded step.",
        "The `reduce_scatter` and `all_gather` docstrings",
    ),
    "workload.training": Rule(
        "Under DDP with any of torch's hooks, ZeRO, FSDP2 and HSDP, outputs, gradients and updated"
        " parameters are those of one process.",
        "The docstrings of the hooks, `ZeroRedundancyOptimizer` and `fully_shard`",
    ),
    "workload.dtensor": Rule(
        "A DTensor represents the same whole tensor after it is distributed or redistributed.",
        "The `distribute_tensor` and `DTensor.redistribute` docstrings",
    ),
    "workload.tensor_parallel": Rule(
        "Tensor, sequence and loss parallelism give the outputs and gradients of the whole model.",
        "The `parallelize_module` and `loss_parallel` docstrings",
    ),
    "workload.pipeline": Rule(
        "A pipeline schedule gives the output and gradients of the whole model.",
        "The docstrings of `torch.distributed.pipelining`",
    ),
    "workload.moe": Rule(
        "Tokens and their gradients reach their expert and return, also if an expert gets none.",
        "The `all_to_all_single` docstring",
    ),
    "workload.checkpoint": Rule(
        "A distributed checkpoint loads the values that were saved, with any sharding.",
        "The `save` and `load` docstrings of `torch.distributed.checkpoint`",
    ),
    "workload.autograd": Rule(
        "A differentiable collective gives its result, and the gradient that torch defines for it.",
        "The backward functions in `torch.distributed.nn` and of the functional collectives",
    ),
    "workload.compile": Rule(
        "Functional collectives give the same results and gradients under `torch.compile`.", _POLICY
    ),
    "workload.graph": Rule(
        "Each replay of a captured collective uses the current contents of its input.",
        "The `torch.cuda.CUDAGraph` docstring",
    ),
    "user.runs": Rule(
        "A user's helper or wrapper does not raise where torch's own equivalent works.", _POLICY
    ),
    "behaviour.legal": Rule(
        "Where torch leaves a choice, the result is one of the listed legal ones.", _POLICY
    ),
    "behaviour.declared": Rule("A behaviour is what the target declares it to be.", _POLICY),
}
VALUE_RULES = [name for name, rule in RULES.items() if rule.about_values]
