"""Running a cell with one report, in place of pytest's three.

Under xdist, the reports of set-up and teardown add about 6% to the smoke tier on gloo (3.5 s of 56
s, the median of three pairs of runs in which the cells made no calls).
"""

import pytest

from collcheck.plugin.items import CellItem

# These need no more. `__channelexec__` is xdist inside a worker.
_CONTENT = {"_pytest", "xdist", "__channelexec__", "_hypothesis_pytestplugin", "collcheck"}
_BYPASSED = ("setup", "call", "teardown", "makereport", "logstart", "logreport", "logfinish")


def takes_one_report(config: pytest.Config) -> bool:
    """Not if another plugin has a part in the phases, or an option shows them."""
    hooks = [getattr(config.hook, f"pytest_runtest_{name}") for name in _BYPASSED]
    modules = {each.function.__module__ for hook in hooks for each in hook.get_hookimpls()}
    is_shown = config.option.verbose > 0 or config.getoption("setupshow", False)
    return not is_shown and {module.partition(".")[0] for module in modules} <= _CONTENT


def run_and_report(item: CellItem) -> None:
    """A cell has no fixtures, so there is nothing to set up or tear down."""
    item.config.hook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    stops = (pytest.exit.Exception, KeyboardInterrupt)
    call = pytest.CallInfo.from_call(item.runtest, "call", reraise=stops)
    report = pytest.TestReport.from_item_and_call(item, call)
    if report.passed:
        item.complete(report)
    item.config.hook.pytest_runtest_logreport(report=report)
