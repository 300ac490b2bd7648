"""Live readers of a session's events, which keep each event's bytes as they came."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2
import nats

from .api import Session
from .waiting import PATIENCE

Feed = AsyncIterator[bytes]


@asynccontextmanager
async def over_nats(url: str, session_id: str) -> AsyncIterator[Feed]:
    """A plain subscription, so open it before the session is created."""
    async with await nats.connect(url) as client:
        subscription = await client.subscribe(f"daybook.events.default.{session_id}.>")
        await client.flush()

        async def events() -> Feed:
            while True:
                yield (await subscription.next_msg(PATIENCE)).data

        yield events()


@asynccontextmanager
async def over_sse(session: Session) -> AsyncIterator[Feed]:
    async with (
        httpx2.AsyncClient(headers=session.api.headers, timeout=PATIENCE, trust_env=False) as http,
        http.sse(f"{session.api.url}/api/v2/session/{session.id}/events") as source,
    ):
        yield (event.data.encode() async for event in source if event.data)


async def take_through(feed: Feed, sequence: str) -> list[bytes]:
    events = []
    async for event in feed:
        events.append(event)
        if json.loads(event)["sequence"] >= sequence:
            break
    return events
