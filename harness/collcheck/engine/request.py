"""What a run is to do, and where. The main process works it out, and hands it to workers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from collcheck.engine.catalogue import check_selection
from collcheck.engine.options import read_settings
from collcheck.engine.resumption import resumed_settings, stored_run
from collcheck.render.text import printable
from collcheck.results.folder import LOGS, check_vacant, new_folder_name
from collcheck.results.private_logs import new_private_folder
from collcheck.results.redaction import Redactor
from collcheck.results.settings import Settings
from collcheck.spec.tiers import TIERS


class Request(msgspec.Struct, kw_only=True):
    settings: Settings
    folder: str
    logs: str  # logs that are to be redacted stay out of the folder until they have been
    paths: list[str]  # that the user named
    narrowed: list[str]
    remaining: set[str] | None = None  # of a resumed run, the labels of the cells left to check


def label_of(target: str, cell_id: str) -> str:
    return f"[{printable(target)}:{cell_id}]"


def read_request(given: Mapping[str, Any]) -> Request:
    folder = Path(given["out"] or new_folder_name()).expanduser().absolute()
    settings, remaining = read_settings(given), None
    paths = [str(folder), given["out"] or "", given["topology"] or "", *(given["target"] or ())]
    paths += [path for target in settings.targets for path in target.python_path]
    if given["resume"]:
        stored = stored_run(folder, given)
        settings = resumed_settings(stored.run, settings, given, Redactor(paths))
        remaining = {label_of(r.target, r.id) for r in stored.results if r.cut_short}
    else:
        check_selection(settings)
        check_vacant(folder, given["overwrite"])
    return Request(
        settings=settings,
        folder=str(folder),
        logs=str(new_private_folder() if settings.redact else folder / LOGS),
        paths=paths,
        narrowed=_narrowing(settings, chose_sizes=bool(given["ranks"])),
        remaining=remaining,
    )


def _narrowing(settings: Settings, chose_sizes: bool) -> list[str]:
    ways = [f"--select {pattern}" for pattern in settings.select]
    usual, sizes = TIERS[settings.tier].ranks, next(iter(settings.ranks.values()))
    # A tier of one world asks for several ranks, not for a number of them.
    is_enough = max(sizes) > 1 if len(usual) == 1 else set(usual) <= set(sizes)
    if chose_sizes and not is_enough:
        ways.append(f"--ranks {','.join(map(str, sizes))}")
    if settings.debugger:
        ways.append(f"--debugger {settings.debugger}")
    return ways
