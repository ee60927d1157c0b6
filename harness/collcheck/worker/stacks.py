"""Where a rank writes its stack: in a file of its own, which its output cannot crowd."""

import faulthandler
import os
import signal

STACK_SIGNAL = signal.SIGUSR1
STACKS = "COLLCHECK_STACKS"  # the variable that names a folder, with a file for each pid
NATIVE_PREFIX = "native-"  # before the pid, for the file that gdb writes
BACKTRACE_HEADING = "The stack of the crash:"  # in that file


def record_stacks() -> None:
    """When this process crashes, and when it gets STACK_SIGNAL."""
    path = os.path.join(os.environ[STACKS], str(os.getpid()))
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    faulthandler.enable(file)
    faulthandler.register(STACK_SIGNAL, file, all_threads=True)
