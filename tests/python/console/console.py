"""The parts of the console that tests look at, and steps for the scripted agent that hold JSON."""

import json

from playwright.sync_api import Locator, Page, expect

from harness import Api, Session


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
        (within or self.page).get_by_role("button", name=name, exact=True).click()

    def rows(self, table: str) -> Locator:
        return self.page.get_by_role("table", name=table).locator("tbody tr")

    def next_frames(self) -> None:
        """Lets the browser lay out and scroll after a change."""
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def say(text: str) -> str:
    return f"say {json.dumps(text)}"


def update(kind: str, /, **fields: object) -> str:
    return f"update {json.dumps({'sessionUpdate': kind, **fields})}"


def elicit(message: str, schema: object) -> str:
    """Asks a question with any schema, and goes on without waiting for the answer."""
    params = {"sessionId": "any", "mode": "form", "message": message, "requestedSchema": schema}
    request = {"jsonrpc": "2.0", "id": "form", "method": "elicitation/create", "params": params}
    return "raw " + json.dumps(json.dumps(request) + "\n")


def counted(count: int) -> str:
    """What the step `count` says."""
    return " ".join(map(str, range(count)))
