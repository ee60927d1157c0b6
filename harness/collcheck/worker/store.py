"""The store in which a world's ranks find each other."""

import torch.distributed as dist

from collcheck.worker.protocol import Assignment


def open_store(assignment: Assignment) -> dist.Store:
    """A file, since a TCP store would listen on every interface."""
    return dist.FileStore(assignment.store, assignment.size)
