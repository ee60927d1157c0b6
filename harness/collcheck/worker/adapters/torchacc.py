"""torchacc's two generations, which share nothing but the name that they are imported by."""

import importlib
import pkgutil
from collections.abc import Sequence
from typing import Any

import torch
import torchacc

from collcheck.targets.target import Target
from collcheck.worker.adapter import Adapter
from collcheck.worker.errors import MissingApiError


class _Torchacc(Adapter):
    @classmethod
    def count_devices(cls, target: Target) -> int:
        return torch.cuda.device_count()

    @property
    def device_module(self) -> Any:
        return None  # XLA tensors have no streams

    def versions(self) -> dict[str, str]:
        versions = {"torchacc": str(getattr(torchacc, "__version__", "unknown"))}
        if torch.cuda.is_available():
            versions["device_name"] = torch.cuda.get_device_name()
        return versions


class LazyAdapter(_Torchacc):
    """The `lazy` backend. It hands CUDA tensors to NCCL, so only XLA tensors test it."""

    def select_device(self) -> torch.device:
        if not hasattr(torchacc, "lazy_device"):
            raise RuntimeError("this torchacc has no lazy backend; try --target torchacc-legacy")
        return torch.device(torchacc.lazy_device())

    def flush(self) -> None:
        torchacc.sync(wait=True)

    def versions(self) -> dict[str, str]:
        import torch_xla

        device = str(torch_xla.runtime.device_type())
        return super().versions() | {"torch_xla": torch_xla.__version__, "pjrt_device": device}


class LegacyAdapter(_Torchacc):
    """No process group: a set-up function replaces those of `torch.distributed`."""

    def select_device(self) -> torch.device:
        if hasattr(torchacc, "lazy_device"):
            raise RuntimeError("this torchacc has the lazy backend; try --target torchacc")
        self._xm = importlib.import_module("torchacc.torch_xla.core.xla_model")
        return torch.device(self._xm.xla_device())

    def join(self) -> None:
        pkgutil.resolve_name(self.assignment.target.options["init"])()

    def backend_name(self) -> str:
        """There is no group to ask. The routing cells show who serves the calls."""
        return self.assignment.target.backend

    def new_group(self, members: Sequence[int]) -> Any:
        raise MissingApiError("this generation of torchacc has no process groups")

    def flush(self) -> None:
        self._xm.mark_step()

    def leave(self) -> None:
        """`is_initialized()` is replaced too, and says True with no group to destroy."""
