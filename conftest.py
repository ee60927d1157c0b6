def pytest_addoption(pluginmanager):
    pluginmanager.import_plugin("collcheck.plugin")
