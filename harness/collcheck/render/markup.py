"""Putting text from users and backends into HTML and Markdown, where it must stay text."""

import base64
import hashlib
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from collcheck.render.text import printable

if TYPE_CHECKING:
    import jinja2

_TEMPLATES = Path(__file__).parent / "templates"
_MARKDOWN_SIGNS = re.compile(
    r"[\\`*\[\]<>|&~#$]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= )",
    re.IGNORECASE,
)


@cache
def _environment() -> "jinja2.Environment":
    import jinja2  # slow to import, and most processes write no page

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["wrappable"] = _wrappable
    return environment


def compile_templates() -> None:
    """For a process that has time now, and will write a report later."""
    for name in _environment().list_templates(["html"]):
        _environment().get_template(name)


def html_page(template: str, scripts: Sequence[str] = (), **context: Any) -> str:
    """Fill a template that extends `page.html`. Only the named scripts may run in the page."""
    script = "".join((_TEMPLATES / name).read_text("utf-8") for name in scripts)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    style = (_TEMPLATES / "page.css").read_text("utf-8")
    page = _environment().get_template(template)
    return printable(page.render(style=style, script=script, script_digest=digest, **context))


def _wrappable(text: str) -> str:
    """Lets a long name wrap between its words. The text itself is escaped."""
    from markupsafe import Markup  # comes with jinja2

    return Markup("<wbr>").join(re.split(r"(?<=[/,])", text))


def script_json(data: object) -> str:
    """JSON that cannot end the <script> element that holds it. Make its strings printable first."""
    return msgspec.json.encode(data).decode().replace("<", "\\u003c")


def markdown_text(text: str) -> str:
    """One line that shows as written, in a paragraph, a heading or a table."""
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", " ".join(printable(text).split()))


def markdown_block(text: str) -> str:
    """A code block whose fence is longer than any run of backticks in the text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{printable(text)}\n{fence}"


def markdown_table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table of plain text, which is escaped here. A web address on its own is a link."""
    lines = [[_table_entry(str(entry)) for entry in row] for row in (heads, *rows)]
    lines.insert(1, ["---"] * len(heads))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _table_entry(text: str) -> str:
    return f"<{text}>" if re.fullmatch(r"https?://[\w./#?=%-]+", text) else markdown_text(text)
