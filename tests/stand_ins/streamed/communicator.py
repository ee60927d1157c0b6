"""A communicator: links between some ranks, and a stream on which their calls end in order."""

import threading
import time
from collections import deque
from datetime import timedelta

import torch.distributed as dist

from collcheck.selftest.backend.mesh import Mesh
from collcheck.selftest.backend.work import MessageExchange

from . import host


class Communicator:
    def __init__(self, device, store, rank, size, timeout, megabytes):
        """Blocks until every member has come."""
        store.set(f"card/{rank}", device.card)
        keys = [f"card/{member}" for member in range(size)]
        try:
            store.wait(keys, timedelta(seconds=timeout))
        except (RuntimeError, dist.DistError):
            raise RuntimeError("timed out while it waited for a communicator's members") from None
        self.cards = [store.get(key).decode() for key in keys]
        time.sleep(host.seconds("COMMUNICATOR"))
        self.bytes = megabytes << 20
        self._device, self._mesh = device, Mesh(store, rank, size)
        self.pending, self._lock = deque(), threading.RLock()
        device.communicators.append(self)
        if rank == 0:
            host.log("communicators", devices=self.cards)

    def launch(self, work, calls):
        """`calls` are pairs of a call and its steps."""
        work.exchanges = [MessageExchange(call, steps, self._mesh) for call, steps in calls]
        work.communicator = self
        self.pending.append(work)

    def has_arrived(self, work):
        for each in list(self.pending):
            if not all(exchange.has_arrived() for exchange in each.exchanges):
                return False
            if each is work:
                break
        return True

    def complete(self, work):
        with self._lock:
            while work.communicator:
                self.pending.popleft().write_outputs()

    def complete_all(self):
        while self.pending:
            self.pending[-1].complete()

    def close(self):
        while self.pending:
            self.pending.popleft().communicator = None
        self._mesh.close()
        self._device.communicators.remove(self)
