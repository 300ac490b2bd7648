"""A session's events, over SSE connections that are opened again where they broke."""

import json
from collections.abc import Iterator
from contextlib import suppress
from http.client import HTTPResponse

from ._errors import BadAnswerError
from ._retry import pause, retry
from ._transport import CONNECTION_ERRORS, Transport
from .types import SessionEvent

# More than any event takes.
MAX_EVENT_BYTES = 2 * 1024 * 1024
# One connection may have garbled an event. After this many, it is the event itself.
UNREADABLE_TRIES = 3


class EventStream:
    """Leaving a loop over it closes the connection, and another loop goes on from there. An event of a type
    that this client does not know is passed on like any other.

    Attributes:
        after: The sequence of the last event that it gave.
        raw: That event's JSON, in the bytes that the server sent.
        connections: How many it has opened.
    """

    def __init__(self, transport: Transport, path: str, after: int) -> None:
        self.after = after
        self.raw = b""
        self.connections = 0
        self._transport = transport
        self._path = path
        self._is_stopped = False

    def __iter__(self) -> Iterator[SessionEvent]:
        unreadable_tries = 0
        while not self._is_stopped:
            with retry(self._transport.timeouts, self._connect) as response:
                self.connections += 1
                try:
                    for data in self._read_frames(response):
                        event: SessionEvent = json.loads(data)
                        self.after = sequence_of(event)
                        self.raw = data
                        unreadable_tries = 0
                        yield event
                except ValueError as error:
                    unreadable_tries += 1
                    if unreadable_tries == UNREADABLE_TRIES:
                        raise BadAnswerError(
                            f"the event after {self.after} cannot be read: {error}"
                        ) from error
            pause()

    def stop(self) -> None:
        """Ends the loop, from any thread, at the server's next event or keep-alive."""
        self._is_stopped = True

    def _connect(self, _answer_time: float) -> HTTPResponse:
        headers = {"Last-Event-ID": str(self.after)}
        response = self._transport.send("GET", self._path, headers, self._transport.timeouts.silence)
        if response.status == 200 and response.headers.get_content_type() == "text/event-stream":
            return response
        # The body should say why.
        self._transport.read_envelope(response)
        raise BadAnswerError(f"{self._transport.url} sent no event stream")

    def _read_frames(self, response: HTTPResponse) -> Iterator[bytes]:
        """Each frame's data, until the connection breaks or falls silent. A frame that was cut short is
        dropped, and comes whole on the next connection."""
        data: list[bytes] = []
        size = 0
        with suppress(*CONNECTION_ERRORS):
            while (line := response.readline(MAX_EVENT_BYTES + 1)) and not self._is_stopped:
                size += len(line)
                if size > MAX_EVENT_BYTES:
                    raise ValueError(f"it is over {MAX_EVENT_BYTES >> 20} MiB")
                if line.startswith(b"data:"):
                    data.append(line.removeprefix(b"data:").removeprefix(b" ").rstrip(b"\r\n"))
                elif line in (b"\n", b"\r\n"):
                    if data:
                        yield b"\n".join(data)
                    data = []
                    size = 0


def sequence_of(event: object) -> int:
    match event:
        case {"sequence": str(sequence)}:
            return int(sequence)
    raise ValueError("it has no sequence")
