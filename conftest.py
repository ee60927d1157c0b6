def pytest_addoption(pluginmanager):
    pluginmanager.import_plugin("collcheck.plugin")
    pluginmanager.import_plugin("collcheck.plugin.shares")
