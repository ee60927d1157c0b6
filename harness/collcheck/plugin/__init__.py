"""The pytest plugin: the options, the `world` fixture, and a test item for each cell."""

pytest_plugins = ["collcheck.plugin.session"]
