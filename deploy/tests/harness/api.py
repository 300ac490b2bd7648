"""A client of the gateway that behaves as the API asks: it retries with the same key, and resumes streams."""

import json
import threading
import time
import urllib.error
import urllib.request
import uuid
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any

from .steps import until

Json = dict[str, Any]
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Api:
    url: str
    token: str

    def call(self, action: str, argument: object = None) -> Any:
        headers = {"Authorization": f"Bearer {self.token}", "Idempotency-Key": uuid.uuid4().hex}
        body = json.dumps({} if argument is None else argument).encode()
        request = urllib.request.Request(f"{self.url}/api/v2/{action}", body, headers)

        def attempt() -> Any:
            try:
                with DIRECT.open(request, timeout=70) as response:
                    return json.load(response)
            except urllib.error.HTTPError as error:
                if error.code != 503:
                    raise RuntimeError(f"{action}: {error.read().decode()}") from None
            except (OSError, HTTPException):
                pass
            return None

        return until(f"an answer to {action}", attempt)["data"]

    def session(self, **settings: object) -> "Session":
        return Session(self, self.call("sessions:create", {"permissions": "allow-all", **settings})["id"])


@dataclass
class Session:
    api: Api
    id: str

    def call(self, action: str, argument: object = None) -> Any:
        return self.api.call(f"session/{self.id}/{action}", argument)

    def prompt(self, text: str) -> int:
        return int(
            self.call("agent/main/prompts:submit", {"input": [{"type": "text", "text": text}]})["turn_id"]
        )

    def ended(self, turn_id: int) -> Json:
        def look() -> Json | None:
            turn: Json = self.call("turns:get", {"turn_id": turn_id, "waitMs": 5000})
            return turn if turn["state"] == "ended" else None

        return until(f"turn {turn_id} of {self.id} to end", look)

    def finish(self, text: str) -> str:
        """Runs a turn that must succeed, and returns what the agent said."""
        turn = self.ended(self.prompt(text))
        assert turn["outcome"] == "done", turn
        return str(turn["text"])

    def shell(self, command: str) -> Json:
        result: Json = self.call("agent/main/shell:run", {"command": command})
        return result

    def events(self) -> list[Json]:
        events: list[Json] = []
        while True:
            page = self.call("events:list", {"after": len(events)})
            events += page["items"]
            if not page["has_more"]:
                return events

    def data_of(self, kind: str) -> list[Json]:
        return data_of(kind, self.events())


def data_of(kind: str, events: list[Json]) -> list[Json]:
    return [event["data"] for event in events if event["type"] == f"daybook.{kind}"]


class Viewer:
    """Follows a session over SSE until it is closed, and keeps every event as it came."""

    def __init__(self, session: Session) -> None:
        self.events: list[Json] = []
        self.connections = 0
        self.closed = False
        threading.Thread(target=self.follow, args=[session], daemon=True).start()

    def follow(self, session: Session) -> None:
        url = f"{session.api.url}/api/v2/session/{session.id}/events"
        while not self.closed:
            cursor = int(self.events[-1]["sequence"]) if self.events else 0
            headers = {"Authorization": f"Bearer {session.api.token}", "Last-Event-ID": str(cursor)}
            try:
                with DIRECT.open(urllib.request.Request(url, headers=headers), timeout=30) as stream:
                    self.connections += 1
                    for line in stream:
                        if line.startswith(b"data:") and line.endswith(b"\n"):
                            self.events.append(json.loads(line[5:]))
            except (OSError, HTTPException):
                time.sleep(0.2)
