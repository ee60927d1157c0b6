"""Running a cell with one report. pytest's three phases can cost more than the cell itself."""

import pytest

from collcheck.plugin.items import CellItem

_CONTENT_WITH_ONE_REPORT = ("_pytest", "xdist", "collcheck")


def takes_one_report(config: pytest.Config) -> bool:
    """Another plugin may wait for the report of the teardown, and -v for the start of the line."""
    readers = config.hook.pytest_runtest_logreport.get_hookimpls()
    packages = {reader.function.__module__.partition(".")[0] for reader in readers}
    return config.option.verbose <= 0 and packages <= set(_CONTENT_WITH_ONE_REPORT)


def run_and_report(item: CellItem) -> None:
    """A cell has no fixtures, so there is nothing to set up or tear down."""
    stops = (pytest.exit.Exception, KeyboardInterrupt)
    call = pytest.CallInfo.from_call(item.runtest, "call", reraise=stops)
    report = pytest.TestReport.from_item_and_call(item, call)
    if report.passed:
        item.complete(report)
    item.config.hook.pytest_runtest_logreport(report=report)
