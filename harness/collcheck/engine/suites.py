"""Finding and importing the shipped suites."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

import collcheck

_PACKAGE = "collcheck_suites"  # a user's project may have a `suites` of its own


def suites_folder() -> Path:
    package = Path(collcheck.__file__).parent
    shipped = package / "suites"
    return shipped if shipped.is_dir() else package.parent.parent / "suites"


def suites_module(name: str) -> ModuleType:
    if _PACKAGE not in sys.modules:
        spec = importlib.util.spec_from_file_location(_PACKAGE, suites_folder() / "__init__.py")
        assert spec is not None
        sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{_PACKAGE}.{name}")
