"""A target: a backend on a device, with its imports and declarations."""

import os
import re
from typing import Annotated, Literal

import msgspec

from collcheck.common.text import printable
from collcheck.common.withholding import WITHHELD, Secrets
from collcheck.spec.communicators import PARAMETERS
from collcheck.targets.declarations import KnownDefect, Lossy, RuledOut, Support
from collcheck.targets.sizes import Sizes
from collcheck.targets.tensor_sizes import TensorSizes
from collcheck.targets.torch_defects import TorchDefect

Leases = Literal["per_rank", "shared", "all", "none"]

# Set in a world that holds leases: the device index of each local rank.
DEVICE_INDICES = "COLLCHECK_DEVICE_INDICES"
_CONNECT_TIMEOUT = 120


class Target(msgspec.Struct, kw_only=True, omit_defaults=True):
    name: str
    extends: str = ""  # already merged in; kept for the record
    backend: str  # for a communicator, the same as `communicator`
    communicator: str = ""  # MODULE:CLASS, for a library outside torch.distributed
    methods: list[str] | None = None  # the communicator's collectives, as the probe found them
    device: str = "cpu"  # may hold {local_rank}
    imports: list[str] = []
    description: str = ""
    source: str = ""  # what --target was given: a name or a path
    caveat: str = ""  # shown wherever the target is, such as "not yet run on hardware"
    remedy: str = ""  # what to do when the target is unavailable
    env: dict[str, str] = {}
    env_lists: dict[str, list[str]] = {}  # from a file's `env`; a run has a target for each choice
    env_chosen: list[str] = []  # the variables in `env` that came from a list or from --env
    is_combination: bool = False  # its name ends in the values that were chosen from lists
    env_prefixes: list[str] | None = None  # see `prefixes`
    python_path: list[str] = []  # folders in which ranks also look for imports
    adapter: str = ""  # MODULE:CLASS, for the hooks that need code
    launcher: Literal["fork", "spawn", "threads", "mpirun"] = "fork"
    options: dict[str, str] = {}  # for the adapter and the launcher to read
    start_timeout: Annotated[float, msgspec.Meta(gt=0, le=86400)] = 15
    connect_timeout: Annotated[float, msgspec.Meta(ge=0, le=86400)] | None = None  # see below
    release_time: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 0  # of a killed rank's device
    device_files: list[str] = []  # globs; a match makes the target a candidate for the default
    devices: Annotated[int, msgspec.Meta(ge=1, le=4096)] | None = None  # counted, if not given
    device_name: str = ""  # as found when the devices were counted
    leases: Leases | None = None  # see `leasing`
    visibility: list[str] = []  # the variables that say which devices a process sees
    inherit: list[str] | None = None  # the tables that `extends` brings along
    elastic: bool = False  # a group goes on without a rank that it has lost
    refusals: list[str] = []  # regular expressions for the messages of clean refusals
    requires: list[str] = []  # the capabilities without which a run exits with 1
    behaviours: dict[str, str] = {}
    supports: list[Support] = []
    ruled_out: list[RuledOut] = []
    lossy: list[Lossy] = []
    sizes: list[Sizes] = []
    tensor_sizes: list[TensorSizes] = []
    known_defects: list[KnownDefect] = []
    torch_defects: list[TorchDefect] = []  # as listed when the target was loaded

    @property
    def defects(self) -> list[KnownDefect]:
        """The target's own defects, then those of torch."""
        return [*self.known_defects, *self.torch_defects]

    @property
    def known_methods(self) -> list[str]:
        """All of them, if the class could not be probed."""
        return [*PARAMETERS] if self.methods is None else self.methods

    @property
    def prefixes(self) -> tuple[str, ...]:
        """How the names of the backend's own variables begin, in capitals."""
        if self.env_prefixes is not None:
            return tuple(prefix.rstrip("*").upper() for prefix in self.env_prefixes)
        if self.communicator:
            return (re.split("[.:]", self.communicator)[0].upper() + "_",)
        backends = (part.rpartition(":")[2] for part in self.backend.split(","))  # as in cpu:gloo
        return tuple(re.sub(r"\W", "_", name).upper() + "_" for name in backends if name)

    @property
    def secret_tables(self) -> list[dict[str, str]]:
        """Where its secrets can be, the shell's variables with its prefixes included."""
        own = {k: v for k, v in os.environ.items() if k.upper().startswith(self.prefixes)}
        return [self.env, self.options, {k: printable(v) for k, v in own.items()}]

    @property
    def public_env(self) -> dict[str, str]:
        """The variables that hold no secret."""
        shown = Secrets(self.env, self.options).withhold_values(self.env)
        return {name: value for name, value in shown.items() if WITHHELD not in value}

    @property
    def env_options(self) -> list[str]:
        """The values of --env that choose this combination again. Secrets come from the shell."""
        escaped = {k: re.sub(r"[\\,]", r"\\\g<0>", v) for k, v in self.public_env.items()}
        return [f"{name}={escaped[name]}" if name in escaped else name for name in self.env_chosen]

    @property
    def device_type(self) -> str:
        return self.device.partition(":")[0]

    @property
    def leasing(self) -> Leases:
        """Whether a world takes a device for each rank, as many as there are, all, or none."""
        is_per_rank = "{local_rank}" in self.device and self.device_type != "cpu"
        return self.leases or ("per_rank" if is_per_rank else "none")

    @property
    def seconds_to_connect(self) -> float:
        """What making a communicator may take. Unless it is 0, worlds and groups are warmed up."""
        if self.connect_timeout is None:
            return 0 if self.leasing == "none" else _CONNECT_TIMEOUT
        return self.connect_timeout

    @property
    def legal_sizes(self) -> Sizes:
        """The last entry for this device counts, so that a file can override the one it extends."""
        return next((s for s in self.sizes[::-1] if s.applies_to(self.device_name)), Sizes())

    def device_of(self, local_rank: int) -> str:
        index = local_rank
        if self.leasing != "none" and (leased := os.environ.get(DEVICE_INDICES)):
            index = int(leased.split(",")[local_rank])
        elif self.leasing == "shared" and self.devices:
            index %= self.devices
        return self.device.replace("{local_rank}", str(index))
