"""Handles and futures. A call's outputs are written only when something has to wait for them."""

import torch
import torch.distributed as dist

from .streams import current_stream


class Work(dist.Work):
    def __init__(self, outputs, on_lost_peer, is_barrier=False):
        super().__init__()
        self.communicator = None  # while the call is under way
        self.is_awaited = False
        self.exchanges = []
        self.parts = []  # the calls of a block
        self._outputs, self._on_lost_peer, self._is_barrier = outputs, on_lost_peer, is_barrier
        self._error = None

    def wait(self, timeout=None):
        """Holds the host only for a barrier, or with a timeout."""
        self.is_awaited = True
        for exchange in self.exchanges:
            exchange.call.wait_timeout = timeout.total_seconds() if timeout else None
        if timeout or self._is_barrier or self._error:
            self.complete()
        elif self.communicator:
            current_stream().awaited.append(self)
        for part in self.parts:
            part.wait(timeout)
        return True

    def is_completed(self):
        if communicator := self.communicator:
            if not communicator.has_arrived(self):
                return False
            communicator.complete(self)
        return all(part.is_completed() for part in self.parts)

    def result(self):
        return self._outputs

    def get_future(self):
        return Future(self)

    def complete(self):
        if communicator := self.communicator:
            communicator.complete(self)
        if self._error:
            raise self._error

    def write_outputs(self):
        try:
            for exchange in self.exchanges:
                exchange.finish()
        except (ConnectionError, TimeoutError) as error:
            self._error = self._on_lost_peer(error)
        finally:
            self.communicator, self.exchanges = None, []


class Future(torch.futures.Future):
    """Done at once. Waiting for it orders the current stream behind the call."""

    def __init__(self, work):
        super().__init__()
        self._work = work
        self.set_result(work.result())
        # In a backward pass, DDP waits for the future in C++, which cannot be seen from here.
        if torch._C._current_graph_task_id() != -1:
            work.wait()

    def wait(self):
        self._work.wait()
        return super().wait()

    def then(self, callback):
        self._work.wait()
        return super().then(callback)
