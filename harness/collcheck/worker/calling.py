"""One step's call into torch.distributed: its arguments, its handles and what it returned."""

import inspect
import re
import time
from collections.abc import Callable
from functools import cache, partial
from traceback import walk_tb
from typing import Any

import torch

from collcheck.spec.calls import Invocation
from collcheck.spec.collectives import COLLECTIVES
from collcheck.spec.modes import mode_of
from collcheck.spec.records import Step
from collcheck.worker import modes
from collcheck.worker.context import Context, dist_fn, lookup
from collcheck.worker.errors import MissingApiError, into_backend

_NO_ROOT = re.compile("is not (part of|registered)|Invalid process group")
_LATENESS = 0.01
_LATENESS_IN_A_LOOP = 0.002  # where tensors are reused, the peers have little else to do


class PendingCall:
    """It reaches the backend through `dist_fn` and `call_method`, which mark its exceptions."""

    def __init__(self, step: Step, context: Context, tensors: dict[str, torch.Tensor]) -> None:
        self._step, self._context, self._tensors = step, context, tensors
        self._collective, self._mode = COLLECTIVES[step.case.collective], mode_of(step.case.mode)
        self._variables: dict[str, Any] = dict(tensors)
        self.handles: list[Any] = []
        self._lists: list[tuple[list[Any], list[Any]]] = []  # names, and the tensors passed
        self.results: list[torch.Tensor] | None = None
        self.is_under_way = False
        self.never_completed = False
        self.bad_return = self.no_result = ""

    def issue(self) -> None:
        case = self._step.case
        self._define_variables()
        if not self._step.invocations:
            return
        if case.late and self._context.rank == case.members(self._context.size)[case.root]:
            time.sleep(_LATENESS_IN_A_LOOP if case.reuse else _LATENESS * (1 + case.draw % 5))
        if self._mode.issue:
            self._apply(self._mode.issue, call=self._make_calls)
        else:
            self._make_calls()

    def _make_calls(self) -> None:
        step, case = self._step, self._step.case
        if step.batched:
            handles = dist_fn("batch_isend_irecv")([*map(self._p2p_op, step.invocations)])
            self.is_under_way = True
            if isinstance(handles, list | tuple) and all(hasattr(h, "wait") for h in handles):
                self.handles = list(handles)
            else:
                self.bad_return = f"batch_isend_irecv returned {_shown(handles)}, not its handles"
            return
        for invocation in step.invocations:
            function = dist_fn(invocation.function)
            try:
                value = function(*map(self._resolve, invocation.args), **self._keywords(invocation))
            except (ValueError, RuntimeError) as error:
                # torch looks an outsider's root up in whichever group last left that rank out.
                is_outsider = self._context.rank not in case.members(self._context.size)
                is_lookup = self._collective.rooted and _NO_ROOT.search(str(error))
                if is_outsider and is_lookup:
                    return
                raise
            self.is_under_way = True
            self._take(invocation, value)

    def bound(self) -> Callable[[], object]:
        """A blocking call with its arguments in place, to be made again and again."""
        self._define_variables()
        if self._step.batched:
            batch, ops = lookup("batch_isend_irecv"), [*map(self._p2p_op, self._step.invocations)]
            return lambda: [handle.wait() for handle in batch(ops)]
        (only,) = self._step.invocations
        return partial(
            lookup(only.function), *map(self._resolve, only.args), **self._keywords(only)
        )

    def wait(self, poll_timeout: float) -> None:
        """Finish in the way that the case's mode names, and in no other."""
        complaint = None
        try:
            if self.handles:
                complaint = self._apply(self._mode.wait or "wait", timeout=poll_timeout)
        except Exception as error:
            # A collective that fails in wait() is over, and owes what a blocking one owes.
            if modes.value_of.__code__ in (each.f_code for each, _ in walk_tb(error.__traceback__)):
                self.is_under_way = self._collective.point_to_point
            raise
        self.never_completed = complaint == modes.NEVER_COMPLETED
        if complaint and not self.never_completed:
            self.bad_return = complaint
        if self.results:
            unwrap = lookup("functional.AsyncCollectiveTensor")
            # Any use of the wrapper waits for the collective.
            self.results = [
                into_backend(r.clone) if isinstance(r, unwrap) else r for r in self.results
            ]

    def replacements(self) -> dict[str, torch.Tensor]:
        """Tensors that the backend put into the caller's lists, by the name they displaced."""
        return {
            name: entry
            for listed, passed in self._lists
            for name, entry in zip(listed, passed, strict=False)
            if isinstance(entry, torch.Tensor) and entry is not self._variables[name]
        }

    def forget(self, name: str) -> None:
        del self._variables[name]
        self._tensors.pop(name, None)
        self._lists.clear()

    def _define_variables(self) -> None:
        step, case = self._step, self._step.case
        # Outsiders too must take part in making a group.
        if case.group:
            self._variables["group"] = self._context.group(case.group)
        elif self._collective.functional:
            self._variables["group"] = lookup("group").WORLD
        if case.op and step.invocations:
            self._variables["op"] = self._op(case.op)
        for alias in step.aliases:
            self._variables[alias.name] = self._variables[alias.operand][alias.start : alias.stop]

    def _take(self, invocation: Invocation, value: Any) -> None:
        if self._mode.block:
            return  # inside a block, torch gives a handle that may not be used
        if self._collective.functional:
            self.results = list(value) if isinstance(value, list | tuple) else [value]
        elif invocation.gives_handle:
            if hasattr(value, "wait"):
                self.handles.append(value)
            else:
                self.bad_return = f"{invocation.function} returned {_shown(value)}, not a handle"
        elif type(value) is not type(invocation.returns) or value != invocation.returns:
            self.bad_return = (
                f"{invocation.function} returned {_shown(value)}, not {invocation.returns}"
            )

    def _apply(self, name: str, **given: Any) -> Any:
        """Call a function of `modes` with the arguments that it names."""
        function, adapter = getattr(modes, name), self._context.adapter
        given |= {"handles": self.handles, "tensors": self._tensors, "flush": adapter.flush}
        given |= {"device": self._context.device, "device_module": adapter.device_module}
        given["collective"] = self._step.case.collective
        return function(*(given[parameter] for parameter in _parameters(function)))

    def _resolve(self, argument: Any) -> Any:
        if isinstance(argument, str):
            return self._variables[argument]
        if not isinstance(argument, list):
            return argument
        resolved = [self._resolve(entry) for entry in argument]
        self._lists.append((argument, resolved))
        return resolved

    def _keywords(self, invocation: Invocation) -> dict[str, Any]:
        if self._step.case.addressing == "group":
            _require_group_ranks(invocation)
        return {key: self._resolve(value) for key, value in invocation.kwargs.items()}

    def _p2p_op(self, invocation: Invocation) -> Any:
        function, tensor = lookup(invocation.function), self._resolve(*invocation.args)
        return dist_fn("P2POp")(function, tensor, **self._keywords(invocation))

    def _op(self, name: str) -> Any:
        case = self._step.case
        if self._collective.functional:
            if name == "PREMUL_SUM":
                raise MissingApiError("the functional collectives take no factor for PREMUL_SUM")
            return name.lower()
        if name != "PREMUL_SUM":
            return getattr(lookup("ReduceOp"), name)
        factor: Any = case.factor
        if case.tensor_factor:
            like = self._variables[self._step.tensors[0].name]
            factor = torch.tensor([factor], dtype=like.dtype).to(like.device)
        return dist_fn("_make_nccl_premul_sum")(factor)


def _shown(value: Any) -> str:
    """Printing a lazy tensor would run its graph, so only plain values are printed."""
    is_plain = value is None or isinstance(value, int | float | str)
    return f"{value!r:.80}" if is_plain else f"a {type(value).__name__}"


@cache
def _parameters(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)


def _require_group_ranks(invocation: Invocation) -> None:
    """group_src and group_dst came with torch 2.6, to every function at once."""
    uses_them = any(key.startswith("group_") for key in invocation.kwargs)
    stock = lookup("distributed_c10d").broadcast
    if uses_them and "group_src" not in inspect.signature(stock).parameters:
        raise MissingApiError(f"torch {torch.__version__} has no group_src or group_dst")
