"""The stand-in's `torch.npu`."""

import fcntl
import os
from pathlib import Path

selected = None
late_errors = []  # as from the task queue: raised by whatever next waits for the device


def visible():
    listed = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
    return listed.split(",") if listed else range(int(os.environ.get("STAND_IN_DEVICES", "4")))


def device_count():
    return len(visible())


def is_available():
    return device_count() > 0


def get_device_name(index=None):
    return os.environ.get("STAND_IN_CHIP", "Ascend910B3")


def set_device(index):
    global selected
    take(f"device {visible()[index]}")
    selected = index


def current_device():
    return selected or 0


def synchronize():
    if late_errors:
        raise RuntimeError(late_errors.pop())


def take(resource):
    """Hold something of the host's for the life of this process."""
    if folder := os.environ.get("STAND_IN_HOST"):
        try:
            lock = os.open(Path(folder, resource), os.O_CREAT)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RuntimeError(f"{resource} is in use by another process") from None


def is_initialized():
    return True


def _is_in_bad_fork():
    return False


def manual_seed_all(seed):
    pass
