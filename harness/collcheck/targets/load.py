"""Finding a target by name or path, and reading its file."""

import os
import re
from pathlib import Path
from typing import Any

import msgspec

from collcheck.common.text import UsageError, choose, read_text
from collcheck.spec.collectives import COLLECTIVES
from collcheck.spec.dtypes import DTYPES
from collcheck.spec.layouts import LAYOUTS
from collcheck.targets.declarations import RuledOut
from collcheck.targets.inheritance import extended
from collcheck.targets.registry import BUILTIN, builtin_targets, file_of, target_names
from collcheck.targets.target import Target
from collcheck.targets.tensor_sizes import TensorSizes, by_method
from collcheck.targets.torch_defects import torch_defects
from collcheck.targets.validate import converted, validated

_RULED_OUT_AXES = ("collectives", "dtypes", "ops", "forms", "layouts", "modes")


def load_target(name_or_path: str) -> Target:
    path, name = locate(name_or_path)
    target = _load(path, name, ())
    target.source = name_or_path
    target.torch_defects = [] if target.communicator else torch_defects()
    _check_defect_ids(target, path)
    if path.parent != BUILTIN and target.name.casefold() in builtin_targets():
        _keep_off_builtin_name(target, path)
    return target


def locate(word: str, folder: Path = Path(), place: str = "--target") -> tuple[Path, str]:
    """A target's file, and the name that it has unless the file gives one."""
    path = folder / os.path.expanduser(word)
    if word.casefold() in builtin_targets():
        return file_of(word.casefold()), word.casefold()
    names = target_names()
    if word not in names and (os.path.isfile(path) or re.search(r"[./]", word)):
        return path, path.stem
    name = choose(word, names, "target", place)
    return file_of(name), name


def _load(path: Path, name: str, children: tuple[str, ...]) -> Target:
    table = validated(_read_table(path), str(path))
    table.setdefault("name", name)
    own = converted({"backend": "", **table}, str(path))
    if own.communicator:
        if own.backend:
            raise UsageError(f"{path}: give 'backend' or 'communicator', and not both")
        table["backend"] = own.communicator
    if path.parent != BUILTIN:
        folders = [path.parent / os.path.expanduser(folder) for folder in own.python_path]
        table["python_path"] = [os.path.realpath(folder) for folder in [*folders, path.parent]]
    if own.extends:
        family = (*children, os.path.realpath(path))
        parent_path, parent_name = locate(own.extends, path.parent, f"{path}: extends")
        if os.path.realpath(parent_path) in family:
            raise UsageError(f"{path}: extends: {own.extends!r} leads back to this file")
        table = extended(_load(parent_path, parent_name, family), table)
    if "backend" not in table:
        raise UsageError(
            f"{path}: the key 'backend' is missing; give it, 'communicator' or 'extends'"
        )
    target = converted(table, str(path))
    for index, entry in enumerate(own.ruled_out):
        _check_ruled_out(entry, f"{path}: ruled_out[{index}]")
    for index, sizes in enumerate(own.tensor_sizes):
        _check_tensor_sizes(sizes, target, f"{path}: tensor_sizes[{index}]")
    if target.communicator:
        for scope in (*target.supports, *target.known_defects, *target.ruled_out, *target.lossy):
            scope.collectives = by_method(scope.collectives)
        for sizes in target.tensor_sizes:
            sizes.collectives = by_method(sizes.collectives)
    return target


def _check_defect_ids(target: Target, path: Path) -> None:
    """An id names a script, and some file systems ignore the case of a name."""
    reasons: dict[str, str] = {}
    for defect in target.defects:
        first = reasons.setdefault(defect.id.casefold(), defect.reason)
        if defect.id and first != defect.reason:
            raise UsageError(
                f"{path}: two known defects have the id {defect.id!r}; give one of them another:"
                f" {first!r} and {defect.reason!r}"
            )


def _check_tensor_sizes(sizes: TensorSizes, target: Target, place: str) -> None:
    if not target.communicator:
        raise UsageError(f"{place}: only a communicator can declare its sizes")
    smallest = max(-(-sizes.least // sizes.multiple), 1) * sizes.multiple
    if not sizes.takes(smallest):
        bounds = f"between {sizes.least} and {sizes.greatest}"
        raise UsageError(f"{place}: no multiple of {sizes.multiple} lies {bounds}")


def _check_ruled_out(entry: RuledOut, place: str) -> None:
    if entry.cells or entry.sides or entry.shapes or entry.groups or entry.ranks:
        raise UsageError(f"{place}: it takes only {', '.join(_RULED_OUT_AXES)}, and versions")
    if not entry.names_axes:
        raise UsageError(f"{place}: say which calls, with one of {', '.join(_RULED_OUT_AXES)}")
    case = entry.example
    collective = COLLECTIVES[case.collective]
    has_a_meaning = collective.has_form(case.form) and collective.has_mode(case.mode)
    if not has_a_meaning or not LAYOUTS[case.layout].takes(DTYPES[case.dtype]):
        raise UsageError(f"{place}: the first values of its lists are tried, and {case} is no call")


def _keep_off_builtin_name(target: Target, path: Path) -> None:
    """Results under a built-in name must come from that backend, on that kind of device."""
    builtin = load_target(target.name)
    if (target.backend, target.device_type) == (builtin.backend, builtin.device_type):
        return
    if target.name != path.stem:
        raise UsageError(
            f"{path}: the name {target.name!r} means {builtin.backend} on {builtin.device_type},"
            f" and this is {target.backend} on {target.device_type}; give it another `name`"
        )
    target.name = f"{target.backend}-{target.device_type}"


def _read_table(path: Path) -> dict[str, Any]:
    text = read_text(path).replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
    try:
        return msgspec.toml.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
