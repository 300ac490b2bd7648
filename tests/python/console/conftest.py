"""A browser for the console's tests. Each test has its own tenant, and fails on any error in its page."""

from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser, ConsoleMessage, Error, Page, Request

from harness import PATIENCE, Api, Stack
from harness.browser import running_browser

from .console import Console


@pytest.fixture(scope="package", params=["chromium", "firefox"])
def browser(request: pytest.FixtureRequest) -> Iterator[Browser]:
    with running_browser(request.param) as browser:
        yield browser


@pytest.fixture(scope="package")
def tab(browser: Browser, stack: Stack) -> Page:
    """Shared, since a new one for each test is slow."""
    context = browser.new_context(base_url=stack.url)
    context.set_default_timeout(PATIENCE * 1000)
    return context.new_page()


@pytest.fixture
def page(tab: Page, stack: Stack) -> Iterator[Page]:
    """Blank, and not signed in."""
    problems: list[str] = []

    def on_message(message: ConsoleMessage) -> None:
        # Chromium logs each refused request, and tests cause those on purpose.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            problems.append(message.text)

    def on_error(error: Error) -> None:
        problems.append(str(error.stack))

    def on_request(request: Request) -> None:
        if not request.url.startswith(stack.url):
            problems.append(f"a request to {request.url}")

    tab.set_viewport_size({"width": 1200, "height": 800})
    tab.on("console", on_message)
    tab.on("pageerror", on_error)
    tab.on("request", on_request)
    yield tab
    tab.remove_listener("console", on_message)
    tab.remove_listener("pageerror", on_error)
    tab.remove_listener("request", on_request)
    tab.goto("/console/icon.svg")
    tab.evaluate("sessionStorage.clear()")
    tab.goto("about:blank")
    tab.context.clear_cookies()
    assert problems == []


@pytest.fixture
def console(page: Page, tenant_api: Api) -> Console:
    """Signed in, with no page open yet."""
    return Console(page, tenant_api)
