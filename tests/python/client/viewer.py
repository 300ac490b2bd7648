"""Follows a session over SSE, in the background."""

import threading
from typing import Self

from .api import Api, Json, Session
from .waiting import until


class Viewer:
    """Keeps every event as it came, until it is closed."""

    def __init__(self, session: Session) -> None:
        self.events: list[Json] = []
        # Each event's own bytes.
        self.raw_events: list[bytes] = []
        api = Api(session.api.url, session.api.token, retries=True)
        self._stream = api.client.session(session.id).events()
        threading.Thread(target=self._follow, daemon=True).start()

    def __enter__(self) -> Self:
        until("the viewer to connect", lambda: self.connections)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def connections(self) -> int:
        return self._stream.connections

    def close(self) -> None:
        self._stream.stop()

    def take_through(self, sequence: str) -> list[bytes]:
        """Waits for the event with this number. Returns the bytes of every event up to it."""
        until(f"event {sequence} over SSE", lambda: self._cursor() >= int(sequence))
        sequences = [event["sequence"] for event in self.events]
        return self.raw_events[: sequences.index(sequence) + 1]

    def _cursor(self) -> int:
        return int(self.events[-1]["sequence"]) if self.events else 0

    def _follow(self) -> None:
        for event in self._stream:
            self.raw_events.append(self._stream.raw)
            self.events.append(dict(event))
