"""The device's module, like `torch.cuda`. A stand-in makes one instance of a subclass."""

import os
import time
from contextlib import nullcontext

import torch

from . import host, streams

_MEMORY = 64 << 30


class Device:
    type = ""
    visibility = ""  # the variable that lists a process's devices

    Stream, Event = streams.Stream, streams.Event
    stream = staticmethod(streams.stream)
    set_stream = staticmethod(streams.set_stream)
    current_stream = staticmethod(streams.current_stream)
    default_stream = staticmethod(streams.default_stream)

    def __init__(self):
        self.selected = None
        self.communicators = []
        self.bytes_ever_allocated = 0
        self.error = None

    def fail(self, message):
        """Something has gone wrong after its call returned."""
        self.error = self.error or message

    def accepts_work(self):
        """Asked before each operation. False means that it silently does nothing."""
        if self.error:
            raise RuntimeError(self.error)
        return True

    def narrowed(self, dtype, is_cast):
        """The dtype that a tensor gets when it is made on the device, or cast there."""
        return dtype

    def visible(self):
        if listed := os.environ.get(self.visibility):
            return listed.split(",")
        return [str(number) for number in range(int(os.environ.get("STAND_IN_DEVICES", "4")))]

    @property
    def card(self):
        """The selected device's number on the host."""
        return self.visible()[self.current_device()]

    def device_count(self):
        return len(self.visible())

    def is_available(self):
        return self.device_count() > 0

    def set_device(self, device):
        index = device if isinstance(device, int) else device.index
        if index != self.selected:
            host.take(f"device {self.visible()[index]}")
            time.sleep(host.seconds("START"))
            self.selected = index

    def device(self, device):
        return nullcontext()  # a process has one device

    def current_device(self):
        return self.selected or 0

    def synchronize(self, device=None):
        self.accepts_work()
        for communicator in list(self.communicators):
            communicator.complete_all()
        self.current_stream().synchronize()

    def mem_get_info(self, device=None):
        return _MEMORY - sum(each.bytes for each in self.communicators), _MEMORY

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)

    def is_initialized(self):
        return True

    def _is_in_bad_fork(self):
        return False

    def manual_seed_all(self, seed):
        pass
