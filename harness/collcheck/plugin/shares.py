"""How many cells xdist gives a worker at a time. Only runs of the suites load this plugin."""

import pytest

# Slow cells lie side by side, and a larger share could leave one worker with all of them.
_LARGEST_SHARE = 8


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("maxschedchunk", None) is None:
        config.option.maxschedchunk = _LARGEST_SHARE
