"""Headless Chromium, for pages on disk."""

import os
import re
import shutil
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
DRIVER = shutil.which("chromedriver")


def open_browser():
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    for flag in (
        "--headless=new",
        *(
            ["--no-sandbox"] if os.geteuid() == 0 else []
        ),  # Chromium will not start as root otherwise
        "--disable-dev-shm-usage",
        "--window-size=1280,900",
        "--host-resolver-rules=MAP * ~NOTFOUND",  # the page must work offline
    ):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(DRIVER))


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, address):
        self.browser.get("about:blank")
        self.browser.get(address)

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        return [text.strip() for text in self._of_each(selector, "e.textContent")]

    def wait_for(self, condition, complaint=""):
        WebDriverWait(self.browser, 20, 0.05).until(lambda _: condition(), complaint)

    def lists(self, words):
        """The ids that are listed, once the tally begins with these words."""
        self.wait_for(lambda: self.texts("#tally")[0].startswith(words), f"no tally of {words}")
        return self.texts(".cell code")

    def send(self, event):
        self.browser.execute_script("dispatchEvent(new Event(arguments[0]))", event)

    def overflow(self, selector="html"):
        """By how many pixels the worst of these elements scrolls sideways."""
        return max(self._of_each(selector, "e.scrollWidth - e.clientWidth"))

    def brightness(self, selector, style):
        colour = self._of_each(selector, f"getComputedStyle(e).{style}")[0]
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3

    @contextmanager
    def on_a_phone(self):
        screen = {"width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": True}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        try:
            yield
        finally:
            self.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})

    @contextmanager
    def in_the_dark(self, media):
        dark = {"media": media, "features": [{"name": "prefers-color-scheme", "value": "dark"}]}
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", dark)
        try:
            yield
        finally:
            self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {})

    def _of_each(self, selector, expression):
        script = f"return [...document.querySelectorAll(arguments[0])].map((e) => {expression})"
        return self.browser.execute_script(script, selector)
