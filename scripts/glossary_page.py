"""Prints docs/glossary.md from the tables in spec/ and the docstrings of the checks."""

import inspect
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from collcheck.engine.catalogue import checks, grid_of
from collcheck.spec.cases import SIDES
from collcheck.spec.cells import Grid
from collcheck.spec.collectives import COLLECTIVES, FUNCTIONAL, OLDER_NAMES
from collcheck.spec.dtypes import DTYPES
from collcheck.spec.forms import FORMS
from collcheck.spec.layouts import LAYOUTS
from collcheck.spec.modes import MODES
from collcheck.spec.ops import OP_DESCRIPTIONS

PAGE = """\
# Glossary

This page defines every word of a cell id. An id is the name of a check, the cell's value on each
of the check's axes, and the world size. So `reductions/all_reduce/bfloat16/SUM/ranks=3` is the
check `reductions` for one collective, dtype and op, on three ranks.

[Terms](#terms) · {contents}

## Terms

| Term | Meaning |
|---|---|
| target | What is tested: a backend on a device, as a [target file](targets.md) describes it. |
| world | The running ranks of one target, with their default process group. |
| case | One checked call, with its collective, dtype, op, shape and other traits. |
| axis, trait | One way in which calls differ, such as the dtype or the layout. |
| cell | The cases that share one [outcome](cells.md#outcomes). It is one pytest item. |
| check | A function in `suites/` that makes and checks the cases of similar cells. |
| suite | The checks whose ids have the same first word. |
| tier | [Which cells](cells.md#tiers) a run has: `smoke`, `standard` or `full`. |
| rule | [One requirement](rules.md) on a backend. Every failure names the rule that it broke. |
| behaviour | [A choice](rules.md#behaviours) that torch leaves to the backend. |
| refusal | An exception with which a backend declines a call. |
| core | The few calls that [no backend may refuse](cells.md). |
| functional collective | One that returns a new tensor. DTensor and `torch.compile` use these. |
| root | The `src` or `dst` rank of a call. Otherwise, the rank that a case treats differently. |
| guard bytes | Known bytes around a tensor, which show a write outside it. |

{axes}

## Checks

A word such as `DTYPE` stands for a value from the tables above, `VARIANT` for a word from the list
below the check, and `{{a,b}}` for `a` or `b`. An id has an op only if its collective reduces. Not
every combination is a cell: `collcheck list --tier TIER` prints those that are.

{suites}

`python scripts/glossary_page.py > docs/glossary.md` writes this page from the tables in `spec/`
and the docstrings in `suites/`.
"""
# A suite's docstring can have a table of collectives: the names, some spaces, and a sentence.
COLLECTIVE_ROW = re.compile(r"^(\w+(?:, \w+)?)  +(.*)", re.MULTILINE)
MOST_CHOICES = 3  # an id pattern spells out this many values of an axis


def description_of(entry: Any) -> str | None:
    if isinstance(entry, str):
        return entry
    return inspect.getdoc(entry) if inspect.isfunction(entry) else getattr(entry, "description", "")


def suite_docstrings() -> dict[str, str]:
    modules = (inspect.getmodule(check) for check in checks())
    return {module.__name__.rpartition(".test_")[2]: module.__doc__ for module in modules}


def collective_descriptions() -> dict[str, str]:
    rows = COLLECTIVE_ROW.findall("\n".join(suite_docstrings().values()))
    found = {name: sentence for names, sentence in rows for name in names.split(", ")}
    for name in FUNCTIONAL:
        eager = name.removeprefix("functional_")
        found[name] = f"The functional form of `{eager}`."
    for name in found.keys() & OLDER_NAMES.keys():
        found[name] += f" Before torch 2.13 it is `{OLDER_NAMES[name]}`."
    return {name: found[name] for name in [*COLLECTIVES, *found] if name in found}


def dtype_descriptions() -> dict[str, str]:
    return {
        name: f"`torch.{name}`."
        + (f" Patterns also accept `{'`, `'.join(dtype.aliases)}`." if dtype.aliases else "")
        for name, dtype in DTYPES.items()
    }


# The axes that many checks share, with their headings.
SHARED: dict[str, tuple[str, Mapping[Any, Any]]] = {
    "collective": ("Collectives", collective_descriptions()),
    "dtype": ("Dtypes", dtype_descriptions()),
    "op": ("Ops", OP_DESCRIPTIONS),
    "mode": ("Modes", MODES),
    "form": ("Forms", FORMS),
    "layout": ("Layouts", LAYOUTS),
    "side": ("Sides", SIDES),
}


def axis_section(axis: str) -> str:
    heading, table = SHARED[axis]
    rows = [f"| `{word}` | {description_of(entry)} |" for word, entry in table.items()]
    return "\n".join([f"## {heading}", "", f"| {axis.upper()} | Meaning |", "|---|---|", *rows])


def id_pattern(grid: Grid) -> str:
    words = [grid.name]
    for axis, values in grid.axes.items():
        named = [str(value) for value in values if value is not None]
        if len(named) > MOST_CHOICES:
            words.append(axis.upper() if axis in SHARED else "VARIANT")
        else:
            words.append(named[0] if len(named) == 1 else "{" + ",".join(named) + "}")
    return "/".join(words)


def own_words(grid: Grid) -> Iterator[tuple[str, str]]:
    """The words that only this check defines. Exits if a word has no definition anywhere."""
    for axis, values in grid.axes.items():
        for value in (value for value in values if value is not None):
            is_whole = description_of(grid.words.get(value))
            for word in [value] if is_whole else re.split("[+/]", str(value)):
                # A value such as "nn/all_reduce/SUM" can use the words of any shared axis.
                shared = [name for name in SHARED if name == axis or word != value]
                if axis not in SHARED and (text := description_of(grid.words.get(word))):
                    yield word, text
                elif not any(description_of(SHARED[name][1].get(word)) for name in shared):
                    raise SystemExit(f"{grid.name}: the {axis} {word!r} has no description")


def suite_section(suite: str, docstring: str) -> str:
    paragraphs = [each for each in docstring.split("\n\n") if not COLLECTIVE_ROW.match(each)]
    lines = [f"### {suite}", "", " ".join(" ".join(paragraphs).split()), ""]
    for check in checks():
        if (grid := grid_of(check)).name.partition("/")[0] == suite:
            lines.append(f"- **`{id_pattern(grid)}`**: {' '.join(check.__doc__.split())}")
            lines += [f"  - `{word}`: {text}" for word, text in dict(own_words(grid)).items()]
    return "\n".join(lines)


if __name__ == "__main__":
    suites = suite_docstrings()
    headings = [*(heading for heading, _ in SHARED.values()), "Checks"]
    page = PAGE.format(
        contents=" · ".join(f"[{heading}](#{heading.lower()})" for heading in headings),
        axes="\n\n".join(map(axis_section, SHARED)),
        suites="\n\n".join(itertools.starmap(suite_section, suites.items())),
    )
    print(page, end="")
