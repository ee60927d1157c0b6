"""What a live rank has at hand: its adapter, device and groups. Suites reach it by `here()`."""

import importlib
import pkgutil
import sys
import threading
from typing import Any

import torch

from collcheck.spec.collectives import OLDER_NAMES
from collcheck.worker.adapter import Adapter
from collcheck.worker.errors import MissingApiError
from collcheck.worker.protocol import Assignment

_current = threading.local()  # ranks can be threads of one process


class Context:
    def __init__(self, assignment: Assignment) -> None:
        target = assignment.target
        sys.path += [folder for folder in target.python_path if folder not in sys.path]
        for module in target.imports:
            importlib.import_module(module)
        adapter = pkgutil.resolve_name(target.adapter) if target.adapter else Adapter
        self.adapter: Adapter = adapter(assignment)
        self.adapter.join()
        self.rank, self.size = assignment.rank, assignment.size
        self.device: torch.device = self.adapter.device
        self._groups: dict[tuple[int, ...], Any] = {}
        _current.context = self

    def group(self, members: tuple[int, ...]) -> Any:
        """The group of these global ranks. Every rank must ask for groups in the same order."""
        if members not in self._groups:
            self._groups[members] = self.adapter.new_group(members)
        return self._groups[members]


def here() -> Context:
    context: Context = _current.context
    return context


def api(name: str) -> Any:
    """A name in torch.distributed. Looked up on each use, since vendors replace them."""
    module: Any = torch.distributed
    if (found := module.__dict__.get(name)) is not None:
        return found
    if name.startswith("functional."):
        module = importlib.import_module("torch.distributed._functional_collectives")
    for candidate in (name, OLDER_NAMES.get(name, name)):
        found = getattr(module, candidate.removeprefix("functional."), None)
        if found is not None:
            return found
    raise MissingApiError(f"torch {torch.__version__} has no {name}")


def torch_dtype(name: str) -> torch.dtype:
    dtype: torch.dtype | None = getattr(torch, name, None)
    if dtype is None:
        raise MissingApiError(f"torch {torch.__version__} has no {name}")
    return dtype
