"""Conveniences for tests, on top of the Python client."""

from dataclasses import dataclass
from typing import Any

import daybook

from .transport import Http
from .waiting import TIMEOUT, until

Json = dict[str, Any]
Refused = daybook.ApiError


class Api:
    """With `retries`, it repeats a request through an outage. Without, an outage fails the test."""

    def __init__(
        self, url: str, token: str, *, retries: bool = False, on_behalf_of: str | None = None
    ) -> None:
        self.url = url
        self.token = token
        self.retries = retries
        self.client = daybook.Client(
            url,
            token,
            on_behalf_of=on_behalf_of,
            timeout=TIMEOUT,
            retry_timeout=TIMEOUT if retries else 0,
            # A server that is only slow, on a busy machine, is no outage.
            probe_timeout=10 if retries else TIMEOUT,
        )
        # For requests that are not actions.
        self.headers = {"Authorization": f"Bearer {token}"}
        if on_behalf_of:
            self.headers["Daybook-On-Behalf-Of"] = on_behalf_of
        self.http = Http(url, self.headers)

    def call(self, action: str, argument: object = None) -> Any:
        return self.client.call_untyped(action, argument)

    def items(self, action: str, /, **argument: object) -> list[Json]:
        """The items of every page."""
        return list(self.client.items_untyped(action, argument))

    def with_token(self, *scopes: str, **details: object) -> "Api":
        """A client whose new token has only these scopes."""
        created = self.call("tokens:create", {"name": "test", "scopes": scopes, **details})
        return Api(self.url, created["token"], retries=self.retries)

    def create_session(self, **settings: object) -> "Session":
        return Session(self, self.call("sessions:create", settings)["id"])


@dataclass
class Session:
    api: Api
    id: str

    @property
    def client(self) -> daybook.Session:
        return self.api.client.session(self.id)

    def call(self, action: str, argument: object = None) -> Any:
        return self.client.call_untyped(action, argument)

    call_agent = call

    def submit(self, text: str) -> int:
        return self.client.submit(text)["turn_id"]

    def ended(self, turn_id: int) -> Json:
        """Waits for the turn to end, whatever its outcome."""
        try:
            return dict(self.client.wait_for_turn(turn_id, timeout=TIMEOUT))
        except TimeoutError as error:
            error.add_note(f"The turn: {self.call('turns:get', {'turn_id': turn_id})}")
            error.add_note(f"The agent's stderr: {self.call('session:logs')}")
            raise

    def reply(self, turn_id: int) -> str:
        """Waits for the turn to be done, and returns what the agent said."""
        turn = self.ended(turn_id)
        assert turn["outcome"] == "done", turn
        return str(turn["text"])

    def ask(self, text: str) -> str:
        return self.reply(self.submit(text))

    def shell(self, command: str) -> Json:
        return dict(self.client.call("shell:run", {"command": command}))

    def pending(self) -> Json:
        """Waits for an approval or a question, and fails at once if the work ends without one."""

        def first() -> Json | None:
            assert self.call("session:status") != "idle", f"nothing was asked: {self.call('turns:list')}"
            return next(iter(self.call("interactions:listPending")), None)

        return until("an approval or a question", first)

    def decide(self, interaction: Json, decision: str) -> None:
        self.call("interactions:respond", {"id": interaction["id"], "decision": decision})

    def events(self) -> list[Json]:
        return list(self.client.items("events:list"))

    def data_of(self, kind: str) -> list[Json]:
        return data_of(kind, self.events())

    def messages(self) -> list[tuple[str, str]]:
        return [(each["role"], each["text"]) for each in self.client.items("messages:list")]


def data_of(kind: str, events: list[Json]) -> list[Json]:
    """The data of the events of one type, such as `turn.ended`."""
    return [event["data"] for event in events if event["type"] == f"daybook.{kind}"]
