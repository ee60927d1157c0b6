"""What the processes of one host share."""

import fcntl
import json
import os
from functools import cache
from pathlib import Path


def seconds(name):
    return float(os.environ.get(f"STAND_IN_{name}_SECONDS", "0"))


def file(name):
    folder = os.environ.get("STAND_IN_HOST")
    return Path(folder, name) if folder else None


@cache
def take(resource):
    """Hold something for the life of this process."""
    if path := file(resource):
        try:
            fcntl.flock(os.open(path, os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RuntimeError(f"{resource} is in use by another process") from None


def log(name, **facts):
    if path := file(name):
        with path.open("a") as lines:
            print(json.dumps(facts), file=lines)
