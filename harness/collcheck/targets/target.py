"""A target: a backend on a device, with its imports and declarations."""

from typing import Literal

import msgspec

from collcheck.targets.declarations import KnownDefect, Support


class Target(msgspec.Struct, kw_only=True, omit_defaults=True):
    name: str
    backend: str
    device: str = "cpu"  # may hold {local_rank}
    imports: list[str] = []
    description: str = ""
    env: dict[str, str] = {}
    python_path: list[str] = []  # folders in which ranks also look for imports
    adapter: str = ""  # MODULE:CLASS, for the hooks that need code
    launcher: Literal["fork", "spawn", "threads", "mpirun"] = "fork"
    options: dict[str, str] = {}  # for the adapter and the launcher to read
    start_timeout: float = 15
    behaviours: dict[str, str] = {}
    supports: list[Support] = []
    known_defects: list[KnownDefect] = []

    def device_of(self, local_rank: int) -> str:
        return self.device.replace("{local_rank}", str(local_rank))
