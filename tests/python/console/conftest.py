"""A browser for the console's tests. Each test has a tenant of its own, and fails on any error in its page."""

import shutil
from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser, ConsoleMessage, Page, expect, sync_playwright

from harness import PATIENCE, Api, Stack

from .console import Console

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


# Playwright holds the thread's event loop, which the async tests of other folders need back.
@pytest.fixture(scope="package")
def browser() -> Iterator[Browser]:
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    executable = next(found, None)
    assert executable, "Chromium is not on PATH: `scripts/need chromium` installs it"
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def page(browser: Browser, stack: Stack) -> Iterator[Page]:
    """Not signed in."""
    problems: list[str] = []

    def note(message: ConsoleMessage) -> None:
        # Chromium logs each refused request, and tests cause those on purpose.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            problems.append(message.text)

    with browser.new_context(base_url=stack.url, viewport={"width": 1200, "height": 800}) as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.on("console", note)
        page.on("pageerror", lambda error: problems.append(str(error.stack)))
        page.on("request", lambda sent: None if sent.url.startswith(stack.url) else problems.append(sent.url))
        yield page
    assert problems == []


@pytest.fixture
def console(page: Page, tenant_api: Api) -> Console:
    """Signed in, with no page open yet."""
    return Console(page, tenant_api)
