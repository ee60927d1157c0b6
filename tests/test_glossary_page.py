"""docs/glossary.md says what the code says, and defines every word of a cell id."""

import re
import subprocess
import sys
from pathlib import Path

from collcheck.engine.catalogue import checks, grid_of

ROOT = Path(__file__).parent.parent
STORED = (ROOT / "docs/glossary.md").read_text()


def test_the_page_is_current():
    page = subprocess.check_output([sys.executable, ROOT / "scripts/glossary_page.py"], text=True)
    assert page == STORED, "run: python scripts/glossary_page.py > docs/glossary.md"


def test_every_word_of_a_cell_id_is_defined():
    """Each tier and each kind of target takes its cells from these grids."""
    defined = set(re.findall(r"^(?:\| |  - )`([^`]+)`(?: \||:) \S", STORED, re.MULTILINE))
    for grid in map(grid_of, checks()):
        assert re.search(rf"^- \*\*`{grid.name}(/.*)?`\*\*: \S", STORED, re.MULTILINE), grid.name
        values = {str(value) for axis in grid.axes.values() for value in axis if value is not None}
        for value in values - defined:
            assert set(re.split("[+/]", value)) <= defined, f"{grid.name}: {value}"
