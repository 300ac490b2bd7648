"""Relays every approval in a tenant to a person, and their decision back, over NATS alone. It asks on the
terminal; to ask in a chat room, change `ask_person`. The token needs the scopes read, approve and delegate.

pip install nats-py
DAYBOOK_NATS_URL=nats://user:password@host:4222 DAYBOOK_TOKEN=... python relay_approvals.py [TENANT]
"""

import asyncio
import getpass
import json
import os
import sys
from typing import Any

import nats
from nats.aio.client import Client

GONE_OR_ANSWERED = (40401, 40405, 40902)


def ask_person(session: str, title: str) -> tuple[str, bool]:
    """Returns who answered, and whether they approve."""
    # The agent wrote the title, so `!r` keeps its control characters off the terminal.
    print(f"{session} wants: {title!r}. Approve? [y/N]", flush=True)
    return getpass.getuser(), input().strip().lower() in ("y", "yes")


async def call(client: Client, path: str, argument: object, person: str | None = None) -> Any:
    headers = {"Authorization": f"Bearer {os.environ['DAYBOOK_TOKEN']}"}
    if person:
        headers["Daybook-On-Behalf-Of"] = person
    reply = await client.request(f"daybook.rpc.{path}", json.dumps(argument).encode(), 30, headers=headers)
    envelope = json.loads(reply.data)
    if envelope["code"] not in (0, *GONE_OR_ANSWERED):
        sys.exit(f"{path}: {envelope['msg']}")
    return envelope["data"]


async def relay(client: Client, session: str, opened: dict[str, Any]) -> None:
    # A policy or another person may have answered it, and an event may come twice.
    pending = await call(client, f"session.{session}.interactions:listPending", {}) or []
    if opened["kind"] == "approval" and any(each["id"] == opened["id"] for each in pending):
        person, approves = await asyncio.to_thread(ask_person, session, opened["title"])
        response = {"id": opened["id"], "decision": "approved" if approves else "rejected"}
        await call(client, f"session.{session}.interactions:respond", response, person)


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
        await relay(client, event["source"].rsplit("/", 1)[1], event["data"])
        await message.ack()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
