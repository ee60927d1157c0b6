"""What a run was asked to do. Stored with its results, and handed to each xdist worker."""

from collections.abc import Iterator

import msgspec

from collcheck.spec.debugger import Debugger
from collcheck.targets.target import Target


class Sweep(msgspec.Struct):
    """The sizes and calls of a bandwidth sweep."""

    first_bytes: int
    last_bytes: int
    factor: int
    iterations: int
    warmup: int
    dtype: str
    op: str

    def sizes(self) -> Iterator[int]:
        size = self.first_bytes
        while size <= self.last_bytes:
            yield size
            size *= self.factor


class Settings(msgspec.Struct, kw_only=True):
    targets: list[Target]
    target_choice: str = ""  # why these targets
    ranks: dict[str, list[int]]  # the world sizes of each target, by name
    tier: str = "standard"
    select: list[str] = []
    seed: int = 0
    case_timeout: float = 30
    known_defects: bool = True
    strict: bool = False
    require: list[str] = []  # capabilities
    redact: bool = False
    explore: bool = False
    soak: float | None = None  # seconds
    sweep: Sweep | None = None
    pairs: bool | None = None  # time each pair at the sweep's smallest and largest size
    object_gather: str | None = None
    ddp_wrapper: str | None = None
    topology: str | None = None  # the file's ratios and groups, as YAML
    debugger: Debugger | None = None  # such a run has no deadlines

    @property
    def largest_world(self) -> int:
        return max(max(sizes) for sizes in self.ranks.values())
