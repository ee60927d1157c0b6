"""A multi-task topology: consecutive task groups, and parts of the model that tasks share."""

import itertools
import re
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from collcheck.spec.parcels import Members
from collcheck.spec.tiers import MAX_RANKS
from collcheck.spec.words import UsageError

_SHARED_BY_DEFAULT = ("backbone", "neck", "adapter")
_OWN_BY_DEFAULT = ("decoder", "rgb", "text", "video")
_SHARE_KEY = re.compile(r"share_(.+)_group")


@dataclass(frozen=True)
class Topology:
    ratios: Sequence[int]
    parts: Mapping[str, Sequence[int]]  # each task's id; tasks with one id share the part

    @classmethod
    def of(cls, ratios: Sequence[int], **parts: Sequence[int]) -> "Topology":
        """With the defaults for the parts that are not given."""
        shared = {part: [0] * len(ratios) for part in _SHARED_BY_DEFAULT}
        own = {part: list(range(len(ratios))) for part in _OWN_BY_DEFAULT}
        return cls(ratios, {**shared, **own, **parts})

    def misfit(self, sizes: Sequence[int]) -> str | None:
        """Why none of these world sizes will do, if so."""
        total = sum(self.ratios)
        if any(size % total == 0 for size in sizes):
            return None
        return (
            f"the tasks' gres_ratio values {reprlib.repr(list(self.ratios))} add up to {total},"
            f" which does not divide a world of {' or '.join(map(str, sizes))};"
            f" --ranks {total}, {2 * total}, {3 * total} and so on would work"
        )

    def tasks(self, size: int) -> list[Members]:
        unit = size // sum(self.ratios)
        edges = itertools.accumulate((ratio * unit for ratio in self.ratios), initial=0)
        return [tuple(range(*span)) for span in itertools.pairwise(edges)]

    def sharers(self, part: str, size: int) -> list[Members]:
        """The part's groups, in the order of their first ranks."""
        groups: dict[int, Members] = {}
        for share, members in zip(self.parts[part], self.tasks(size), strict=True):
            groups[share] = groups.get(share, ()) + members
        return list(groups.values())


class _Loader(yaml.SafeLoader):
    """A trainer's own tags, such as !include, are left unread. Python's tags stay refused."""


class _Unread(str):
    pass


_Loader.add_multi_constructor("!", lambda loader, tag, node: _Unread(f"!{tag}"))


def read_topology(text: str) -> Topology:
    """From a trainer's YAML. The UsageError names the key, and leaves the file to the caller."""
    config = _section(_parsed(text), "the file")
    tasks = _section(config.get("tasks"), "tasks")
    if not tasks:
        raise UsageError("tasks: is missing or empty; it maps 0, 1, ... to each task's settings")
    default = _ratio(config.get("task_common"), "task_common", 1)
    ratios = []
    for number in map(str, range(len(tasks))):
        if number not in tasks:
            keys = reprlib.repr(list(tasks))
            raise UsageError(f"tasks: has no task {number}; its keys {keys} must be 0, 1, ...")
        ratios.append(_ratio(tasks[number], f"tasks.{number}", default))
    parts = {
        match[1]: _ids(value, f"common.{key}", len(tasks))
        for key, value in _section(config.get("common"), "common").items()
        if (match := _SHARE_KEY.fullmatch(key)) and value is not None and value is not False
    }
    return Topology(ratios, {**Topology.of(ratios).parts, **parts})


def _parsed(text: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise UsageError(
            f"{line}{error.context or ''} {error.problem}".replace("  ", " ")
        ) from None
    except RecursionError:
        raise UsageError("is nested too deeply") from None
    except Exception as error:  # PyYAML lets the errors of int(), date() and the like through
        raise UsageError(f"is not YAML: {' '.join(str(error).split())}") from None


def _section(value: Any, key: str) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise UsageError(f"{key}: must be a mapping, not {_shown(value)}")
    return {str(name).strip().casefold(): item for name, item in value.items()}


def _ratio(settings: Any, key: str, default: int) -> int:
    value = _section(settings, key).get("gres_ratio")
    ratio = default if value is None else _whole(value)
    if ratio is None or not 1 <= ratio <= MAX_RANKS:
        wanted = f"a whole number from 1 to {MAX_RANKS}"
        raise UsageError(f"{key}.gres_ratio: must be {wanted}, not {_shown(value)}")
    return ratio


def _ids(value: Any, key: str, tasks: int) -> list[int]:
    if not isinstance(value, list):
        raise UsageError(f"{key}: must be a list of {tasks} ids, not {_shown(value)}")
    if len(value) < tasks:
        wanted = f"a list of {tasks} or more would work"
        raise UsageError(f"{key}: has {len(value)} of the {tasks} tasks' ids; {wanted}")
    ids = []
    for item in value[:tasks]:
        if (share := _whole(item)) is None:
            raise UsageError(f"{key}: an id must be a whole number, not {_shown(item)}")
        ids.append(share)
    return ids


def _whole(value: Any) -> int | None:
    """Quoted, and with a point, a whole number is still one."""
    match = isinstance(value, int | float | str) and re.fullmatch(
        r"(-?\d{1,18})(\.0*)?", str(value)
    )
    return int(match[1]) if match else None


def _shown(value: Any) -> str:
    return f"the tag {value}, which is not read" if type(value) is _Unread else reprlib.repr(value)
