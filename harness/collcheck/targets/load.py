"""Finding a target by name or path, and reading its file."""

import re
from pathlib import Path
from typing import Any

import msgspec

from collcheck.spec.words import UsageError, choose, read_text
from collcheck.targets.target import Target
from collcheck.targets.validate import validated

_BUILTIN = Path(__file__).parent / "builtin"


def builtin_targets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUILTIN.glob("*.toml"))}


def load_target(name_or_path: str) -> Target:
    path = _locate(name_or_path)
    table = validated(_read_table(path), str(path))
    table.setdefault("name", path.stem)
    if path.parent != _BUILTIN:
        folders = [*table.get("python_path", []), "."]
        table["python_path"] = [str((path.parent / folder).resolve()) for folder in folders]
    try:
        return msgspec.convert(table, Target)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: {str(error).replace('$.', '')}") from None


def _locate(name_or_path: str) -> Path:
    builtin, path = builtin_targets(), Path(name_or_path).expanduser()
    if name_or_path.casefold() not in builtin and (path.is_file() or re.search(r"[./]", str(path))):
        return path
    return builtin[choose(name_or_path, list(builtin), "target", "--target")]


def _read_table(path: Path) -> dict[str, Any]:
    try:
        return msgspec.toml.decode(read_text(path), type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
