"""Device graphs for the CPU: a capture records the operators, and a replay runs them again.

It has one defect and one limit: a broadcast is left out of the graph, and all_to_all is refused.
"""

import torch
import torch._dynamo  # a dispatch mode imports it, which would take seconds in every rank
from torch.utils._python_dispatch import TorchDispatchMode


def finished(result):
    """Waits, and gives a handle that does nothing: gloo's own copies results in `wait`."""
    *tensors, work = result if isinstance(result, tuple) else [result]
    torch.distributed.Work.unbox(work).wait()
    future = torch.futures.Future()
    future.set_result(None)
    idle = torch._C._distributed_c10d._create_work_from_future(future).boxed()
    return (*tensors, idle) if tensors else idle


class CPUGraph:
    def __init__(self):
        self.nodes = []

    def replay(self):
        for operator, args, kwargs, recorded in self.nodes:
            result = operator(*args, **kwargs)
            if operator.namespace == "c10d":
                finished(result)
            else:
                recorded.copy_(result)

    def reset(self):
        self.nodes.clear()


class Capture(TorchDispatchMode):
    def __init__(self, graph):
        super().__init__()
        self.graph = graph

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.name() == "c10d::alltoall_base_":
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        result = operator(*args, **(kwargs or {}))
        if operator.name() != "c10d::broadcast_":
            self.graph.nodes.append((operator, args, kwargs or {}, result))
        return finished(result) if operator.namespace == "c10d" else result


torch.cpu.CPUGraph, torch.cpu.graph = CPUGraph, Capture
