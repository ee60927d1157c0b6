"""Writing every rendering of a report into a run's folder."""

from pathlib import Path

import msgspec

from collcheck.render.html import html
from collcheck.render.junit import junit
from collcheck.render.markdown import markdown
from collcheck.render.overview import Overview
from collcheck.results.folder import HTML, JUNIT, REPORT, SUMMARY, write_whole
from collcheck.results.model import Report


def write_report(report: Report, folder: Path) -> None:
    write_whole(folder / REPORT, msgspec.json.encode(report) + b"\n")
    write_renderings(report, folder)


def write_renderings(report: Report, folder: Path) -> None:
    overview = Overview(report)
    write_whole(folder / JUNIT, junit(overview))
    write_whole(folder / SUMMARY, markdown(overview).encode())
    write_whole(folder / HTML, html(overview).encode())
