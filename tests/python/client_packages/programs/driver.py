"""Uses the installed Python client as its arguments say, and prints each result as a line of JSON.
driver.mts does the same in TypeScript."""

import json
import os
import sys
from pathlib import Path

from daybook import ApiError, Client, DaybookError


def show(value: object) -> None:
    print(json.dumps(value), flush=True)


def main(command: str, session_id: str, text: str = "") -> None:
    client = Client(
        timeout=float(os.environ.get("TIMEOUT", 120)),
        retry_timeout=float(os.environ.get("RETRY_TIMEOUT", 120)),
        silence_timeout=float(os.environ.get("SILENCE_TIMEOUT", 120)),
        probe_timeout=float(os.environ.get("PROBE_TIMEOUT", 120)),
        on_behalf_of=os.environ.get("PERSON"),
    )
    session = client.session(session_id)
    if command == "ask":
        show(session.ask(text, idempotency_key=os.environ.get("KEY"))["text"])
    elif command == "shell":
        show(session.call("shell:run", {"command": text})["stdout"])
    elif command == "list":
        for entry in session.items("files:list", {"path": text, "limit": 2}):
            show(entry["name"])
    elif command == "follow":
        for event in session.events(after=int(text)):
            show(event)
            if event["type"] == "daybook.turn.ended" and event["data"]["finalText"].endswith("last"):
                break
    elif command == "put":
        show(session.put_file(text, Path("upload").read_bytes())["size"])
    elif command == "get":
        Path("download").write_bytes(session.get_file(text))


try:
    main(*sys.argv[1:])
except ApiError as error:
    show({"error": "ApiError", "code": error.code, "message": error.message, "details": error.details})
except DaybookError as error:
    show({"error": type(error).__name__, "message": str(error)})
except ValueError as error:
    show({"error": "bad input", "message": str(error)})
