"""Runs the Chromium or the Firefox that is on PATH."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, expect, sync_playwright

from client import TIMEOUT

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


PROGRAMS = {
    "chromium": ["chromium", "chromium-browser", "google-chrome"],
    "firefox": ["firefox", "firefox-esr"],
}


@contextmanager
def running_browser(name: str = "chromium") -> Iterator[Browser]:
    """It holds the thread's event loop, which async tests need back: keep it for one package at most."""
    executable = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
    assert executable, f"{name} is not on PATH: `scripts/need {name}` installs it"
    expect.set_options(timeout=TIMEOUT * 1000)
    with sync_playwright() as playwright:
        if name == "firefox":
            # This channel drives Mozilla's own build, by WebDriver BiDi.
            browser = playwright.firefox.launch(executable_path=executable, channel="moz-firefox")
        else:
            browser = playwright.chromium.launch(executable_path=executable, args=QUIET)
        yield browser
        browser.close()
