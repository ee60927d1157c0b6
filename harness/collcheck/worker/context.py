"""The adapter, device and groups of a live rank. Suites get them from `current_rank()`.

The suites import this module outside the ranks too, so it imports torch only when it is used.
"""

import importlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from collcheck.spec.collectives import OLDER_NAMES
from collcheck.spec.communicators import PARAMETERS
from collcheck.spec.records import ProgramStep, Step
from collcheck.worker.errors import DamagedError, MissingApiError, absent, into_backend
from collcheck.worker.protocol import Assignment

if TYPE_CHECKING:
    import torch

    from collcheck.worker.steps import Attempt

# Some supported release of torch lacks each of these.
_NEWER_NAMES = (
    "functional.", "send_object_list", "recv_object_list", "split_group", "device_mesh",
    "_make_nccl_premul_sum",
)  # fmt: skip
_current = threading.local()  # ranks can be threads of one process


class Context:
    def __init__(self, assignment: Assignment) -> None:
        from collcheck.worker.communicator_adapter import adapter_of

        target = assignment.target
        sys.path += [folder for folder in target.python_path if folder not in sys.path]
        for module in target.imports:
            importlib.import_module(module)
        self.adapter = adapter_of(target)(assignment)
        self.adapter.join()
        self.has_communicator = bool(target.communicator)
        self.rank, self.size = assignment.rank, assignment.size
        self.device: torch.device = self.adapter.device
        self.is_cpu = self.device.type == "cpu"
        self._groups: dict[tuple[int, ...], Any] = {}
        self.completed_steps: set[ProgramStep] = set()
        self.failed_step: ProgramStep | None = None
        self._warms_up_groups = False
        _current.context = self

    @property
    def groups_made(self) -> int:
        """By anyone, a device mesh too. torch counts them to name them, the world's first."""
        return max(int(lookup("distributed_c10d")._world.group_count) - 1, 0)

    def warm_up(self) -> None:
        """Make the world's communicator now, and each group's when a case first names the group."""
        if not self.has_communicator:  # one that has is ready once it is made
            self._first_call(None, self.size)
            self._warms_up_groups = True

    def method(self, name: str) -> Callable[..., Any]:
        """A method of the target's communicator."""
        method: Callable[..., Any] = getattr(vars(self.adapter)["communicator"], name)
        return method

    def forget_groups(self) -> None:
        """Later cases get new groups. This raises unless the world itself still works."""
        self._groups.clear()
        self._first_call(None, self.size)
        self.adapter.synchronize()

    def _first_call(self, group: Any, size: int) -> None:
        import torch

        ones = torch.ones(1).to(self.device)
        dist_fn("all_reduce")(ones, **({} if group is None else {"group": group}))
        self.adapter.flush()
        if not abs((total := ones.item()) - size) < 0.5:  # the call may be lossy
            raise DamagedError(f"the first all_reduce of ones gave {total}, and not {size}")

    def group(self, members: tuple[int, ...]) -> Any:
        """The group of these global ranks. Every rank must ask for groups in the same order."""
        if members not in self._groups:
            self._groups[members] = self.new_group(members)
            if self._warms_up_groups and self.rank in members:
                # torch wants all members in a group's first call, which a batch need not have.
                self._first_call(self._groups[members], len(members))
        return self._groups[members]

    def use_as_group(self, members: tuple[int, ...], group: Any) -> None:
        """From now on, cases with these members call in this group."""
        self._groups[members] = group

    def attempt(self, step: Step) -> "Attempt":
        """A case's call with its tensors, for a function to start and finish."""
        from collcheck.worker.steps import Attempt

        return Attempt(step, self, {})

    def new_group(self, members: tuple[int, ...]) -> Any:
        if not self.adapter.assignment.target.legal_sizes.allows_group(members, self.size):
            raise MissingApiError(f"the target's `sizes` rule out a group of ranks {members}")
        with step(f"make {members}"):
            return into_backend(self.adapter.new_group, members)


def current_rank() -> Context:
    context: Context = _current.context
    return context


@contextmanager
def step(kind: str, size: int = 0) -> Iterator[None]:
    """A part of a program. Once one of its kind has worked, an exception in it is no refusal."""
    context, this = current_rank(), ProgramStep(kind, size)
    try:
        yield
    except BaseException:
        context.failed_step = context.failed_step or this
        raise
    context.completed_steps.add(this)


def dist_fn(name: str) -> Callable[..., Any]:
    """A function of torch.distributed, called so that its exceptions count as the backend's."""
    context: Context | None = getattr(_current, "context", None)
    if context and context.has_communicator:
        return partial(_call_communicator, context.method(name), PARAMETERS[name])
    return partial(into_backend, lookup(name))


def _call_communicator(
    method: Callable[..., Any], parameters: tuple[str, ...], *args: Any, **kwargs: Any
) -> None:
    """For programs, which call `barrier`, `send` and `recv` with torch's keywords."""
    into_backend(method, *args, *(kwargs[name] for name in parameters[len(args) :]))


def lookup(name: str) -> Any:
    """A name in torch.distributed. Looked up on each use, since vendors replace them."""
    import torch

    module: Any = torch.distributed
    if (found := module.__dict__.get(name)) is not None:
        return found
    if name.startswith("functional."):
        module = importlib.import_module("torch.distributed._functional_collectives")
    for candidate in (name, OLDER_NAMES.get(name, name)):
        found = getattr(module, candidate.removeprefix("functional."), None)
        if found is not None:
            return found
    if not name.startswith(_NEWER_NAMES):
        absent(name)
    raise MissingApiError(f"torch {torch.__version__} has no {name}")


def torch_dtype(name: str) -> "torch.dtype":
    import torch

    dtype: torch.dtype | None = getattr(torch, name, None)
    if dtype is None:
        raise MissingApiError(f"torch {torch.__version__} has no {name}")
    return dtype
