"""Describing an exception so that it can leave the rank."""

import contextlib
import traceback
from pathlib import Path

import cloudpickle

from collcheck.spec.records import Raised

_WORKER = str(Path(__file__).parent)
_MISTAKES = (NameError, UnboundLocalError, AttributeError, KeyError, ImportError, ZeroDivisionError)


class MissingApiError(Exception):
    """This version of torch lacks a function, an argument, an op or a dtype."""


def summarised(error: BaseException, is_suite_fault: bool = False) -> Raised:
    """Without a traceback: the refusal of a single call needs none, and there are thousands."""
    if is_suite_fault:
        return Raised(_summary(error), "".join(traceback.format_exception(error)), False, True)
    return Raised(_summary(error), "", isinstance(error, MissingApiError))


def described(error: BaseException) -> Raised:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_WORKER)]
    raised = summarised(error)
    raised.traceback = _encodable("".join(report.format()))
    # Raised by the sent function's own line, these classes are slips in its code, not refusals.
    raised.is_suite_fault = len(report.stack) <= 1 and type(error) in _MISTAKES
    with contextlib.suppress(Exception):
        raised.pickled = cloudpickle.dumps(error)
    return raised


def _summary(error: BaseException) -> str:
    return _encodable(f"{type(error).__name__}: {error}".strip().removesuffix(":"))[:2000]


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
