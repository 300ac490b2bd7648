"""A plain NATS subscriber, as a tenant's bot would be."""

import json
import socket
import threading

from client import Json


class Subscriber:
    def __init__(self, port: int, tenant: str, password: str) -> None:
        self.received: list[Json] = []
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=10)
        self.lines = self.socket.makefile("rb")
        self.lines.readline()
        login = json.dumps({"user": f"tenant-{tenant}", "pass": password, "verbose": False})
        self.socket.sendall(f"CONNECT {login}\r\nSUB daybook.events.{tenant}.> 1\r\nPING\r\n".encode())
        if (answer := self.lines.readline()) != b"PONG\r\n":
            raise PermissionError(answer.decode())
        self.socket.settimeout(None)
        threading.Thread(target=self.listen, daemon=True).start()

    def listen(self) -> None:
        for line in self.lines:
            if line.startswith(b"PING"):
                self.socket.sendall(b"PONG\r\n")
            elif line.startswith(b"MSG"):
                self.received.append(json.loads(self.lines.read(int(line.split()[-1]))))

    def events(self, session: str) -> list[Json]:
        """In the order of their first appearance: an event may be repeated after a failover."""
        own = (event for event in self.received if event["source"].endswith(f"/sessions/{session}"))
        return list({event["id"]: event for event in own}.values())
