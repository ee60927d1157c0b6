"""Running a script's `check` on ranks that collcheck starts, where a script cannot start them."""

import os
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from collcheck.common.text import UsageError
from collcheck.engine.combinations import combinations, read_env_options
from collcheck.engine.functions import run_function
from collcheck.ranks.launcher import TooSmallError, UnavailableError
from collcheck.ranks.postmortem import WorldLostError
from collcheck.ranks.rank_group import MachineError
from collcheck.ranks.supervisor import Supervisor
from collcheck.render.text import printable
from collcheck.targets.load import load_target

# A script talks over loopback, unless the user has set one of these.
INTERFACES = ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")


def host(
    script: str, target: str, ranks: int, rounds: int, deadline: float, env: Sequence[str] = ()
) -> int:
    """The script's exit status. `env` holds values of --env."""
    source = Path(script).read_text(encoding="utf-8")
    try:
        own = {name: [os.environ[name]] for name in INTERFACES if os.environ.get(name)}
        chosen = combinations(load_target(target), read_env_options(env) | own)[0]
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(Supervisor(chosen, Path(folder), deadline)) as supervisor,
        ):
            arguments = (source, rounds, str(Path(folder, "store")))
            seconds = deadline * (1 + rounds // 100)
            replies = run_function(supervisor, ranks, _on_rank, arguments, seconds)
            if replies.loss:
                raise replies.loss
            raised = replies.raised
            supervisor.shutdown()
    except WorldLostError as loss:
        return _ended(1, f"FAILED: {loss}")
    except (MachineError, TooSmallError, UnavailableError, UsageError) as error:
        return _ended(2, str(error))
    for each in raised.values():
        if each.summary.startswith("SystemExit"):
            return _ended(1, each.summary.replace("SystemExit", "FAILED", 1))
    return _ended(2, next(iter(raised.values())).traceback) if raised else _ended(0, "passed")


def _on_rank(rank: int, source: str, rounds: int, store: str) -> None:
    from collcheck.worker.context import current_rank, lookup

    script: dict[str, Any] = {"__name__": "script"}
    exec(source, script)
    script.update(flush=current_rank().adapter.flush, subgroup=current_rank().group)
    script["comm"] = getattr(current_rank().adapter, "communicator", None)
    shared = lookup("FileStore")(store, current_rank().size)
    for _ in range(rounds):
        script["check"](rank, current_rank().device, shared)


def _ended(status: int, message: str) -> int:
    print(printable(message), file=sys.stderr if status else sys.stdout)
    return status
