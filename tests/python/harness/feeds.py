"""A live reader of a session's events on NATS, which keeps each event's bytes as they came."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import nats

from client import TIMEOUT

Feed = AsyncIterator[bytes]


@asynccontextmanager
async def over_nats(url: str, session_id: str) -> AsyncIterator[Feed]:
    """A plain subscription, so open it before the session is created."""
    async with await nats.connect(url) as client:
        subscription = await client.subscribe(f"daybook.events.default.{session_id}.>")
        await client.flush()

        async def events() -> Feed:
            while True:
                yield (await subscription.next_msg(TIMEOUT)).data

        yield events()


async def take_through(feed: Feed, sequence: str) -> list[bytes]:
    events = []
    async for event in feed:
        events.append(event)
        if json.loads(event)["sequence"] >= sequence:
            break
    return events
