"""The private network that `isolate` makes: its names, and an authority that vouches for them all."""

import socket
import ssl
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import BaseServer
from typing import Any, TypeVar

import pytest

HOSTS = Path(__file__).with_name("hosts").read_text()

AnyServer = TypeVar("AnyServer", bound=BaseServer)


def require_isolation() -> None:
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    if routes or Path("/etc/hosts").read_text() != HOSTS:
        pytest.exit("These tests run only in a private network: use the `run` script in their folder.", 1)


def address_of(host: str) -> str:
    return str(socket.getaddrinfo(host, None)[0][4][0])


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


class Authority:
    def __init__(self, folder: Path) -> None:
        lines = [line for line in HOSTS.splitlines() if not line.startswith("#")]
        names = ",".join(f"DNS:{name}" for line in lines for name in line.split()[1:])
        create = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        for options in [
            "-subj /CN=tests -keyout root.key -out root.pem -addext keyUsage=keyCertSign",
            "-subj /CN=hosts -keyout hosts.key -out hosts.pem -CA root.pem -CAkey root.key "
            f"-addext basicConstraints=CA:FALSE -addext subjectAltName={names}",
        ]:
            subprocess.run(f"{create} {options}".split(), cwd=folder, check=True, capture_output=True)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(folder / "hosts.pem", folder / "hosts.key")
        # As an operator tells a runner of a private authority.
        names_of_roots = ["SSL_CERT_FILE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"]
        self.variables = dict.fromkeys(names_of_roots, str(folder / "root.pem"))


class WebServer(ThreadingHTTPServer):
    """With `tls`, it speaks HTTPS."""

    request_queue_size = 128

    def __init__(self, host: str, port: int, handler: Any, tls: ssl.SSLContext | None = None) -> None:
        address = address_of(host)
        self.address_family = family_of(address)
        super().__init__((address, port), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        """Keeps requests out of the tests' output."""

    def read_body(self) -> str:
        return self.rfile.read(int(self.headers.get("content-length", 0))).decode()

    def send_text(self, text: str, status: int = 200, kind: str = "application/json") -> None:
        data = text.encode()
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


@contextmanager
def serving(server: AnyServer) -> Iterator[AnyServer]:
    with server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()
