"""What the renderings cost, and how the page fares at ten times the standard tier's cells.

python benchmarks/report.py DIR, where DIR holds any run. Its results are repeated to each size.
"""

import itertools
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from collcheck.render.files import write_renderings
from collcheck.results.folder import HTML
from collcheck.results.store import load_report

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from browsing import open_browser

SIZES = (9_000, 90_000)
LOADED = "return performance.getEntriesByType('navigation')[0].loadEventEnd"
SEARCHED = """
const start = performance.now(), box = document.querySelector("[name=search]");
box.value = "reduce float";
box.dispatchEvent(new Event("input"));
document.body.getBoundingClientRect();
return performance.now() - start;
"""


def grown(report, size):
    repeated = enumerate(itertools.islice(itertools.cycle(report.results), size))
    return replace(report, results=[replace(r, id=f"{number}-{r.id}") for number, r in repeated])


def measure(report, folder, browser):
    start = time.process_time()
    write_renderings(report, folder)
    writing = time.process_time() - start
    checking = sum(result.seconds for result in report.results)
    browser.get((folder / HTML).as_uri())
    print(
        f"{len(report.results)} cells: written in {writing:.2f} s,"
        f" {writing / checking:.1%} of the time to check them;"
        f" {(folder / HTML).stat().st_size / 1e6:.1f} MB, loaded in"
        f" {browser.execute_script(LOADED):.0f} ms, searched in"
        f" {browser.execute_script(SEARCHED):.0f} ms"
    )


if __name__ == "__main__":
    stored = load_report(Path(sys.argv[1]))
    with open_browser() as browser:
        for size in SIZES:
            with tempfile.TemporaryDirectory() as folder:
                measure(grown(stored, size), Path(folder), browser)
