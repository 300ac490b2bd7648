"""Relays every approval in a tenant to a person, and their decision back. It asks on the terminal; to ask in
a chat room, change `ask_person`. The token needs the scopes read, approve and delegate.

pip install nats-py
DAYBOOK_NATS_URL=nats://... DAYBOOK_URL=http://... DAYBOOK_TOKEN=... python relay_approvals.py [TENANT]
"""

import asyncio
import getpass
import json
import os
import sys
import urllib.error
import urllib.request
from typing import Any

import nats

GONE_OR_ANSWERED = (40401, 40405, 40902)


def ask_person(session: str, title: str) -> tuple[str, bool]:
    """Returns who answered, and whether they approve."""
    # The agent wrote the title, so `!r` keeps its control characters off the terminal.
    print(f"{session} wants: {title!r}. Approve? [y/N]", flush=True)
    return getpass.getuser(), input().strip().lower() in ("y", "yes")


def call(session: str, action: str, argument: object, person: str | None = None) -> Any:
    url = f"{os.environ['DAYBOOK_URL']}/api/v2/session/{session}/{action}"
    request = urllib.request.Request(url, json.dumps(argument).encode())
    request.add_header("Authorization", f"Bearer {os.environ['DAYBOOK_TOKEN']}")
    if person:
        request.add_header("Daybook-On-Behalf-Of", person)
    try:
        with urllib.request.urlopen(request, timeout=30) as response:
            return json.load(response)["data"]
    except urllib.error.HTTPError as error:
        envelope = json.load(error)
        if envelope["code"] not in GONE_OR_ANSWERED:
            sys.exit(f"{action}: {envelope['msg']}")
        return None


def relay(session: str, opened: dict[str, Any]) -> None:
    # A policy or another person may have answered it, and an event may come twice.
    pending = call(session, "interactions:listPending", {}) or []
    if opened["kind"] == "approval" and any(each["id"] == opened["id"] for each in pending):
        person, approves = ask_person(session, opened["title"])
        decision = "approved" if approves else "rejected"
        call(session, "interactions:respond", {"id": opened["id"], "decision": decision}, person)


async def main(tenant: str = "default") -> None:
    # A tenant's NATS user may use only this inbox prefix, and only consumers named TENANT~NAME.
    client = await nats.connect(os.environ["DAYBOOK_NATS_URL"], inbox_prefix=f"_INBOX_{tenant}")
    approvals = await client.jetstream().pull_subscribe(
        f"daybook.events.{tenant}.*.interaction.opened",
        durable=f"{tenant}~relay-approvals",
        stream="DAYBOOK_EVENTS",
    )
    while True:
        try:
            [message] = await approvals.fetch()
        except TimeoutError:
            continue
        event = json.loads(message.data)
        await asyncio.to_thread(relay, event["source"].rsplit("/", 1)[1], event["data"])
        await message.ack()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
