"""Streams and events. Operators run at once, so either is only a list of calls to wait for."""

import threading
from contextlib import contextmanager

_current = threading.local()


class Stream:
    def __init__(self, device=None, priority=0):
        self.awaited = []

    def wait_stream(self, other):
        self.awaited += list(other.awaited)

    wait_event = wait_stream

    def record_event(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def query(self):
        return all(work.is_completed() for work in self.awaited)

    def synchronize(self):
        while self.awaited:
            works, self.awaited = self.awaited, []
            for work in works:
                work.complete()


class Event(Stream):
    def __init__(self, **options):
        super().__init__()

    def record(self, stream=None):
        self.awaited = list((stream or current_stream()).awaited)

    def wait(self, stream=None):
        (stream or current_stream()).wait_event(self)


_default = Stream()


def default_stream(device=None):
    return _default


def current_stream(device=None):
    return getattr(_current, "stream", _default)


def set_stream(chosen):
    _current.stream = chosen


@contextmanager
def stream(chosen):
    before = current_stream()
    set_stream(chosen or before)
    try:
        yield
    finally:
        set_stream(before)
