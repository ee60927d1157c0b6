"""Loading a communicator's class, and checking it against the interface. It needs no torch."""

import difflib
import importlib
import inspect
from collections.abc import Sequence
from typing import Any

from collcheck.common.text import suggestion
from collcheck.spec.communicators import PARAMETERS

_OTHER_METHODS = ("close", "versions")


class UnusableClassError(Exception):
    """The message is one line for the class's author."""


def load_class(name: str) -> type:
    """From MODULE:CLASS."""
    module, _, attribute = name.partition(":")
    try:
        found: Any = importlib.import_module(module)
    except (Exception, SystemExit) as error:
        hint = "; name the module without .py" if module.endswith(".py") else ""
        cause = f"{type(error).__name__}: {error}"
        raise UnusableClassError(f"cannot import {module}: {cause}{hint}") from None
    for word in attribute.split("."):
        if not hasattr(found, word):
            classes = [key for key, value in inspect.getmembers(found, inspect.isclass)]
            hint = f"; {suggestion(word, classes)}" if classes else ""
            raise UnusableClassError(f"{module} has no {attribute!r}{hint}")
        found = getattr(found, word)
    if not isinstance(found, type):
        raise UnusableClassError(f"{name} is a {type(found).__name__}, and not a class")
    return found


def checked_methods(cls: type) -> list[str]:
    """The collectives that the class has. Raises UnusableClassError."""
    methods = [name for name in PARAMETERS if getattr(cls, name, None) is not None]
    if not methods:
        raise UnusableClassError(f"{cls.__name__} has no collective{_hint(cls)}")
    for one, other in (("send", "recv"), ("recv", "send")):
        if one in methods and other not in methods:
            raise UnusableClassError(f"{cls.__name__} has {one} and no {other}; it needs both")
    _check_signature(cls, "__init__", ["context"])
    for name in (*methods, *_OTHER_METHODS):
        if getattr(cls, name, None) is not None:
            _check_signature(cls, name, PARAMETERS.get(name, ()))
    return methods


def _hint(cls: type) -> str:
    for name in dir(cls):
        for meant in difflib.get_close_matches(name.casefold(), PARAMETERS, n=1, cutoff=0.8):
            return f"; rename {name} to {meant}"
    return f"; give it one of {', '.join(PARAMETERS)}"


def _check_signature(cls: type, name: str, parameters: Sequence[str]) -> None:
    function, place = getattr(cls, name), f"{cls.__name__}.{name}"
    wanted = f"{name}({', '.join(['self', *parameters])})"
    if function is object.__init__ and inspect.getattr_static(cls, "__new__") is object.__new__:
        raise UnusableClassError(f"{cls.__name__} has no __init__; it needs {wanted}")
    if not callable(function):
        raise UnusableClassError(f"{place} is no method; it must be {wanted}")
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise UnusableClassError(f"{place} must finish its work and return, without async or yield")
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return  # native code need not have a signature
    stored = inspect.getattr_static(cls, name, None)
    takes_self = hasattr(stored, "__get__") and not isinstance(stored, staticmethod | classmethod)
    if not _fits(signature, ["self"] * takes_self + [*parameters]):
        bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
        raise UnusableClassError(f"{place}{inspect.Signature(bare)} must be {wanted}")


def _fits(signature: inspect.Signature, arguments: Sequence[str]) -> bool:
    """Arguments go by position. So any names do, but not ours in another order."""
    try:
        bound = signature.bind(*arguments).arguments
    except TypeError:
        return False
    return all(value == key for key, value in bound.items() if key in arguments)
