"""The fork server: it imports torch once, touches no device, and is the parent of all ranks.

It kills them when its channel closes, so they cannot outlive the supervisor.
"""

import gc
import importlib
import os
import shutil
import socket
import sys
import traceback
from contextlib import suppress

from collcheck.common.endings import outside_cause
from collcheck.common.withholding import Secrets
from collcheck.ranks.children import Children
from collcheck.ranks.descendants import end_descendants
from collcheck.ranks.pages import collapse_heap
from collcheck.ranks.requests import Inspect, Kill, Launch, Preload, Process, Request, State
from collcheck.worker import hosted, placeholder, rank
from collcheck.worker.channel import Channel

_MANY_WORLDS = 20  # a run that has needed these will need enough more to repay huge pages


def main() -> None:
    connection = socket.socket(fileno=int(sys.argv[1]))
    early_errors = {module: _preload(module) for module in sys.argv[3:]}
    process = serve(Channel(connection, Request), early_errors)
    connection.close()
    if process is None:
        shutil.rmtree(sys.argv[2], ignore_errors=True)  # a killed supervisor cannot
        os._exit(0)  # unloading torch in good order takes a while and serves nobody
    _become(process)


def serve(channel: Channel[Request], early_errors: dict[str, str]) -> Process | None:
    """Returns None when the supervisor is gone, and in a new child what it is to be."""
    children, worlds = Children(), 0
    with suppress(EOFError, ConnectionError):
        while True:
            if not channel.inbox:
                children.output.carry_until_readable(channel.socket)
            request, state = channel.receive(), State()
            try:
                if isinstance(request, Preload):
                    sys.path += [each for each in request.python_path if each not in sys.path]
                    # A second import of what has failed once may fail with a misleading error.
                    state.error = early_errors.get(request.module) or _preload(request.module)
                elif isinstance(request, Launch):
                    worlds += 1
                    if worlds == _MANY_WORLDS:
                        collapse_heap()
                    if process := _launch(request, children):
                        return process
                elif isinstance(request, Inspect):
                    children.check_logs()
                    state = State(children.exits(), children.are_idle())
                    state.stacks = children.stacks() if request.with_stacks else {}
                    state.output = children.take_output()
                elif isinstance(request, Kill):
                    state.survivors = children.kill()
                    state.output = children.take_output()
            except OSError as error:
                state.machine_error = outside_cause(error) or str(error)
            channel.send(state)
    if not children.kill():
        end_descendants()
    return None


def _launch(request: Launch, children: Children) -> Process | None:
    """Returns a process only in the new child."""
    children.check_logs()
    children.kill()  # a launch that failed half-way may have left some
    secrets = Secrets(*request.secrets)
    return next((each for each in request.processes if children.fork(each, secrets)), None)


def _preload(module: str) -> str:
    gc.disable()  # an import makes many objects and little garbage
    try:
        importlib.import_module(module)
    except Exception as error:
        traceback.print_exc()
        cause = f" ({error.__cause__!r})" if error.__cause__ else ""
        return f"{type(error).__name__}: {error}{cause}"
    finally:
        # Frozen objects are never visited again, so the children keep sharing their pages.
        gc.freeze()
        gc.enable()
    return ""


def _become(process: Process) -> None:
    if process.assignment is None:
        os.execvp(process.command[0], process.command)
    assignment = process.assignment
    rank.prepare_process(assignment.local_size)
    if assignment.target.launcher == "threads":
        hosted.serve_threads(assignment)
        return
    if assignment.target.launcher == "mpirun":
        placeholder.take_over(os.path.dirname(assignment.supervisor), assignment.rank)
    rank.serve(assignment)


if __name__ == "__main__":
    main()
