"""One attempt at a request: sends it, notices a frozen gateway, and reads the envelope."""

import json
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.error import URLError
from urllib.parse import quote, urlsplit
from urllib.request import Request

from ._errors import ApiError, BadAnswerError, OverdueError, UnreachableError
from ._opener import opener_for
from ._retry import Timeouts

CONNECTION_ERRORS = (OSError, HTTPException)
PIECE_BYTES = 64 * 1024


class Transport:
    def __init__(self, url: str, token: str, on_behalf_of: str | None, timeouts: Timeouts) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError(f"{url!r} is not a URL such as http://127.0.0.1:7410")
        self.url = url.rstrip("/")
        self.timeouts = timeouts
        self._headers = {"Authorization": header_value("the token", f"Bearer {token.strip()}")}
        if on_behalf_of is not None:
            self._headers["Daybook-On-Behalf-Of"] = header_value("on_behalf_of", on_behalf_of)
        self._opener = opener_for(parts)

    def send(
        self, method: str, path: str, headers: Mapping[str, str], timeout: float, body: bytes | None = None
    ) -> HTTPResponse:
        """Returns once the response begins. `timeout` bounds each silence, also in the response's body."""
        request = Request(f"{self.url}/api/v2/{path}", headers={**self._headers, **headers}, method=method)
        if body is not None:
            request.data = pieces(body)
            request.add_header("Content-Length", str(len(body)))
        response = self._open_in_background(request, timeout)
        # A frozen process keeps its connections open, and a call may rightly wait for many minutes.
        while not wait([response], self.timeouts.probe / 2).done:
            if self._is_frozen() and not response.done():
                raise self._unreachable(f"it has not answered for {self.timeouts.probe:g} s")
        with self._translating_errors():
            return response.result()

    def read_body(self, response: HTTPResponse) -> bytes:
        with response, self._translating_errors():
            return response.read()

    def read_envelope(self, response: HTTPResponse) -> Any:
        """Returns the data in the response, or raises its error."""
        try:
            envelope = json.loads(self.read_body(response))
        except ValueError:
            envelope = None
        match envelope:
            case {"code": 0, "data": data}:
                return data
            case {"code": int(code), "msg": str(message), "request_id": str(request_id)}:
                raise ApiError(code, message, envelope.get("details", ()), request_id)
        status = f"{response.status} {response.reason}"
        # A proxy answers like this while the gateway behind it is down.
        if response.status >= 500:
            raise self._unreachable(f"it answered {status}")
        raise BadAnswerError(f"{self.url} answered {status}, and not as Daybook does")

    def _open_in_background(self, request: Request, timeout: float) -> Future[HTTPResponse]:
        response: Future[HTTPResponse] = Future()

        def open_request() -> None:
            try:
                response.set_result(self._opener.open(request, timeout=timeout))
            except Exception as error:
                response.set_exception(error)

        # An executor's thread would keep the program from exiting until the request ends.
        threading.Thread(target=open_request, daemon=True).start()
        return response

    def _is_frozen(self) -> bool:
        """Only silence counts. A gateway that shuts down refuses new connections while it finishes its
        calls, and a proxy may not pass `/healthz` on."""
        try:
            self._opener.open(f"{self.url}/healthz", timeout=self.timeouts.probe).close()
        except CONNECTION_ERRORS as error:
            return isinstance(root_cause(error), TimeoutError)
        return False

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except CONNECTION_ERRORS as error:
            if isinstance(root_cause(error), TimeoutError):
                raise OverdueError(f"{self.url} has not answered in time") from error
            raise self._unreachable(root_cause(error)) from error

    def _unreachable(self, cause: object) -> UnreachableError:
        return UnreachableError(f"cannot reach {self.url}: {cause}")


def root_cause(error: Exception) -> object:
    return error.reason if isinstance(error, URLError) else error


def pieces(body: bytes) -> Iterable[bytes]:
    """The timeout then holds for each piece, so a large body may take long on a slow line."""
    return (body[start : start + PIECE_BYTES] for start in range(0, len(body), PIECE_BYTES))


def header_value(name: str, text: str) -> str:
    """Its UTF-8 bytes, since http.client sends Latin-1. The error omits the text, which may be secret."""
    if not text.isprintable():
        raise ValueError(f"{name} is not valid in a header")
    return text.encode().decode("latin-1")


def path_segment(name: str) -> str:
    # These cannot be escaped: a proxy would resolve them.
    if name in ("", ".", ".."):
        raise ValueError(f"{name!r} cannot be an id, or a name in a path")
    return quote(name, safe=":")
