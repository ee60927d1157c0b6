"""What differs under `collcheck run`, where pytest collects only the shipped suites."""

from collections.abc import Generator

import pytest

_Header = list[str | list[str]]


@pytest.hookimpl(wrapper=True)
def pytest_report_header() -> Generator[None, _Header, _Header]:
    """pytest's own part, a list, names a rootdir and a configfile that the user did not choose."""
    return [part for part in (yield) if isinstance(part, str)]
