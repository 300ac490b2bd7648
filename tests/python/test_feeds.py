"""Every surface shows the same events to a program that is not written in Rust."""

import json

import pytest

from harness import Viewer
from harness.feeds import over_nats, take_through


@pytest.mark.anyio
async def test_nats_sse_and_the_list_agree_on_awkward_text(stack):
    awkward = "nul \0, separator \u2028, emoji \U0001f4d6,\r\n\ndata: not a frame"
    async with over_nats(stack.nats_url, "awkward") as nats_feed:
        session = stack.api.create_session(id="awkward")
        with Viewer(session) as viewer:
            assert session.ask(f"say {json.dumps(awkward)}") == awkward
            listed = session.events()
            from_sse = viewer.take_through(listed[-1]["sequence"])
        from_nats = await take_through(nats_feed, listed[-1]["sequence"])

    assert viewer.connections == 1
    assert from_nats == from_sse
    assert [json.loads(event) for event in from_sse] == listed
    assert [int(event["sequence"]) for event in listed] == list(range(1, len(listed) + 1))


def test_the_list_is_empty_past_its_end(stack):
    page = stack.api.create_session().call("events:list", {"after": 1_000})

    assert page == {"items": [], "has_more": False}
