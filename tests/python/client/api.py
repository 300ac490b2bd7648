"""A client of the RPC."""

import uuid
from dataclasses import dataclass
from typing import Any

from .transport import CONNECTION_ERRORS, Http, Response
from .waiting import until

Json = dict[str, Any]


class Refused(Exception):
    """An error envelope."""

    def __init__(self, path: str, envelope: Json) -> None:
        super().__init__(f"{path}: {envelope}")
        self.code: int = envelope["code"]


class Api:
    """With `retries`, it repeats a request through an outage, under one idempotency key, as the API asks
    of its callers. Without, an outage fails the test."""

    def __init__(self, url: str, token: str, *, retries: bool = False) -> None:
        self.url = url
        self.token = token
        self.retries = retries
        self.headers = {"Authorization": f"Bearer {token}"}
        self.http = Http(url, self.headers)

    def call(self, path: str, argument: object = None) -> Any:
        post = self._post_until_answered if self.retries else self.http.post
        envelope = post(f"/api/v2/{path}", {} if argument is None else argument).json()
        if envelope["code"] != 0:
            raise Refused(path, envelope)
        return envelope["data"]

    def items(self, path: str, **argument: object) -> list[Json]:
        """The items of every page."""
        page = self.call(path, argument)
        items: list[Json] = page["items"]
        while page["has_more"]:
            page = self.call(path, {**argument, "cursor": page["cursor"]})
            items += page["items"]
        return items

    def with_token(self, *scopes: str, **details: object) -> "Api":
        """A client whose new token has only these scopes."""
        created = self.call("tokens:create", {"name": "test", "scopes": scopes, **details})
        return Api(self.url, created["token"], retries=self.retries)

    def create_session(self, **settings: object) -> "Session":
        return Session(self, self.call("sessions:create", settings)["id"])

    def _post_until_answered(self, path: str, argument: object) -> Response:
        headers = {"Idempotency-Key": uuid.uuid4().hex}

        def attempt() -> Response | None:
            try:
                response = self.http.post(path, argument, headers)
            except CONNECTION_ERRORS:
                return None
            return None if response.status_code == 503 else response

        return until(f"an answer to {path}", attempt)


@dataclass
class Session:
    api: Api
    id: str

    def call(self, action: str, argument: object = None) -> Any:
        return self.api.call(f"session/{self.id}/{action}", argument)

    def call_agent(self, action: str, argument: object = None) -> Any:
        return self.call(f"agent/main/{action}", argument)

    def submit(self, text: str) -> int:
        return int(self.call_agent("prompts:submit", {"input": [{"type": "text", "text": text}]})["turn_id"])

    def ended(self, turn_id: int) -> Json:
        """Waits for the turn to end, whatever its outcome."""

        def turn_if_ended() -> Json | None:
            turn: Json = self.call("turns:get", {"turn_id": turn_id, "waitMs": 5000})
            return turn if turn["state"] == "ended" else None

        try:
            return until(f"turn {turn_id} of {self.id} to end", turn_if_ended)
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
        result: Json = self.call_agent("shell:run", {"command": command})
        return result

    def pending(self) -> Json:
        """Waits for an approval or a question, and fails at once if the work ends without one."""

        def first() -> Json | None:
            assert self.call("session:status") != "idle", f"nothing was asked: {self.call('turns:list')}"
            return next(iter(self.call("interactions:listPending")), None)

        return until("an approval or a question", first)

    def decide(self, interaction: Json, decision: str) -> None:
        self.call("interactions:respond", {"id": interaction["id"], "decision": decision})

    def events(self) -> list[Json]:
        return self.api.items(f"session/{self.id}/events:list")

    def data_of(self, kind: str) -> list[Json]:
        return data_of(kind, self.events())

    def messages(self) -> list[tuple[str, str]]:
        return [(each["role"], each["text"]) for each in self.api.items(f"session/{self.id}/messages:list")]


def data_of(kind: str, events: list[Json]) -> list[Json]:
    """The data of the events of one type, such as `turn.ended`."""
    return [event["data"] for event in events if event["type"] == f"daybook.{kind}"]
