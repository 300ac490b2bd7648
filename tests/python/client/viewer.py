"""Follows a session over SSE."""

import json
import threading
import time
from typing import Self

from .api import Json, Session
from .transport import CONNECTION_ERRORS
from .waiting import until

# Seconds without a byte, after which the connection counts as broken.
SILENCE_TIMEOUT = 30
RECONNECT_DELAY = 0.2


class Viewer:
    """Keeps every event as it came, and resumes a broken stream, until it is closed."""

    def __init__(self, session: Session) -> None:
        self.events: list[Json] = []
        # Each event's own bytes.
        self.raw_events: list[bytes] = []
        self.connections = 0
        self._session = session
        self._closed = False
        threading.Thread(target=self._follow, daemon=True).start()

    def __enter__(self) -> Self:
        until("the viewer to connect", lambda: self.connections)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True

    def take_through(self, sequence: str) -> list[bytes]:
        """Waits for the event with this number. Returns the bytes of every event up to it."""
        until(f"event {sequence} over SSE", lambda: self._cursor() >= int(sequence))
        sequences = [event["sequence"] for event in self.events]
        return self.raw_events[: sequences.index(sequence) + 1]

    def _cursor(self) -> int:
        return int(self.events[-1]["sequence"]) if self.events else 0

    def _follow(self) -> None:
        while not self._closed:
            try:
                self._read_one_connection()
            except CONNECTION_ERRORS:
                time.sleep(RECONNECT_DELAY)

    def _read_one_connection(self) -> None:
        path = f"/api/v2/session/{self._session.id}/events"
        headers = {"Last-Event-ID": str(self._cursor())}
        with self._session.api.http.stream(path, headers, SILENCE_TIMEOUT) as stream:
            self.connections += 1
            for line in stream:
                if self._closed:
                    return
                # A line with no end was cut by a broken connection.
                if line.startswith(b"data: ") and line.endswith(b"\n"):
                    data = line.removeprefix(b"data: ").removesuffix(b"\n")
                    self.raw_events.append(data)
                    self.events.append(json.loads(data))
