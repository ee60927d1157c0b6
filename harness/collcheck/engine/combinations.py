"""One target for each combination of the values that its `env` and `--env` list."""

import itertools
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from collcheck.common.text import UsageError, printable
from collcheck.common.withholding import Secrets, is_secret
from collcheck.results.redaction import Redactor
from collcheck.targets.target import Target

Lists = Mapping[str, Sequence[str]]

MOST_COMBINATIONS = 64
_LONGEST_NAME = 200  # a target's name is also that of its folder of logs
_FITS_A_NAME = re.compile(r"(?!.*::)[\w.,:;^=+-]{0,40}", re.ASCII)


def read_env_options(words: Iterable[str]) -> dict[str, list[str]]:
    """Each `--env` is NAME=a,b or, for the value that the shell has, NAME alone."""
    lists: dict[str, list[str]] = {}
    for word in words:
        name, has_value, text = word.partition("=")
        if not re.fullmatch(r"[^\s,]+", name):
            raise UsageError(f"--env: {name!r} is no variable's name; write NAME=a or NAME=a,b")
        if name in lists:
            raise UsageError(f"--env: {name} is given twice; list its values as {name}=a,b")
        if not has_value and name not in os.environ:
            raise UsageError(f"--env: {name} has no value; write {name}=a, or export it")
        lists[name] = _values(name, text) if has_value else [os.environ[name]]
        if re.search("[\ud800-\udfff]", name + "".join(lists[name])):
            raise UsageError(f"--env: {printable(name)} is not UTF-8")
    return lists


def _values(name: str, text: str) -> list[str]:
    values = [""]
    for piece in re.findall(r"\\[\\,]|.", text, re.DOTALL):
        if piece == ",":
            values.append("")
        else:
            values[-1] += piece[-1]
    # The run stores its command line, where only a secret that stands as it is can be found.
    if is_secret(name) and ",".join(values) != text:
        raise UsageError(
            f"--env: {name} is a secret with a backslash; export it, and give --env {name}"
        )
    if len(values) == 1:
        return values
    values = [value.strip() for value in values]
    if "" in values:
        raise UsageError(rf"--env: {name} lists an empty value; a comma inside a value is \,")
    if len(set(values)) < len(values):
        raise UsageError(f"--env: {name} lists a value twice")
    return values


def combinations(target: Target, given: Lists) -> list[Target]:
    """The command line wins over the file. The last variable changes fastest."""
    lists = {**target.env_lists, **given}
    count = math.prod(map(len, lists.values()))
    if count > MOST_COMBINATIONS:
        raise UsageError(
            f"{target.name}: the values of {', '.join(lists)} make {count:,} combinations,"
            f" and a run takes at most {MOST_COMBINATIONS}"
        )
    varied = {
        name: each for name, each in lists.items() if len(each) > 1 or name in target.env_lists
    }
    labels = _labels(target, varied, lists)
    found = []
    for number, values in enumerate(itertools.product(*lists.values()), start=1):
        chosen = dict(zip(lists, values, strict=True))
        name = target.name + "".join(f"+{key}={labels[key][chosen[key]]}" for key in varied)
        if varied and len(name.encode()) > _LONGEST_NAME:
            name = f"{target.name}+#{number}"
        env = target.env | chosen
        found.append(
            replace(
                target,
                name=name,
                env=env,
                env_lists={},
                env_chosen=list(chosen),
                is_combination=bool(varied),
            )
        )
    return found


def _labels(target: Target, varied: Lists, lists: Lists) -> dict[str, dict[str, str]]:
    """How each value reads in a name: as it is, or as its number in the list.

    Names are never redacted or withheld, so they must hold nothing private.
    """
    tables = [{name: value} for name, values in lists.items() for value in values]
    secrets, redactor = Secrets(target.env, target.options, *tables), Redactor()

    def is_shown(value: str) -> bool:
        is_public = secrets.withhold(redactor.text(value)) == value
        return is_public and _FITS_A_NAME.fullmatch(value) is not None

    labels = {}
    for name, values in varied.items():
        numbers = [f"#{number}" for number in range(1, len(values) + 1)]
        shown = [v if is_shown(v) else n for v, n in zip(values, numbers, strict=True)]
        in_file_names = {re.sub(r"[^\w.+-]", "_", label).casefold() for label in shown}
        is_usable = len(in_file_names) == len(values) and not is_secret(name)
        labels[name] = dict(zip(values, shown if is_usable else numbers, strict=True))
    return labels
