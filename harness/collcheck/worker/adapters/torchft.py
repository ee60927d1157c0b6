"""Registers torchft's wrapper around gloo as the backend `torchft_gloo`."""

import socket
from datetime import timedelta
from typing import Any

import torch.distributed as dist
import torchft


class _Group(torchft.ProcessGroupGloo):  # type: ignore[misc]
    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(timeout)
        self._own_rank = rank
        if rank == 0:
            # torchft wants a TCP store. Left to open a socket, it listens on every interface.
            listener = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
            port = listener.getsockname()[1]
            self._server = dist.TCPStore(  # type: ignore[attr-defined]
                "127.0.0.1",
                port,
                is_master=True,
                master_listen_fd=listener.detach(),
                use_libuv=False,
            )
            store.set("torchft", f"127.0.0.1:{port}/group")
        self.configure(store.get("torchft").decode(), f"replica{rank}", rank, size)

    def rank(self) -> int:
        """torchft's says 0 on every rank, since its users ask the Manager. torch asks here."""
        return self._own_rank


dist.Backend.register_backend("torchft_gloo", _Group, devices=["cpu"])
