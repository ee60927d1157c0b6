"""The store in which a world's ranks find each other."""

import socket
from datetime import timedelta
from urllib.parse import urlsplit

from torch.distributed import FileStore, Store, TCPStore  # type: ignore[attr-defined]

from collcheck.worker.protocol import Assignment


def open_store(assignment: Assignment) -> Store:
    """A file on one host. Across hosts, a loopback port that the agents carry to rank 0."""
    if not assignment.store.startswith("tcp://"):
        return FileStore(assignment.store, assignment.size)
    url = urlsplit(assignment.store)
    host, port = str(url.hostname), int(url.port or 0)
    timeout = timedelta(seconds=assignment.group_timeout)
    if assignment.rank:
        return TCPStore(host, port, timeout=timeout)
    # Left to open its own socket, the store would listen on every interface.
    listener = socket.create_server((host, port), backlog=socket.SOMAXCONN)
    return TCPStore(
        host,
        port,
        is_master=True,
        timeout=timeout,
        master_listen_fd=listener.detach(),
        use_libuv=False,  # which in some releases cannot take a socket
    )
