"""A client of the RPC."""

from dataclasses import dataclass
from typing import Any

import httpx2

from .waiting import PATIENCE, until

Json = dict[str, Any]


class Refused(Exception):
    """An error envelope."""

    def __init__(self, path: str, envelope: Json) -> None:
        super().__init__(f"{path}: {envelope}")
        self.code: int = envelope["code"]


class Api:
    def __init__(self, url: str, token: str) -> None:
        self.url, self.token = url, token
        self.headers = {"Authorization": f"Bearer {token}"}
        # No connection is kept, so there is nothing to close, and a restart of the gateway breaks none.
        limits = httpx2.Limits(max_keepalive_connections=0)
        self.http = httpx2.Client(
            base_url=url, headers=self.headers, timeout=PATIENCE + 10, limits=limits, trust_env=False
        )

    def call(self, path: str, argument: object = None) -> Any:
        envelope = self.http.post(f"/api/v2/{path}", json=argument).json()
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
        return Api(self.url, created["token"])

    def create_session(self, **settings: object) -> "Session":
        return Session(self, self.call("sessions:create", settings)["id"])


@dataclass(frozen=True)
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
        turn: Json = self.call("turns:get", {"turn_id": turn_id, "waitMs": PATIENCE * 1000})
        assert turn["state"] == "ended", f"{turn}, and the agent's stderr: {self.call('session:logs')}"
        return turn

    def reply(self, turn_id: int) -> str:
        """Waits for the turn to be done, and returns what the agent said."""
        turn = self.ended(turn_id)
        assert turn["outcome"] == "done", turn
        return str(turn["text"])

    def ask(self, text: str) -> str:
        return self.reply(self.submit(text))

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
        """The data of its events of one type, such as `turn.ended`."""
        return [event["data"] for event in self.events() if event["type"] == f"daybook.{kind}"]

    def messages(self) -> list[tuple[str, str]]:
        return [(each["role"], each["text"]) for each in self.api.items(f"session/{self.id}/messages:list")]
