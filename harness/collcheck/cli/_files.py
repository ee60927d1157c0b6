"""The paths that commands are given, and writing to them."""

import sys
from collections.abc import Iterable
from pathlib import Path

import click

from collcheck.common.endings import discard_output
from collcheck.common.text import UsageError
from collcheck.results.folder import write_whole

PATH = click.Path(path_type=Path, readable=False)


def is_terminal() -> bool:
    """Whether standard output is. There is none if the caller has closed it."""
    return sys.stdout is not None and sys.stdout.isatty()


def print_listing(lines: Iterable[str]) -> int:
    """Returns the exit status. A reader such as `head` may stop early, which needs no message."""
    try:
        click.echo("\n".join(lines))
    except BrokenPipeError:
        discard_output(sys.stdout)
        return 2
    return 0


def write_text(path: Path, text: str) -> None:
    """`-` is standard output."""
    if str(path) == "-":
        click.echo(text, nl=False)
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            path.write_bytes(text.encode())
        else:
            write_whole(path.resolve(), text.encode())
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
