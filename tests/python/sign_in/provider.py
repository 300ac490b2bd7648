"""Runs servers.mjs: `oidc-provider` from npm, and a TLS proxy. Both have a private authority."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agents.install import Package, install
from client import Json
from client.transport import Http
from harness import REPOSITORY, TIMEOUT

# The last major version that runs on Debian's Node.
PACKAGE = Package("oidc-provider", "8.8.1", {})
PREFIX = REPOSITORY / "target/oidc-provider"
CLIENT_SECRET = "the client's secret"


class Provider:
    def __init__(self, ports: dict[str, int], authority: Path) -> None:
        # To a browser, `localhost` and 127.0.0.1 are two sites.
        self.issuer = f"https://localhost:{ports['provider']}"
        self.proxy_url = f"https://127.0.0.1:{ports['proxy']}"
        self.authority = authority
        self._control = Http(f"http://127.0.0.1:{ports['control']}", {})
        self._accounts: dict[str, Json] = {}

    def set(self, **settings: object) -> Json:
        """servers.mjs lists the settings. Returns what the provider has seen."""
        seen: Json = self._control.post("/", settings).json()
        return seen

    def put_account(self, subject: str, **claims: object) -> None:
        self._accounts[subject] = self._accounts.get(subject, {}) | claims
        self.set(accounts=self._accounts)

    def remove_account(self, subject: str) -> None:
        del self._accounts[subject]
        self.set(accounts=self._accounts)

    def reset(self) -> None:
        self._accounts = {}
        self.set(reset=True)


@contextmanager
def running_provider(folder: Path) -> Iterator[Provider]:
    install(PACKAGE, PREFIX)
    new = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    authority = ["-subj", "/CN=Authority", "-keyout", "ca.key", "-out", "ca.pem"]
    server = ["-subj", "/CN=Server", "-keyout", "server.key", "-out", "server.pem"]
    server += ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    server += ["-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
    for options in (authority, server):
        subprocess.run([*new, *options], cwd=folder, check=True, capture_output=True)

    command = ["node", str(Path(__file__).with_name("servers.mjs")), str(PREFIX), "server.pem", "server.key"]
    with (folder / "servers.log").open("w") as log:
        node = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
        )
    try:
        assert node.stdout
        ports = node.stdout.readline()
        assert ports, (folder / "servers.log").read_text()
        provider = Provider(json.loads(ports), folder / "ca.pem")
        provider.reset()
        yield provider
    finally:
        node.communicate(timeout=TIMEOUT)
