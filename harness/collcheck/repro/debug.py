"""Run a script from `collcheck repro` with one rank in this process, and without a deadline."""

import faulthandler
import multiprocessing
import os
import pdb
import runpy
import sys
import threading
from collections.abc import Callable
from typing import Any

import click

_SECONDS_TO_FINISH = 5


@click.command(help=__doc__)
@click.argument("script", type=click.Path(exists=True, dir_okay=False))
@click.option("--rank", type=click.IntRange(0), default=0, help="The rank to debug. Default: 0.")
@click.option("--pdb", "in_pdb", is_flag=True, help="Stop in pdb at the rank's first line.")
def main(script: str, rank: int, in_pdb: bool) -> None:
    with open(script, "rb") as file:
        if b"mp.start_processes(" not in file.read():
            raise click.UsageError(f"{script} does not start its own ranks; debug its cell instead")

    def start_processes(
        run: Callable[..., None],
        arguments: tuple[Any, ...],
        ranks: int,
        start_method: str = "spawn",
    ) -> None:
        if rank >= ranks:
            click.echo(f"--rank: the script has only the ranks 0 to {ranks - 1}", err=True)
            sys.exit(2)
        start = multiprocessing.get_context(start_method).Process  # type: ignore[attr-defined]
        others = [other for other in range(ranks) if other != rank]
        peers = [start(target=_peer, args=(script, other, *arguments)) for other in others]
        for peer in peers:
            peer.start()
        try:
            if in_pdb:
                pdb.runcall(run, rank, *arguments)
            else:
                run(rank, *arguments)
        finally:
            statuses = [_status_of(peer) for peer in peers]
        sys.exit(1 if any(statuses) else 0)

    # The script sets its variables before it imports torch, so it is read before torch is changed.
    _load(script)["mp"].start_processes = start_processes
    runpy.run_path(script, run_name="__main__")


def _load(script: str) -> dict[str, Any]:
    faulthandler.dump_traceback_later = lambda *_, **__: None
    return runpy.run_path(script)


def _peer(script: str, rank: int, *arguments: Any) -> None:
    os.environ["PYTHONBREAKPOINT"] = "0"  # only one rank has the terminal
    _end_with_parent()
    _load(script)["run"](rank, *arguments)


def _end_with_parent() -> None:
    """Quitting gdb kills the debugged rank, and no deadline would end the others."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _status_of(peer: multiprocessing.Process) -> int | None:
    """A peer that still waits for this rank is ended."""
    peer.join(_SECONDS_TO_FINISH)
    peer.kill()
    return peer.exitcode


if __name__ == "__main__":
    main()
