"""The links in the manual, and the mentions of its pages in the code, all lead somewhere."""

import re
from pathlib import Path
from urllib.parse import unquote

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for folder in (".", "docs", "benchmarks", "reports")
    for page in (ROOT / folder).glob("*.md")
]
SOURCES = [
    file
    for folder in ("harness", "suites", "scripts", "benchmarks", "tests", ".ci", ".github")
    for file in (ROOT / folder).rglob("*")
    if file.suffix in (".py", ".toml", ".sh", ".j2", ".html", ".yml")
    and "released" not in file.relative_to(ROOT).parts
]


def prose_of(page):
    return re.sub(r"(?ms)^ *(`{3,}).*?^ *\1$", "", page.read_text("utf-8"))


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = unquote(link).partition("#")
    file = page.parent / path if path else page
    return file.exists() and (not anchor or anchor in anchors_of(file))


def test_relative_links_lead_to_a_file_and_a_heading():
    links = [
        (link, page)
        for page in PAGES
        for link in re.findall(r"(?<!\\)\]\((?!\w+:)([^)\s]+)\)", prose_of(page))
    ]
    assert len(links) > 100
    assert [each for each in links if not leads_somewhere(*each)] == []


def test_pages_that_are_named_outside_links_exist():
    mentions = [
        (mention, file)
        for file in [*PAGES, *SOURCES, ROOT / "pyproject.toml", ROOT / "tox.ini"]
        for mention in re.findall(r"(?<![\w/])docs/[\w-]+\.md(?:#[\w-]+)?", file.read_text("utf-8"))
    ]
    assert mentions
    assert [each for each in mentions if not leads_somewhere(each[0], ROOT / "README.md")] == []
