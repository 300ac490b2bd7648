"""One session: its actions, turns, events and files."""

import math
import time
from typing import Any

from ._actions import AGENT_ACTIONS, SessionActions
from ._errors import BadAnswerError
from ._events import EventStream
from ._retry import retry
from ._transport import Transport, path_segment
from .types import FileWritten, TurnView

# Seconds that one request waits for a turn, which is within what proxies allow a silent connection.
TURN_POLL = 30


class Session(SessionActions):
    def __init__(self, transport: Transport, id: str) -> None:
        super().__init__(transport)
        self.id = id
        self._path = f"session/{path_segment(id)}"

    def submit(self, prompt: str | list[dict[str, Any]], *, idempotency_key: str | None = None) -> TurnView:
        """Queues a turn, and returns at once. The prompt is text, or ACP content blocks."""
        blocks = [{"type": "text", "text": prompt}] if isinstance(prompt, str) else prompt
        return self.call("prompts:submit", {"input": blocks}, idempotency_key=idempotency_key)

    def wait_for_turn(self, turn_id: int, *, timeout: float = math.inf) -> TurnView:
        """Returns the turn once it has ended, whatever its `outcome`. After `timeout` seconds this raises
        `TimeoutError`, and the turn goes on."""
        deadline = time.monotonic() + timeout
        while True:
            wait = max(0, min(deadline - time.monotonic(), TURN_POLL))
            turn = self.call("turns:get", {"turn_id": turn_id, "waitMs": math.ceil(wait * 1000)})
            if turn["state"] == "ended":
                return turn
            if time.monotonic() >= deadline:
                raise TimeoutError(
                    f"turn {turn_id} of {self.id} is still {turn['state']} after {timeout:g} s"
                )

    def ask(
        self,
        prompt: str | list[dict[str, Any]],
        *,
        timeout: float = math.inf,
        idempotency_key: str | None = None,
    ) -> TurnView:
        """`submit`, and then `wait_for_turn`."""
        turn = self.submit(prompt, idempotency_key=idempotency_key)
        return self.wait_for_turn(turn["turn_id"], timeout=timeout)

    def events(self, after: int = 0) -> EventStream:
        """Every event after this sequence, in order and once each, and then each new one as it comes."""
        return EventStream(self._transport, f"{self._path}/events", after)

    def get_file(self, path: str) -> bytes:
        """`path` is from the session's working directory."""
        url_path = self._file_path(path)

        def attempt(timeout: float) -> bytes:
            response = self._transport.send("GET", url_path, {}, timeout)
            # A page that asks people to sign in is a success too.
            if response.status == 200 and "Content-Disposition" in response.headers:
                return self._transport.read_body(response)
            self._transport.read_envelope(response)
            raise BadAnswerError(f"{self._transport.url} sent no file")

        return retry(self._transport.timeouts, attempt)

    def put_file(self, path: str, content: bytes, *, idempotency_key: str | None = None) -> FileWritten:
        """Replaces the file in one step, and makes missing directories."""
        written: FileWritten = self._request(
            "PUT", self._file_path(path), "application/octet-stream", content, idempotency_key
        )
        return written

    def _path_of(self, action: str) -> str:
        agent = "agent/main/" if action in AGENT_ACTIONS else ""
        return f"{self._path}/{agent}{path_segment(action)}"

    def _file_path(self, path: str) -> str:
        names = [name for name in path.split("/") if name not in ("", ".")]
        if path.startswith("/") or ".." in names or not names:
            raise ValueError(f"{path!r} must name a file from the working directory, with no `..`")
        return f"{self._path}/files/" + "/".join(map(path_segment, names))
