"""Finding out, in a process of its own, whether a target can be loaded and what it can see."""

import importlib
import importlib.util
import os
import pkgutil
import sys
import traceback
from pathlib import Path

import msgspec

from collcheck.targets.target import Target
from collcheck.worker.communicator_class import UnusableClassError, checked_methods, load_class

_HIDDEN = (str(Path(__file__).parent), importlib.__file__, "<frozen")


class ProbeResult(msgspec.Struct):
    problem: str = ""
    devices: int | None = None  # None for a target that leases none
    device_name: str = ""
    methods: list[str] | None = None  # of a communicator
    traceback: str = ""  # of the problem, or the last output of a process that died


def examine(target: Target) -> ProbeResult:
    sys.path += target.python_path
    # Not the later imports, which the first may make importable.
    for package in ("torch", *(module.partition(".")[0] for module in target.imports[:1])):
        if importlib.util.find_spec(package) is None:
            return ProbeResult(f"the module {package} is not installed")
    if target.leasing == "none" and not target.communicator:
        return ProbeResult()
    for module in ("torch", *target.imports) if target.imports else ():
        importlib.import_module(module)
    try:
        methods = checked_methods(load_class(target.communicator)) if target.communicator else None
    except UnusableClassError as error:
        return _failure(str(error), error.__context__)
    found = ProbeResult() if target.leasing == "none" else _count_devices(target)
    found.methods = methods
    return found


def _count_devices(target: Target) -> ProbeResult:
    import torch
    import torch.distributed as dist

    if not getattr(dist, f"is_{target.backend}_available", lambda: True)():
        return ProbeResult(f"torch {torch.__version__} was built without {target.backend}")
    adapter = pkgutil.resolve_name(target.adapter or "collcheck.worker.adapter:Adapter")
    if devices := target.devices or int(adapter.count_devices(target)):
        # Asking for the name can start the device, so only where something depends on it.
        name = adapter.name_device(target) if any(s.device_names for s in target.sizes) else ""
        return ProbeResult(devices=devices, device_name=name)
    return ProbeResult(f"torch {torch.__version__} sees no {target.device_type} device")


def _failure(problem: str, error: BaseException | None) -> ProbeResult:
    texts = problem, _traceback_of(error) if error else ""
    problem, shown = (text.encode(errors="backslashreplace").decode() for text in texts)
    return ProbeResult(problem, traceback=shown)


def _traceback_of(error: BaseException) -> str:
    """Without collcheck's frames. Empty if that leaves no place in a file to show."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [each for each in report.stack if not each.filename.startswith(_HIDDEN)]
    return "".join(report.format()) if report.stack or isinstance(error, SyntaxError) else ""


def _root_cause(error: BaseException) -> str:
    """torch wraps a vendor's failure to load in one of its own, which says less."""
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    question, answer = map(Path, sys.argv[1:])
    try:
        finding = examine(msgspec.json.decode(question.read_bytes(), type=Target))
    except Exception as error:
        finding = _failure(_root_cause(error), error)
    answer.write_bytes(msgspec.json.encode(finding))
    os._exit(0)  # unloading a vendor's runtime can be slow, or hang
