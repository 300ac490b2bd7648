"""An HTTP proxy in front of a gateway, which spoils the requests that a test tells it to."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from email.message import Message
from http.client import HTTPConnection, HTTPResponse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

Fault = Callable[["Exchange"], None]


class Relay(ThreadingHTTPServer):
    def __init__(self, gateway_url: str) -> None:
        super().__init__(("127.0.0.1", 0), Exchange)
        self.gateway = urlsplit(gateway_url).netloc
        self.url = f"http://127.0.0.1:{self.server_port}"
        # One for each of the next requests but probes. Later ones pass.
        self.faults: list[Fault] = []
        self.probe_fault: Fault = Exchange.pass_on
        # The path and headers of each request but probes.
        self.requests: list[tuple[str, Message]] = []

    def header_of_each(self, name: str, path_end: str) -> list[str | None]:
        return [headers[name] for path, headers in self.requests if path.endswith(path_end)]


class Exchange(BaseHTTPRequestHandler):
    server: Relay

    def do_GET(self) -> None:
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/healthz":
            act = self.server.probe_fault
        else:
            self.server.requests.append((self.path, self.headers))
            act = self.server.faults.pop(0) if self.server.faults else Exchange.pass_on
        # The client may hang up first.
        with suppress(ConnectionError):
            act(self)

    do_POST = do_PUT = do_GET

    def log_message(self, *_: object) -> None:
        pass

    @contextmanager
    def forwarded(self) -> Iterator[HTTPResponse]:
        with closing(HTTPConnection(self.server.gateway)) as gateway:
            gateway.request(self.command, self.path, self.body, dict(self.headers))
            yield gateway.getresponse()

    def begin(self, status: int, headers: list[tuple[str, str]]) -> None:
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()

    def pass_on(self) -> None:
        with self.forwarded() as response:
            self.begin(response.status, response.getheaders())
            while piece := response.read1():
                self.wfile.write(piece)

    def lose_answer(self) -> None:
        with self.forwarded() as response:
            assert response.status == 200, response.read()

    def stay_silent(self) -> None:
        """Until the client hangs up."""
        self.rfile.read()


def answer(status: int, body: str = "", **headers: str) -> Fault:
    """Answers in the gateway's place. A `_` in a header's name stands for `-`."""

    def act(exchange: Exchange) -> None:
        exchange.begin(status, [(name.replace("_", "-"), value) for name, value in headers.items()])
        exchange.wfile.write(body.encode())

    return act


def cut(keep: Callable[[HTTPResponse], bytes], *, silently: bool = False) -> Fault:
    """Passes on only this much of the body."""

    def act(exchange: Exchange) -> None:
        with exchange.forwarded() as response:
            exchange.begin(response.status, response.getheaders())
            exchange.wfile.write(keep(response))
        if silently:
            exchange.stay_silent()

    return act


@contextmanager
def running_relay(gateway_url: str) -> Iterator[Relay]:
    with Relay(gateway_url) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
