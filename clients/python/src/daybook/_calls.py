"""Calls and lists with no types. The generated classes in _actions.py give them their types."""

import json
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from ._retry import retry
from ._transport import Transport, header_value, path_segment

# Seconds. A gateway cuts a longer `waitMs` to this.
LONGEST_WAIT = 600


class Calls:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def call_untyped(self, action: str, argument: Any = None, *, idempotency_key: str | None = None) -> Any:
        """As `call`, for an action that is chosen at run time, or is newer than this client."""
        argument = {} if argument is None else argument
        body = json.dumps(argument, ensure_ascii=False, allow_nan=False).encode()
        path = self._path_of(action)
        return self._request("POST", path, "application/json", body, idempotency_key, wait_of(argument))

    def items_untyped(self, action: str, argument: Mapping[str, Any] | None = None) -> Iterator[Any]:
        """As `items`, for such an action."""
        query = dict(argument or {})
        while True:
            page = self.call_untyped(action, query)
            yield from page["items"]
            if not page["has_more"]:
                return
            query["cursor"] = page["cursor"]

    def _path_of(self, action: str) -> str:
        return path_segment(action)

    def _request(
        self, method: str, path: str, media_type: str, body: bytes, key: str | None, wait: float = 0
    ) -> Any:
        """Every attempt has the same key and the same bytes. A read ignores its key."""
        headers = {
            "Content-Type": media_type,
            "Idempotency-Key": header_value("idempotency_key", key or uuid.uuid4().hex),
        }

        def attempt(timeout: float) -> Any:
            return self._transport.read_envelope(self._transport.send(method, path, headers, timeout, body))

        return retry(self._transport.timeouts, attempt, wait)


def wait_of(argument: object) -> float:
    match argument:
        case {"waitMs": int(milliseconds)} if milliseconds > 0:
            return min(milliseconds / 1000, LONGEST_WAIT)
    return 0
