"""The `collcheck` command. Each subcommand is the `command` of the module with its name."""

import importlib
import pkgutil
import sys

import click

import collcheck
from collcheck.render.text import printable
from collcheck.spec.words import UsageError, choose, suggestion


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [found.name for found in pkgutil.iter_modules(__path__) if found.name[0] != "_"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        name = choose(cmd_name, self.list_commands(ctx), "command", "collcheck")
        command: click.Command = importlib.import_module(f"{__name__}.{name}").command
        return command


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(collcheck.__version__)
@click.pass_context
def _collcheck(context: click.Context) -> int:
    """A conformance suite for collective communication in PyTorch."""
    if context.invoked_subcommand is None:
        click.echo(context.get_help())
    return 2


def main() -> None:
    try:
        sys.exit(_collcheck.main(prog_name="collcheck", standalone_mode=False))
    except click.NoSuchOption as error:
        params = error.ctx.command.get_params(error.ctx) if error.ctx else []
        flags = [flag for param in params for flag in param.opts if flag.startswith("-")]
        message = f"unknown option {error.option_name!r}; {suggestion(error.option_name, flags)}"
    except click.ClickException as error:
        message = error.format_message()
    except click.Abort:
        message = "interrupted"
    except UsageError as error:
        message = str(error)
    click.echo(f"collcheck: {printable(message.removeprefix('collcheck: '))}", err=True)
    sys.exit(2)
