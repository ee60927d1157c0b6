"""What a target takes from the one that it extends."""

from typing import Any

import msgspec

from collcheck.targets.target import Target

INHERITABLE = ("supports", "known_defects", "behaviours")
# These say which target it is, or are facts about one file.
_NEVER = ("name", "description", "extends", "inherit", "device_files")
_JOINED = (
    "imports",
    "lossy",
    "python_path",
    "refusals",
    "requires",
    "ruled_out",
    "sizes",
    "tensor_sizes",
    "supports",
    "known_defects",
)
_MERGED = ("env", "env_lists", "options", "behaviours")


def extended(parent: Target, own: dict[str, Any]) -> dict[str, Any]:
    """The parent's table with a child's laid over it. The child's types are already checked."""
    tables = own.get("inherit", INHERITABLE if _is_same_backend(parent, own) else ["supports"])
    left_behind = {*_NEVER, *(set(INHERITABLE) - set(tables))}
    if own.get("backend", parent.backend) != parent.backend:
        left_behind |= {"communicator", "env_prefixes", "lossy", "ruled_out", "tensor_sizes"}
    inherited = {k: v for k, v in msgspec.to_builtins(parent).items() if k not in left_behind}
    # A variable of the child's replaces the parent's, whichever of the two is a list.
    replaced = {*own.get("env", ()), *own.get("env_lists", ())}
    for key in inherited.keys() & {"env", "env_lists"}:
        inherited[key] = {k: v for k, v in inherited[key].items() if k not in replaced}
    table = inherited | own
    for key in inherited.keys() & own.keys():
        if key in _JOINED:
            table[key] = [*inherited[key], *own[key]]
        elif key in _MERGED:
            table[key] = inherited[key] | own[key]
    return table


def _is_same_backend(parent: Target, own: dict[str, Any]) -> bool:
    """One backend's defects must not waive another's."""
    device_type = own.get("device", parent.device).partition(":")[0]
    return (own.get("backend", parent.backend), device_type) == (parent.backend, parent.device_type)
