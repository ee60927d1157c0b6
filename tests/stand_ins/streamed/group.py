"""A process group whose calls go to streams. A stand-in adds its vendor's checks and arithmetic."""

from dataclasses import replace

import torch
import torch.distributed as dist

from collcheck.selftest.backend.group import ReferenceGroup
from collcheck.selftest.call import GroupMember
from collcheck.selftest.memory import flat, through_lazy_bits
from collcheck.selftest.steps import Steps

from . import host
from .communicator import Communicator
from .tensor import DeviceTensor, on_host
from .work import Work

MESSAGES = ("send", "recv")


class Library:
    """Between a start and its end, the library only collects calls, of whichever group."""

    def __init__(self):
        self._depth, self._collected = 0, []

    def group_start(self):
        self._depth += 1

    def group_end(self):
        self._depth -= 1
        while self._collected and not self._depth:
            self._collected.pop(0)()

    def submit(self, launch):
        if self._depth:
            self._collected.append(launch)
        else:
            launch()


library = Library()


class StreamGroup(ReferenceGroup):
    """Of the reference backend it keeps the entry points, which turn arguments into calls."""

    backend = ""
    device = None
    group_megabytes, pair_megabytes = 400, 40

    def __init__(self, store, rank, size, members, name, timeout):
        dist.ProcessGroup.__init__(self, rank, size)
        everyone = tuple(members or range(size))
        self._place = GroupMember(rank, everyone, bool(members), timeout.total_seconds(), None)
        self._name, self._store = name, store
        self._block = None  # the handles since _start_coalescing
        self._communicators = {}  # by peer, and the group's own under None
        self.has_pair_communicators = True

    def check(self, calls):
        """Raise what the vendor's process group raises before it launches anything."""

    def is_launched(self, calls):
        """False if the library turns the calls down after they were queued."""
        return True

    def copies(self, call):
        """The tensors that go through a contiguous copy, so that their strides are honoured."""
        return []

    def combine(self, call, parts):
        return Steps().combine(call, parts)

    def prepared(self, call):
        """The call as the library gets it, after the work that the process group does first."""
        return call

    def on_lost_peer(self, error):
        """Returns the exception that waiting for the call raises."""
        raise NotImplementedError

    def communicator(self, peer=None):
        if peer not in self._communicators:
            self._communicators[peer] = self.connect(peer)
        return self._communicators[peer]

    def connect(self, peer):
        rank, timeout = self.rank(), self._place.timeout
        if peer is None:
            store = dist.PrefixStore("all", self._store)
            return Communicator(
                self.device, store, rank, self.size(), timeout, self.group_megabytes
            )
        pair = sorted({rank, peer})
        store = dist.PrefixStore(str(pair), self._store)
        return Communicator(
            self.device, store, pair.index(rank), len(pair), timeout, self.pair_megabytes
        )

    def log_world(self, **facts):
        if self.rank() == 0 and not self._place.is_subgroup:
            host.log("worlds", devices=self.device.visible(), **facts)

    def getBackendName(self):
        return self.backend

    @property
    def _device_types(self):
        return [torch.device(self.device.type)]

    def _get_backend(self, device):
        return self

    def shutdown(self):
        for communicator in self._communicators.values():
            communicator.complete_all()
        self.abort()

    def abort(self):
        while self._communicators:
            self._communicators.popitem()[1].close()

    def set_timeout(self, timeout):
        self._place.timeout = timeout.total_seconds()

    def _start_coalescing(self, device):
        self._block = []
        library.group_start()

    def _end_coalescing(self, device):
        work = Work([], self.on_lost_peer)
        work.parts, self._block = self._block, None
        library.group_end()
        return work

    def _start(self, *calls):
        for tensor in tensors_of(calls):
            if not isinstance(tensor, DeviceTensor):
                raise RuntimeError(f"No backend type associated with device type {tensor.device}")
        self.check(calls)
        is_alone = calls[0].entry in MESSAGES and self._block is None
        peer = calls[0].root if is_alone and self.has_pair_communicators else None
        return self.enqueue(calls, peer)

    def enqueue(self, calls, peer=None):
        for call in calls:
            Steps().admit(call)
        communicator = self.communicator(peer)
        outputs = [tensor for call in calls for tensor in call.outputs]
        work = Work(outputs, self.on_lost_peer, calls[0].entry == "barrier")
        if self._block is not None:
            self._block.append(work)
        if not (self.device.accepts_work() and self.is_launched(calls)):
            return work
        self.device.current_stream().synchronize()
        launched = [self._for_the_library(self.prepared(call), peer) for call in calls]
        if all(launched):
            library.submit(lambda: communicator.launch(work, launched))
        else:
            self.device.fail("an illegal memory access was encountered")
        return work

    def _for_the_library(self, call, peer):
        """The call on host memory, with its steps. None if it would leave a tensor's storage."""
        copied = {id(on_host(tensor)) for tensor in self.copies(call)}
        call = replace(call, inputs=on_host(call.inputs), outputs=on_host(call.outputs))
        if not all(id(tensor) in copied or _has_room(tensor) for tensor in call.tensors):
            return None
        if call.entry in MESSAGES:
            call.tag = 0
        if peer is not None:
            call.root = int(peer > self.rank())

        def read(call, tensor):
            if id(tensor) in copied:
                return Steps().read(call, tensor)
            return through_lazy_bits(tensor, flat(tensor, tensor.numel()).copy())

        def write(call, tensor, values):
            if id(tensor) in copied:
                Steps().write(call, tensor, values)
            else:
                flat(tensor, tensor.numel())[...] = through_lazy_bits(tensor, values)

        return call, Steps(read=read, write=write, combine=self.combine)


def _has_room(tensor):
    end = (tensor.storage_offset() + tensor.numel()) * tensor.itemsize
    return not tensor.numel() or end <= tensor.untyped_storage().nbytes()


def tensors_of(calls):
    return [tensor for call in calls for tensor in call.tensors]


def is_contiguous(tensor):
    """In either memory format, as the vendors' checks have it."""
    formats = (torch.contiguous_format, torch.channels_last, torch.channels_last_3d)
    return any(tensor.is_contiguous(memory_format=each) for each in formats)


def is_dense(tensor):
    order = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    return tensor.host.permute(order).is_contiguous()


def is_uneven(tensors):
    return len({tensor.shape for tensor in tensors}) > 1


def coalesced_batch(ops):
    """`batch_isend_irecv` under torch's own manager, which torch does not use for a subclass."""
    c10d = dist.distributed_c10d
    c10d._check_p2p_op_list(ops)
    with c10d._coalescing_manager(ops[0].group, ops[0].tensor.device, async_ops=True) as manager:
        for each in ops:
            each.op(each.tensor, each.peer, each.group, each.tag)
    return manager.works
