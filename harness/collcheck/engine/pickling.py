"""Pickling a function for the ranks."""

import io
import sys
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

import cloudpickle

_NO_FILE = "<dynamic-code>"


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps each function's file name, which tracebacks need to show its source."""

    def reducer_override(self, obj: Any) -> Any:
        if not isinstance(obj, CodeType):
            return super().reducer_override(obj)
        make, args = self.dispatch_table[CodeType](obj)
        return make, tuple(obj.co_filename if _is_no_file(arg) else arg for arg in args)


def _is_no_file(argument: object) -> bool:
    return isinstance(argument, str) and argument == _NO_FILE


def pickled_call(function: Callable[..., Any], args: Sequence[Any]) -> bytes:
    """A test module has no name that a rank could import, so its functions go by value."""
    name = getattr(getattr(function, "func", function), "__module__", None) or ""
    package = name.partition(".")[0]
    is_importable = package in ("torch", "numpy", "builtins") or name.startswith("collcheck.worker")
    # The suites' helpers go along with them; of a user's code, only the function's own module.
    suites = name[: name.rfind("suites.") + len("suites")] if "suites." in name else name
    module = None if is_importable else sys.modules.get(suites)
    if module is None:
        return _dumps((function, args))
    cloudpickle.register_pickle_by_value(module)
    try:
        return _dumps((function, args))
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def _dumps(value: object) -> bytes:
    with io.BytesIO() as file:
        _Pickler(file).dump(value)
        return file.getvalue()
