"""Writing every rendering of a report into a run's folder."""

from pathlib import Path

import msgspec

from collcheck.render.junit import junit
from collcheck.results.folder import JUNIT, REPORT, write_whole
from collcheck.results.model import Report


def write_report(report: Report, folder: Path) -> None:
    write_whole(folder / REPORT, msgspec.json.encode(report) + b"\n")
    write_whole(folder / JUNIT, junit(report))
