"""The sizes of worlds and groups that a device allows."""

from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec

from collcheck.targets.declarations import is_named

Size = Annotated[int, msgspec.Meta(ge=1, le=4096)] | Literal["all"]


class Sizes(msgspec.Struct, kw_only=True, omit_defaults=True):
    """On one host. An empty list allows every size."""

    device_names: list[str] = []
    worlds: list[Size] = []  # "all" is every device
    groups: list[Size | Literal["divisors"]] = []  # of the world's size; the whole world is legal
    # The devices form blocks of this many, and a world or group that fits in one must lie in one.
    block: Annotated[int, msgspec.Meta(ge=1)] | None = None

    def applies_to(self, device_name: str) -> bool:
        return is_named(device_name, self.device_names)

    def world_sizes(self, devices: int) -> list[int]:
        listed = {devices if size == "all" else size for size in self.worlds}
        return [size for size in range(1, devices + 1) if size in listed or not listed]

    def allows_group(self, members: Sequence[int], world_size: int) -> bool:
        size = len(members)
        if size == world_size:
            return True
        if self.block and size <= self.block and len({m // self.block for m in members}) > 1:
            return False
        divides = "divisors" in self.groups and world_size % size == 0
        return divides or size in self.groups or not self.groups

    def nearest_group(self, members: tuple[int, ...], world_size: int) -> tuple[int, ...]:
        """The longest legal run of at least two of the members, or else all of them."""
        runs = (
            members[start : start + length]
            for length in range(len(members), 1, -1)
            for start in range(len(members) - length + 1)
        )
        return next((run for run in runs if self.allows_group(run, world_size)), members)
