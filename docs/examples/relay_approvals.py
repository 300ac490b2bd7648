"""Relays every approval in a tenant to a person, and their decision back. It asks on the terminal; to ask in
a chat room, change `ask_person`. The token needs the scopes read, approve and delegate.

pip install nats-py ./clients/python
export DAYBOOK_URL=... DAYBOOK_TOKEN=...
DAYBOOK_NATS_URL=nats://user:password@host:4222 python relay_approvals.py [TENANT]
"""

import asyncio
import getpass
import json
import os
import sys

import nats

from daybook import ApiError, Client
from daybook.types import InteractionOpened

GONE_OR_ANSWERED = (40401, 40405, 40902)


def ask_person(session: str, title: str) -> tuple[str, bool]:
    """Returns who answered, and whether they approve."""
    # The agent wrote the title, so `!r` keeps its control characters off the terminal.
    print(f"{session} wants: {title!r}. Approve? [y/N]", flush=True)
    return getpass.getuser(), input().strip().lower() in ("y", "yes")


def relay(session_id: str, opened: InteractionOpened) -> None:
    # A policy or another person may have answered it, and an event may come twice.
    pending = Client().session(session_id).call("interactions:listPending")
    if opened["kind"] == "approval" and any(each["id"] == opened["id"] for each in pending):
        person, approves = ask_person(session_id, opened["title"])
        session = Client(on_behalf_of=person).session(session_id)
        session.call(
            "interactions:respond", {"id": opened["id"], "decision": "approved" if approves else "rejected"}
        )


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
        try:
            await asyncio.to_thread(relay, event["source"].rsplit("/", 1)[1], event["data"])
        except ApiError as error:
            if error.code not in GONE_OR_ANSWERED:
                raise
        await message.ack()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
