"""The parts of the console that tests look at, and steps for the scripted agent that hold JSON."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from playwright.sync_api import Locator, Page, Request, Route, expect

from harness import Api, Session, until

DOUBLE_CLICK_MS = 200


class Console:
    def __init__(self, page: Page, api: Api) -> None:
        self.page, self.api = page, api
        assert page.request.post("/console/sign-in", headers=api.headers).ok
        self.transcript = page.get_by_role("region", name="Transcript")
        self.messages = self.transcript.locator(".transcript > .message")
        self.prompt = page.get_by_role("textbox", name="Prompt")
        self.status = page.locator(".session > header .status")
        self.queue = page.get_by_role("list", name="Queued prompts").get_by_role("listitem")
        self.approval = page.get_by_role("article", name="Approval")
        self.question = page.get_by_role("article", name="Question")
        self.dialog = page.get_by_role("dialog")

    def visit(self, route: str = "") -> None:
        self.page.goto(f"/#/{route}")

    def open(self, session: Session) -> None:
        self.visit(f"sessions/{session.id}")
        expect(self.transcript).to_be_visible()

    def start(self, *steps: str, **settings: object) -> Session:
        """Opens a new session whose first turn takes these steps."""
        session = self.api.create_session(title="A test", prompt="\n".join(steps), **settings)
        self.open(session)
        return session

    def send(self, text: str) -> None:
        self.prompt.fill(text)
        self.prompt.press("Enter")
        expect(self.prompt).to_have_value("")

    def press(self, name: str, within: Locator | None = None) -> None:
        """As a person does: a button that has just moved takes no click until it has settled."""
        button = (within or self.page).get_by_role("button", name=name, exact=True)
        button.hover()
        button.click()

    def double_click(self, button: Locator) -> None:
        """With time between the clicks for the page to change."""
        button.hover()
        expect(button).to_be_enabled()
        for count in [1, 2]:
            self.page.mouse.down(click_count=count)
            self.page.mouse.up(click_count=count)
            self.page.wait_for_timeout(DOUBLE_CLICK_MS)

    @contextmanager
    def cut(self, action: str) -> Iterator[list[Request]]:
        """Meanwhile each request for the action is lost on its way. Yields those."""
        lost: list[Request] = []

        def lose(route: Route) -> None:
            lost.append(route.request)
            route.abort()

        self.page.route(f"**/{action}", lose)
        yield lost
        self.page.unroute(f"**/{action}")

    def wait_until(self, what: str, probe: Callable[[], object]) -> None:
        """Playwright runs its handlers only within one of its own calls."""
        until(what, lambda: self.page.evaluate("true") and probe())

    def rows(self, table: str) -> Locator:
        return self.page.get_by_role("table", name=table).locator("tbody tr")

    def next_frames(self) -> None:
        """Lets the browser lay out and scroll after a change."""
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def say(text: str) -> str:
    return f"say {json.dumps(text)}"


def update(kind: str, /, **fields: object) -> str:
    return f"update {json.dumps({'sessionUpdate': kind, **fields})}"


def asks_to_run(command: str) -> str:
    call = {"toolCallId": command, "kind": "execute", "title": "Run", "rawInput": {"command": command}}
    return f"ask-for {json.dumps(call)}"


def elicit(message: str, schema: object) -> str:
    """Asks a question with any schema, and goes on without waiting for the answer."""
    params = {"sessionId": "any", "mode": "form", "message": message, "requestedSchema": schema}
    request = {"jsonrpc": "2.0", "id": "form", "method": "elicitation/create", "params": params}
    return "raw " + json.dumps(json.dumps(request) + "\n")


def counted(count: int) -> str:
    """What the step `count` says."""
    return " ".join(map(str, range(count)))
