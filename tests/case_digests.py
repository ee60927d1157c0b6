"""A digest of each cell's cases, taken without ranks.

python tests/case_digests.py > tests/case_digests.txt    after a change that is meant
python tests/case_digests.py TIER [RANKS]                a line for each cell, to compare
"""

import hashlib
import sys
from collections import defaultdict
from contextlib import suppress
from types import SimpleNamespace

from collcheck.engine.caller import Judged
from collcheck.engine.catalogue import grid_of, planned
from collcheck.engine.options import read_settings
from collcheck.spec.tiers import TIERS


class NeedsRanks(BaseException):
    """What the check does next depends on a result."""


class RecordingWorld:
    """A stand-in that keeps the cases that a check asks for, and runs none."""

    def __init__(self, cell, settings):
        self.size, self.settings, self.target = cell.ranks, settings, settings.targets[0]
        self.devices = ["cpu"] * cell.ranks
        self.cases, self.passes = [], cell.suite == "pairs"  # its cases depend on the results

    def check(self, cases, may_refuse=False):
        self.cases += cases

    def judged(self, cases, may_refuse=False):
        self.check(cases)
        return [Judged(SimpleNamespace(case=case), [], []) for case in cases] if self.passes else []

    def check_or_stop(self, case, then=()):
        self.check([case, *then])

    def outputs(self, case):
        self.check([case])
        raise NeedsRanks

    def run_or_stop(self, function, *args):
        return [True] * self.size

    def plan_of(self, case):
        raise NeedsRanks

    def outcomes(self, *args, **kwargs):
        raise NeedsRanks

    def try_run(self, *args, **kwargs):
        raise NeedsRanks

    def __getattr__(self, name):
        return lambda *args, **kwargs: ()


def cases_by_cell(**given):
    settings = read_settings({"target": ["gloo"], **given})
    for _, cell, check in planned(settings):
        world = RecordingWorld(cell, settings)
        # The others are programs that use the first value that a rank returns.
        if not cell.id.startswith(
            ("objects/", "leaks/groups/", "leaks/calls/barrier/", "training/data_parallel/")
        ):
            with suppress(NeedsRanks):
                check(world, cell)
        yield cell, check, world.cases


def digest_of(values):
    return hashlib.sha256(repr(sorted(values)).encode()).hexdigest()[:12]


def cell_line(cell, cases):
    return f"{cell.id} {len(cases)} {digest_of(enumerate(case.digest for case in cases))}"


def pinned_lines(tier):
    """One for each family of cells. Hypothesis draws the cases of `exploration`."""
    families = defaultdict(list)
    for cell, check, cases in cases_by_cell(tier=tier):
        families[grid_of(check).name].append(cell_line(cell, cases))
    del families["exploration"]
    return [
        f"{tier} {name} {len(lines)} cells {digest_of(lines)}"
        for name, lines in sorted(families.items())
    ]


if __name__ == "__main__":
    if given := dict(zip(["tier", "ranks"], sys.argv[1:], strict=False)):
        lines = sorted(cell_line(cell, cases) for cell, _, cases in cases_by_cell(**given))
    else:
        lines = [line for tier in TIERS for line in pinned_lines(tier)]
    print("\n".join(lines))
