"""The hosts of the private network, but for the models."""

import contextlib
import select
import socket
import socketserver
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import SimpleHTTPRequestHandler
from urllib.parse import urlsplit

from .private import QuietHandler, WebServer, address_of, family_of, serving


class Files(QuietHandler, SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"


@contextmanager
def neighbour_on(port: int) -> Iterator[list[str]]:
    """Private hosts that answer anything, over TCP and UDP. Yields the addresses that have been contacted."""
    contacted: list[str] = []

    class Answer(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            contacted.append(self.connection.getsockname()[0])
            self.connection.recv(4096)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nneighbour")

    class AnswerDatagram(socketserver.DatagramRequestHandler):
        def handle(self) -> None:
            contacted.append(self.socket.getsockname()[0])
            self.wfile.write(b"neighbour")

    with ExitStack() as servers:
        for host in ["neighbour.test", "v6.neighbour.test", "link-local.test"]:
            address = address_of(host)

            class Tcp(socketserver.ThreadingTCPServer):
                address_family = family_of(address)
                allow_reuse_address = True
                daemon_threads = True

            class Udp(socketserver.UDPServer):
                address_family = family_of(address)

            servers.enter_context(serving(Tcp((address, port), Answer)))
            servers.enter_context(serving(Udp((address, port), AnswerDatagram)))
        yield contacted


class OuterProxy(WebServer):
    """A company's proxy. It alone knows the name `hidden.test`."""

    def __init__(self) -> None:
        super().__init__("outer-proxy.test", 3128, Relay)
        # Each method and target, with the credential.
        self.requests: list[tuple[str, str]] = []


class Relay(QuietHandler):
    server: OuterProxy

    def do_CONNECT(self) -> None:
        with self.dial(f"//{self.path}") as server:
            self.send_response(200)
            self.end_headers()
            self.relay(server)

    def do_GET(self) -> None:
        with self.dial(self.path) as server:
            server.sendall(f"GET {urlsplit(self.path).path} HTTP/1.0\r\n\r\n".encode())
            self.relay(server)

    def dial(self, url: str) -> socket.socket:
        self.server.requests.append((f"{self.command} {self.path}", self.headers["proxy-authorization"]))
        target = urlsplit(url)
        host = "site.test" if target.hostname == "hidden.test" else target.hostname
        return socket.create_connection((host, target.port or 80))

    def relay(self, server: socket.socket) -> None:
        other_end = {server: self.connection, self.connection: server}
        with contextlib.suppress(ConnectionError):
            while True:
                source = select.select(list(other_end), [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                other_end[source].sendall(data)
