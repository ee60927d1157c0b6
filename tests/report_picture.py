"""`python tests/report_picture.py DIR` renews docs/report.png from the run in DIR."""

import sys
from pathlib import Path

from browsing import open_browser

PICTURE = Path(__file__).parent.parent / "docs/report.png"
SCREEN = {"width": 1100, "height": 900, "deviceScaleFactor": 1, "mobile": False}

if __name__ == "__main__":
    with open_browser() as browser:
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", SCREEN)
        browser.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
        browser.get(Path(sys.argv[1], "report.html").resolve().as_uri())
        browser.save_screenshot(PICTURE)
