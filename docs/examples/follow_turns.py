"""Prints each turn as it ends. The consumer is durable, so a restart goes on where the last one stopped.

pip install nats-py ./clients/python
DAYBOOK_NATS_URL=nats://user:password@host:4222 python follow_turns.py [TENANT]
"""

import asyncio
import json
import os
import sys

import nats

from daybook.types import CloudEvent, TurnEnded


async def main(tenant: str = "default") -> None:
    # A tenant's NATS user may use only this inbox prefix, and only consumers named TENANT~NAME.
    client = await nats.connect(os.environ["DAYBOOK_NATS_URL"], inbox_prefix=f"_INBOX_{tenant}")
    turns = await client.jetstream().pull_subscribe(
        f"daybook.events.{tenant}.*.turn.ended", durable=f"{tenant}~follow-turns", stream="DAYBOOK_EVENTS"
    )
    while True:
        try:
            [message] = await turns.fetch()
        except TimeoutError:
            continue
        # After a crash an event may come twice, with the same `source` and `id`.
        event: CloudEvent[str, TurnEnded] = json.loads(message.data)
        session, turn = event["source"].rsplit("/", 1)[1], event["data"]
        print(f"{session} turn {turn['turn_id']} {turn['outcome']}: {turn['finalText']}", flush=True)
        await message.ack_sync()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
