"""The `collcheck` command. Whatever stops it ends here, as one line and exit status 2."""

import gc
import sys

_ALLOCATIONS_PER_COLLECTION = 20_000  # imports make many objects and little garbage


def main() -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    try:
        sys.exit(_status())
    except KeyboardInterrupt:  # before the signal handlers were in place
        print("collcheck: interrupted", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # or Python would visit every object again as it exits


def _status() -> int | None:
    """The imports are in here because Ctrl-C may come while they run."""
    from collcheck.common.endings import handling_signals, interruption, tell_why

    with handling_signals():
        try:
            from collcheck.cli._commands import commands

            status: int | None = commands.main(prog_name="collcheck", standalone_mode=False)
            if sys.stdout:
                sys.stdout.flush()
            if not status and (cause := interruption()):
                raise KeyboardInterrupt(cause)
        except (Exception, KeyboardInterrupt) as error:
            tell_why(error, "collcheck")
            return 2
        return status
