"""The subcommands. Each is the `command` of the module with its name."""

import importlib
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

import collcheck
from collcheck import cli
from collcheck.cli._examples import epilog
from collcheck.common.endings import outside_cause
from collcheck.common.text import UsageError, choose, suggestion


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [found.name for found in pkgutil.iter_modules(cli.__path__) if found.name[0] != "_"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        name = choose(cmd_name, self.list_commands(ctx), "command", "collcheck")
        command: click.Command = importlib.import_module(f"{cli.__name__}.{name}").command
        command.epilog = epilog(name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _as_usage_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _as_usage_errors():
            return super().invoke(ctx)


@contextmanager
def _as_usage_errors() -> Iterator[None]:
    """Left to itself, click exits with 1 on a closed pipe, and prints more than one line."""
    try:
        yield
    except click.NoSuchOption as error:
        params = error.ctx.command.get_params(error.ctx) if error.ctx else []
        flags = [flag for param in params for flag in param.opts if flag.startswith("-")]
        name, command = error.option_name, error.ctx.command_path if error.ctx else "collcheck"
        hint = f"{suggestion(name, flags)} (see `{command} --help`)"
        raise UsageError(f"unknown option {name!r}; {hint}") from None
    except click.ClickException as error:
        raise UsageError(error.format_message()) from None
    except (KeyboardInterrupt, BrokenPipeError) as error:
        raise UsageError(outside_cause(error)) from None


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=epilog("collcheck"),
)
@click.version_option(collcheck.__version__)
@click.pass_context
def commands(context: click.Context) -> int:
    """A conformance suite for collective communication in PyTorch.

    collcheck starts real ranks on a backend, calls its collectives, and checks the results.

    \b
    Words used here:
      target   A backend on a device: a name such as gloo or nccl, or a TOML file.
      cell     A group of checked calls with one id and one result.
      tier     How many cells and calls a run has: smoke, standard or full.
      world    A set of running ranks.

    Exit status: 0 for success, 1 if a check failed, 2 if the command could not do its work.
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())
    return 2
