"""The life of a rank: connect, join the world, obey orders, leave."""

import ctypes
import os
import pickle
import signal
import socket
import sys
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import cloudpickle

from collcheck.worker.channel import Channel
from collcheck.worker.errors import described
from collcheck.worker.marks import Marks
from collcheck.worker.protocol import (
    Assignment,
    Begin,
    Command,
    ForgetGroups,
    Place,
    Reply,
    Resume,
    RunFunction,
    RunSteps,
    Shutdown,
    WarmUp,
    greeting,
)
from collcheck.worker.stacks import record_stacks

if TYPE_CHECKING:
    from collcheck.worker.context import Context

_PR_SET_PDEATHSIG = 1


def prepare_process(local_ranks: int) -> None:
    """For a process that holds ranks: die with the parent, and show stacks when asked."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if local_ranks >= len(os.sched_getaffinity(0)):
            # Without wake-up preemption, small calls on shared cores are several times faster.
            with suppress(OSError):
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    record_stacks()
    warnings.filterwarnings("ignore", category=FutureWarning, module="torch")
    warnings.filterwarnings("ignore", message=".*does not belong to the given group")


def serve(assignment: Assignment) -> None:
    """Be one rank until the supervisor says to leave, or is gone."""
    with socket.socket(socket.AF_UNIX) as connection, suppress(EOFError, ConnectionError):
        connection.connect(assignment.supervisor)
        channel: Channel[Command] = Channel(connection, Command)
        channel.send(assignment.rank)
        begin = channel.receive()
        assert isinstance(begin, Begin)
        marks = Marks(begin.marks_cases)
        marks.place(begin.place)
        try:
            if begin.debugging:
                _start_debugging(begin, assignment, channel)
            # Imported only now, so that a torch that fails to load is reported like any error.
            from collcheck.worker.context import Context

            context = Context(assignment)
            channel.send(Reply(pickle.dumps(context.adapter.environment())))
        except Exception as error:
            channel.send(Reply(raised=described(error)))
            channel.receive()
        else:
            _command_loop(channel, context, marks)


def _start_debugging(begin: Begin, assignment: Assignment, channel: Channel[Command]) -> None:
    from collcheck.worker import debuggers

    if begin.debugging == "batch_gdb":
        debuggers.record_native_stack()
    elif begin.debugging == "gdb":
        debuggers.allow_tracing_by(begin.supervisor_pid)
        channel.send(Reply(pickle.dumps(os.getpid())))
        channel.receive()
    else:
        debuggers.redirect_breakpoints()
    if begin.debugging == "pdb":
        sys.path += assignment.target.python_path  # so that `break` finds the backend's files
        debuggers.stop_in_pdb(begin.supervisor_pid, greeting(assignment.rank, begin.place))
        return  # pdb starts here. Set breakpoints with `break FILE:LINE`, and then `continue`.


def _command_loop(channel: Channel[Command], context: "Context", marks: Marks) -> None:
    from collcheck.worker.steps import StepRunner

    runner = StepRunner(context, marks)
    postponed: deque[Command] = deque()
    while True:
        order = postponed.popleft() if postponed else channel.receive()
        marks.case(None)
        if isinstance(order, Place):
            marks.place(order)
        elif isinstance(order, RunSteps):
            for record in runner.run(order):
                if context.rank == 0:  # all ranks would give the same count
                    record.groups = context.groups_made
                channel.send(record)
                # Going on alone would pair this rank's next call with its peers' last.
                while record.raised and not isinstance(later := channel.receive(), Resume):
                    postponed.append(later)
        elif isinstance(order, RunFunction):
            channel.send(_run(order, context))
        elif isinstance(order, WarmUp):
            channel.send(_reply(context.warm_up))
        elif isinstance(order, ForgetGroups):
            channel.send(_reply(context.forget_groups))
        elif isinstance(order, Shutdown):
            channel.send(_reply(context.adapter.leave))
            return


def _run(order: RunFunction, context: "Context") -> Reply:
    context.completed_steps, context.failed_step = set(), None
    reply = _reply(partial(_call, order, context), not context.is_cpu)
    reply.steps, reply.groups = list(context.completed_steps), context.groups_made
    if reply.raised:
        reply.raised.step = context.failed_step
    return reply


def _call(order: RunFunction, context: "Context") -> object:
    sys.path += [folder for folder in order.python_path if folder not in sys.path]
    function, args = pickle.loads(order.pickled)
    try:
        with context.adapter.scripted():
            value = function(context.rank, *args)
    except BaseException:
        with suppress(Exception):
            context.adapter.flush()
        raise
    # What a lazy device has queued must not become part of the next order's graph.
    context.adapter.flush()
    return value


def _reply(action: Callable[[], object], on_device: bool = False) -> Reply:
    try:
        return Reply(cloudpickle.dumps(action()))
    except BaseException as error:  # pytest's own outcomes are no Exceptions
        return Reply(raised=described(error, on_device))
