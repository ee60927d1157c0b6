"""Starting the fork server's process, with its environment and its private folder."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import collcheck

RANK_MODULE = "collcheck.worker.steps"  # which imports torch
_HOME = str(Path(collcheck.__file__).parent.parent)
SET_PATH = f"import sys; sys.path = [*filter(None, sys.path), {_HOME!r}]"
_LOOPBACK = "lo" if sys.platform == "linux" else "lo0"
ON_ONE_HOST = {"GLOO_SOCKET_IFNAME": _LOOPBACK, "NCCL_SOCKET_IFNAME": _LOOPBACK}
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "PYTHONUNBUFFERED": "1",
    # glibc would return each freed tensor to the kernel, and fault its pages in for the next case.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


class ServerProcess:
    """`environment` comes on top of this process's own. `preload` is imported without a request."""

    def __init__(self, environment: Mapping[str, str], preload: Sequence[str] = ()) -> None:
        self.environment = {**os.environ, **environment}
        with ExitStack() as stack:
            last = stack.enter_context(ExitStack())  # removing the folder takes free descriptors
            # No pipe: nobody would empty it while the server imports.
            self.output = stack.enter_context(tempfile.TemporaryFile(dir=short_temp_dir()))
            self.socket, theirs = socket.socketpair()
            stack.enter_context(self.socket)
            with theirs:
                # Only this user can enter the folder, and so reach the control channel in it.
                self.folder = Path(tempfile.mkdtemp(prefix="collcheck-", dir=short_temp_dir()))
                last.callback(shutil.rmtree, self.folder, ignore_errors=True)
                arguments = [str(theirs.fileno()), str(self.folder), *preload]
                self.process = subprocess.Popen(
                    [*python_command("collcheck.ranks.server"), *arguments],
                    env=self.environment,
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=self.output,
                    stderr=self.output,
                    start_new_session=True,  # Ctrl-C is for the supervisor alone
                )
            self.held = stack.pop_all()  # to be closed once the process has ended


def environment_for(
    target_env: Mapping[str, str], interfaces: Mapping[str, str] = ON_ONE_HOST
) -> dict[str, str]:
    environment = {**interfaces, **_ENVIRONMENT, **target_env}
    # NCCL may also choose its transport by the interface, so the user's choice is kept.
    if os.environ.get("NCCL_SOCKET_IFNAME") and "NCCL_SOCKET_IFNAME" not in target_env:
        environment.pop("NCCL_SOCKET_IFNAME", None)
    return environment


def python_command(module: str) -> list[str]:
    """Like `python -m`, without the working folder on the path."""
    code = f"{SET_PATH}; import runpy; runpy.run_module({module!r}, run_name='__main__')"
    return [sys.executable, "-c", code]


def short_temp_dir() -> str:
    """A socket's path holds about a hundred bytes."""
    usual = tempfile.gettempdir()
    return usual if len(os.fsencode(usual)) < 64 else "/tmp"
