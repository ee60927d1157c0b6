"""Describing an exception so that it can leave the rank, and telling whose code raised it."""

import contextlib
import os
import pkgutil
import resource
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import cloudpickle

from collcheck.spec.payloads import CannotPickleError
from collcheck.spec.records import RemoteError

_WORKER = str(Path(__file__).parent)
# collcheck under each of its names, and what it uses other than torch.
_OWN_PACKAGES = {
    *("collcheck", "collcheck_suites", "suites"),
    *("cloudpickle", "ml_dtypes", "msgspec", "numpy", "psutil", *sys.stdlib_module_names),
}
_MISTAKES = (NameError, AttributeError, LookupError, TypeError, AssertionError, ArithmeticError)
_FRAMES_KEPT = 6
_SPARE_DESCRIPTORS = 256  # more than a group takes at once


class MissingApiError(Exception):
    """This version of torch lacks a function, an argument, an op or a dtype."""


class DeviceRefusalError(Exception):
    """The device cannot hold the tensor as it was planned."""


class DamagedError(Exception):
    """What arrived is so wrong that the program cannot go on."""


_RAISED_ON_PURPOSE = (MissingApiError, DeviceRefusalError, DamagedError, CannotPickleError)


def into_backend(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call code under test. Native code leaves no frame in a traceback, so this one marks it."""
    return function(*args, **kwargs)


def call_method(handle: Any, name: str, *args: Any) -> Any:
    """Call a method of an object that the backend made."""
    if not hasattr(handle, name):
        into_backend(_refuse, f"{type(handle).__name__} does not implement {name}()")
    return into_backend(getattr(handle, name), *args)


def absent(name: str) -> None:
    """Raise for a function that torch has always had, and the target's imports have removed."""
    into_backend(_refuse, f"torch.distributed.{name} has been removed")


def _refuse(message: str) -> None:
    raise NotImplementedError(message)


def summarised(error: BaseException, on_device: bool = False) -> RemoteError:
    """With a few frames and no source lines, since a run has thousands of refusals."""
    frames = list(traceback.walk_tb(error.__traceback__))
    lines = [
        f'  File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}'
        for frame, line in frames
        if not _is_own_code(frame)
    ]
    raised = RemoteError(
        summary=_summary(error),
        traceback=_encodable("\n".join(lines[-_FRAMES_KEPT:])),
        classes=[each.__name__ for each in type(error).__mro__],
        is_missing_api=isinstance(error, MissingApiError),
    )
    is_backends = lines or any(frame.f_code is into_backend.__code__ for frame, _ in frames)
    # A device reports its errors late, in whichever operation on a tensor comes next.
    is_devices = on_device and not isinstance(error, _MISTAKES)
    if not (is_backends or is_devices or isinstance(error, _RAISED_ON_PURPOSE)):
        raised.is_harness_error = True
        raised.traceback = _encodable("".join(traceback.format_exception(error)))
    if "open files" in raised.summary:
        raised.has_spare_descriptors = _has_spare_descriptors()
    return raised


def described(error: BaseException, on_device: bool = False) -> RemoteError:
    """With the whole traceback, and the exception itself if it can be pickled."""
    raised = summarised(error, on_device)
    report = traceback.TracebackException.from_exception(error)
    shown = [frame for frame in report.stack if not frame.filename.startswith(_WORKER)]
    if shown and not raised.is_harness_error:
        report.stack[:] = shown
    raised.traceback = _encodable("".join(report.format()))
    with contextlib.suppress(Exception):
        raised.pickled = cloudpickle.dumps(_PytestOutcome.of(error) or error)
    return raised


class _PytestOutcome(NamedTuple):
    """Is unpickled as the exception of `pytest.skip`, `fail` or `xfail`.

    Their classes name a module that lacks them, so a plain copy would be of another class.
    """

    function: str
    attributes: dict[str, Any]

    @classmethod
    def of(cls, error: BaseException) -> "_PytestOutcome | None":
        pytest = sys.modules.get("pytest")
        for name in ("skip", "xfail", "fail") if pytest else ():
            if isinstance(error, getattr(pytest, name).Exception):
                return cls(name, vars(error))
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        return _pytest_exception, (self.function, self.attributes["msg"]), self.attributes


def _pytest_exception(function: str, message: str) -> Any:
    return pkgutil.resolve_name(f"pytest:{function}.Exception")(message)


def _is_own_code(frame: FrameType) -> bool:
    """By the module's name, which a function that was sent from another host keeps."""
    module = str(frame.f_globals.get("__name__"))
    return module.partition(".")[0] in _OWN_PACKAGES and not module.startswith("collcheck.selftest")


def _has_spare_descriptors() -> bool:
    try:
        used = len(os.listdir("/dev/fd"))
    except OSError:
        return False
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0] - used > _SPARE_DESCRIPTORS


def _summary(error: BaseException) -> str:
    return _encodable(f"{type(error).__name__}: {error}".strip().removesuffix(":"))[:2000]


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
