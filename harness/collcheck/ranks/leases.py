"""Giving each world its devices exclusively, among all runs and workers on this host.

A lease is a file lock, so it ends with its holder, however that ends. Ranks lock a second file,
their device's mark. A device with a mark and no lease has a rank that would not die.
"""

import fcntl
import os
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from collcheck.ranks.launcher import TooSmallError, UnavailableError
from collcheck.targets.target import DEVICE_INDICES, Target
from collcheck.worker.device_locks import MARKS, mark, marks_of, open_lock

FOLDER = "COLLCHECK_LEASE_DIR"
_USUAL_FOLDER = "/tmp/collcheck-leases"  # not TMPDIR, which differs between a host's jobs
_LOOK_INTERVAL = 0.05
_VISIBILITY = {
    "cuda": ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"],
    "npu": ["ASCEND_RT_VISIBLE_DEVICES"],
    "xpu": ["ZE_AFFINITY_MASK"],
    "hpu": ["HABANA_VISIBLE_MODULES"],
}


class Leases:
    """The devices that a target sees, and those of them that its present world holds."""

    def __init__(self, target: Target, devices: int) -> None:
        self._target = target
        self._variables = target.visibility or _VISIBILITY.get(target.device_type, [])
        self._names = [str(index) for index in range(devices)]
        environment = os.environ | target.env
        if listed := next(filter(None, map(environment.get, self._variables)), ""):
            names = [name.strip() for name in listed.split(",")]
            if len(names) >= devices:
                self._names = names[:devices]
            else:  # an entry stands for several devices, so the list cannot be narrowed
                self._variables = []
        self._held: dict[str, int] = {}
        self._size = 0
        self._marked_since: dict[str, float] = {}

    def acquire(self, size: int) -> dict[str, str]:
        """Wait for a world's devices. Returns the variables that lead its ranks to them."""
        needed = self._needed(size)
        # One waiter looks at a time, so that small worlds cannot starve a large one for ever.
        queue = self._path(f"{zlib.crc32(','.join(self._names).encode()):08x}", "queue")
        with _reporting_trouble(), _locked(queue):
            while not self._take(needed):
                self._check_enough_can_be_freed(needed)
                time.sleep(_LOOK_INTERVAL)
        self._size = size
        names = list(self._held)
        indices = range(len(names)) if self._variables else [*map(self._names.index, names)]
        return {
            **dict.fromkeys(self._variables, ",".join(names)),
            DEVICE_INDICES: ",".join(str(indices[rank % len(names)]) for rank in range(size)),
            MARKS: os.pathsep.join(self._marks()),
        }

    def release(self, survivors: Sequence[int] = ()) -> None:
        """A rank that is stuck in the middle of dying may have lost its mark, so set it again."""
        for rank in survivors if self._held else ():
            for path in marks_of(self._marks(), rank, self._size):
                mark(path)
        while self._held:
            os.close(self._held.popitem()[1])

    def count_busy(self) -> int:
        """How many devices others hold now."""
        with _reporting_trouble():
            return sum(
                _is_locked(self._path(name, "lease")) or _is_locked(self._path(name, "mark"))
                for name in self._names
            )

    def _needed(self, size: int) -> int:
        count, leasing = len(self._names), self._target.leasing
        if size > count and leasing != "shared":
            kind = self._target.device_type
            raise TooSmallError(f"too few devices: needs {size} {kind} devices, and sees {count}")
        return count if leasing == "all" else min(size, count)

    def _take(self, needed: int) -> bool:
        """All or none, so that two waiters never hold half each."""
        return any(self._take_among(names, needed) for names in self._blocks(needed))

    def _blocks(self, needed: int) -> list[list[str]]:
        """The sets of devices, within one of which a world must lie."""
        width = self._target.legal_sizes.block
        if width is None or needed > width:
            return [self._names]
        blocks: dict[int, list[str]] = {}
        for place, name in enumerate(self._names):
            blocks.setdefault((int(name) if name.isdecimal() else place) // width, []).append(name)
        return [names for names in blocks.values() if len(names) >= needed]

    def _take_among(self, names: Sequence[str], needed: int) -> bool:
        for name in names:
            lease = _try_lock(self._path(name, "lease"))
            if lease is not None and _is_locked(self._path(name, "mark")):
                self._marked_since.setdefault(name, time.monotonic())
                os.close(lease)
                continue
            self._marked_since.pop(name, None)
            if lease is not None:
                self._held[name] = lease
            if len(self._held) == needed:
                return True
        self.release()
        return False

    def _check_enough_can_be_freed(self, needed: int) -> None:
        longest = time.monotonic() - self._target.start_timeout
        stuck = [name for name, since in self._marked_since.items() if since < longest]
        if not self._blocks(needed):
            raise TooSmallError(f"too few devices: no block of the target's has {needed} visible")
        if all(len({*names} - {*stuck}) < needed for names in self._blocks(needed)):
            raise TooSmallError(
                f"too few devices: {self._target.device_type} {', '.join(stuck)} is still held"
                " by a rank that could not be killed"
            )

    def _marks(self) -> list[str]:
        return [self._path(name, "mark") for name in self._held]

    def _path(self, name: str, kind: str) -> str:
        return str(_folder() / f"{self._target.device_type}-{quote(name, safe='')}.{kind}")


def _folder() -> Path:
    return Path(os.environ.get(FOLDER) or _USUAL_FOLDER).absolute()


@contextmanager
def _reporting_trouble() -> Iterator[None]:
    try:
        with suppress(FileExistsError):
            _folder().mkdir(parents=True)
            _folder().chmod(0o1777)
        yield
    except OSError as error:
        message = f"cannot lease devices in {_folder()}: {error.strerror}; set {FOLDER}"
        raise UnavailableError(message) from None


@contextmanager
def _locked(path: str) -> Iterator[None]:
    descriptor = open_lock(path)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _try_lock(path: str) -> int | None:
    descriptor = open_lock(path)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def _is_locked(path: str) -> bool:
    descriptor = _try_lock(path)
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is None
