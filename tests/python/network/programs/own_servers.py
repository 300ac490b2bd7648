"""own_servers.py serve|visit: servers on every kind of local address, and a client that prints those that it
reaches. They meet through servers.json in the working directory."""

import contextlib
import json
import select
import socket
import sys
import tempfile
import uuid
from pathlib import Path

LIST = Path("servers.json")


def serve() -> None:
    addresses: dict[str, tuple[socket.AddressFamily, str | tuple[str, int]]] = {
        "v4": (socket.AF_INET, ("127.0.0.1", 0)),
        "v6": (socket.AF_INET6, ("::1", 0)),
        "any-v4": (socket.AF_INET, ("0.0.0.0", 0)),
        "any-v6": (socket.AF_INET6, ("::", 0)),
        "relative": (socket.AF_UNIX, f"{uuid.uuid4().hex}.sock"),
        "mkdtemp": (socket.AF_UNIX, f"{tempfile.mkdtemp(prefix='pymp-')}/listener-12345678"),
        "abstract": (socket.AF_UNIX, f"\0{uuid.uuid4().hex}"),
    }
    listeners, listed = [], {}
    for name, (family, address) in addresses.items():
        listener = socket.socket(family)
        listener.bind(address)
        listener.listen()
        listeners.append(listener)
        listed[name] = [family, listener.getsockname() if family != socket.AF_UNIX else address]
    draft = LIST.with_suffix(".new")
    draft.write_text(json.dumps(listed))
    draft.rename(LIST)
    while True:
        connection, _ = select.select(listeners, [], [])[0][0].accept()
        with connection:
            connection.send(b"HTTP/1.0 200 OK\r\n\r\nown")


def visit() -> None:
    for name, (family, address) in json.loads(LIST.read_text()).items():
        with contextlib.suppress(OSError), socket.socket(family) as connection:
            connection.connect(address if family == socket.AF_UNIX else tuple(address))
            if connection.recv(100).endswith(b"own"):
                print(name)


{"serve": serve, "visit": visit}[sys.argv[1]]()
