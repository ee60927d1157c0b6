"""A rank of a communicator target: it joins a gloo side group, and makes the target's class."""

import pkgutil
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from collcheck.targets.target import Target
from collcheck.worker.adapter import Adapter
from collcheck.worker.communicator_class import load_class
from collcheck.worker.errors import into_backend
from collcheck.worker.store import open_store


@dataclass(frozen=True)
class CommunicatorContext:
    """What a communicator's class is made with."""

    rank: int
    size: int
    device: torch.device
    folder: Path  # empty, and shared by the ranks of one host
    ports: list[int]  # a free one for each rank
    group: Any  # gloo, and also torch's default group


class CommunicatorAdapter(Adapter):
    communicator: Any = None

    def join(self) -> None:
        assignment = self.assignment
        cls = load_class(assignment.target.communicator)
        rank, size, store = assignment.rank, assignment.size, open_store(assignment)
        dist.init_process_group(
            "gloo", store=store, rank=rank, world_size=size, timeout=self.timeout
        )
        folder, ports = self._agree_on_folder_and_ports(store)
        context = CommunicatorContext(rank, size, self.device, folder, ports, dist.group.WORLD)
        self.communicator = into_backend(cls, context)

    def _agree_on_folder_and_ports(self, store: Any) -> tuple[Path, list[int]]:
        host, own = socket.gethostname(), Path(self.assignment.supervisor).parent / "communicator"
        # The ports are held until all are known, so that no two ranks get the same.
        with socket.socket() as held:
            held.bind(("127.0.0.1", 0))
            offer = f"{host}\n{held.getsockname()[1]}\n{own}"
            store.set(f"communicator/{self.assignment.rank}", offer)
            keys = (f"communicator/{rank}" for rank in range(self.assignment.size))
            offers = [store.get(key).decode().split("\n", 2) for key in keys]
        folder = next(Path(path) for name, _, path in offers if name == host)
        folder.mkdir(exist_ok=True)
        self.line_up()  # every port is free again
        return folder, [int(port) for _, port, _ in offers]

    def line_up(self) -> None:
        # Not barrier(), which may start an accelerator that the target does not use.
        dist.all_reduce(torch.zeros(1))

    def backend_name(self) -> str:
        return self.assignment.target.communicator

    def new_group(self, members: Sequence[int]) -> Any:
        raise AssertionError("a communicator has no groups")

    def versions(self) -> dict[str, str]:
        own = getattr(self.communicator, "versions", None)
        found = dict(into_backend(own)) if own else {}
        return super().versions() | {str(name): str(text) for name, text in found.items()}

    def leave(self) -> None:
        if close := getattr(self.communicator, "close", None):
            into_backend(close)
        self.communicator = None
        Adapter.leave(self)


def adapter_of(target: Target) -> type[Adapter]:
    """A communicator's target may name an adapter too, for the hooks of its device."""
    named: type[Adapter] = pkgutil.resolve_name(target.adapter) if target.adapter else Adapter
    if not target.communicator or issubclass(named, CommunicatorAdapter):
        return named
    return type(named.__name__, (CommunicatorAdapter, named), {})
