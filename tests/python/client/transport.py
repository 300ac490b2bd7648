"""Plain HTTP requests, for what the Python client does not call: probes, MCP, sign-in, and other servers."""

import json
import urllib.error
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from http.client import HTTPException, HTTPResponse
from typing import Any

Headers = Mapping[str, str]

# What a request raises when the server is down, or dies while it answers.
CONNECTION_ERRORS = (OSError, HTTPException)
# Seconds. Longer than any wait that a test asks of the server in one request.
REQUEST_TIMEOUT = 70
WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Response:
    status_code: int
    body: bytes

    @property
    def is_success(self) -> bool:
        return 200 <= self.status_code < 300

    def json(self) -> Any:
        return json.loads(self.body)

    def raise_for_status(self) -> None:
        assert self.is_success, self


@dataclass(frozen=True)
class Http:
    url: str
    headers: Headers

    def get(self, path: str, timeout: float = REQUEST_TIMEOUT) -> Response:
        return send(self._request(path, None, {}), timeout)

    def post(self, path: str, json: object, headers: Headers | None = None) -> Response:
        headers = {"Content-Type": "application/json", **(headers or {})}
        return send(self._request(path, encode(json), headers), REQUEST_TIMEOUT)

    def stream(self, path: str, headers: Headers, timeout: float) -> HTTPResponse:
        """A GET whose body is read as it comes. An error status raises."""
        response: HTTPResponse = WITHOUT_PROXY.open(self._request(path, None, headers), timeout=timeout)
        return response

    def _request(self, path: str, body: bytes | None, headers: Headers) -> urllib.request.Request:
        return urllib.request.Request(self.url + path, body, {**self.headers, **headers})


def encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()


def send(request: urllib.request.Request, timeout: float) -> Response:
    try:
        with WITHOUT_PROXY.open(request, timeout=timeout) as response:
            return Response(response.status, response.read())
    except urllib.error.HTTPError as error:
        with error:
            return Response(error.code, error.read())
