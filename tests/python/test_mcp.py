"""The MCP server, with the official client on the current protocol revision and the one before."""

import json

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from harness import TIMEOUT, Session, until

pytestmark = pytest.mark.anyio

# How the client opens a connection, and the revision that it must then be on.
REVISIONS = {"auto": "2026-07-28", "legacy": "2025-11-25"}


class Tools:
    """Connects for each call, as a server that keeps nothing between requests allows."""

    def __init__(self, api, mode):
        self.api, self.mode = api, mode

    async def use(self, act):
        async with (
            httpx2.AsyncClient(headers=self.api.headers, timeout=TIMEOUT, trust_env=False) as http,
            Client(streamable_http_client(f"{self.api.url}/mcp", http_client=http), mode=self.mode) as client,
        ):
            assert client.protocol_version == REVISIONS[self.mode]
            return await act(client)

    async def call(self, verb, *, fails=False, **arguments):
        result = await self.use(lambda client: client.call_tool(f"remote_session_{verb}", arguments))
        assert bool(result.is_error) == fails, result
        return json.loads(result.content[0].text)

    async def error(self, verb, **arguments):
        failure = await self.call(verb, fails=True, **arguments)
        assert set(failure) == {"error", "message", "retryable"}
        assert not failure["retryable"]
        return failure["error"]

    async def settled(self, session_id):
        return await self.call("read", sessionId=session_id, waitMs=TIMEOUT * 1000)


@pytest.fixture(params=REVISIONS, ids=REVISIONS.values())
def tools(request, tenant_api):
    return Tools(tenant_api, request.param)


def texts(read):
    return [(message["role"], message["text"]) for message in read["messages"]]


async def test_it_lists_its_tools_and_marks_those_that_only_read(tools):
    listed = (await tools.use(lambda client: client.list_tools())).tools

    only_reads = {
        tool.name.removeprefix("remote_session_"): tool.annotations.read_only_hint for tool in listed
    }
    assert only_reads == dict.fromkeys(
        ["read", "list", "search", "files_list", "file_read"], True
    ) | dict.fromkeys(["create", "fork", "send", "cancel", "answer", "options", "configure"], False)


async def test_a_session_made_here_is_an_ordinary_one(tools):
    session_id = (await tools.call("create", title="Delegated", prompt="say done"))["sessionId"]

    assert [(each["id"], each["title"]) for each in tools.api.items("sessions:list")] == [
        (session_id, "Delegated")
    ]
    assert [each["sessionId"] for each in (await tools.call("list"))["sessions"]] == [session_id]
    assert (await tools.settled(session_id))["finalAssistantText"] == "done"


async def test_the_default_workspace_is_the_one_last_used(stack, tools, tmp_path):
    workspace = stack.api.call("workspaces:createOrTouch", str(tmp_path))

    assert (await Tools(stack.api, tools.mode).call("create"))["workspaceId"] == workspace["id"]


async def test_send_does_not_wait_and_read_never_gives_the_previous_answer(tools, gate):
    session = tools.api.create_session()
    session.ask("say old")
    prompt = f"wait {gate.name}\nsay new"

    assert await tools.call("send", sessionId=session.id, prompt=prompt) == {
        "state": "accepted",
        "turn_id": 1,
    }
    during = await tools.call("read", sessionId=session.id)
    gate.touch()
    after = await tools.settled(session.id)

    assert (during["status"], during["finalAssistantText"]) == ("running", None)
    assert texts(during) == [("user", "say old"), ("assistant", "old"), ("user", prompt)]
    assert (after["status"], after["finalAssistantText"]) == ("idle", "new")
    assert texts(after) == [*texts(during), ("assistant", "new")]


async def test_a_failed_turn_has_no_answer_and_says_why(tools):
    session = tools.api.create_session()
    session.ask("say old")
    await tools.call("send", sessionId=session.id, prompt="fail")

    read = await tools.settled(session.id)

    assert (read["finalAssistantText"], read["outcome"]) == (None, "failed")
    assert "the model is down" in read["turnError"]


async def test_a_repeated_message_id_queues_one_prompt(tools):
    session = tools.api.create_session()
    for _ in range(2):
        await tools.call("send", sessionId=session.id, prompt="say once", messageId="m1")

    assert texts(await tools.settled(session.id)) == [("user", "say once"), ("assistant", "once")]


async def test_read_says_when_it_cut_a_text(tools):
    read = await tools.settled(tools.api.create_session(prompt="big-text 100000").id)

    assert [message["truncated"] for message in read["messages"]] == [False, True]
    assert read["finalAssistantTextTruncated"]


async def test_it_answers_an_approval_and_a_question(tools):
    session_id = tools.api.create_session(prompt="ask execute\nquestion").id
    for kind, response in [
        ("approval", {"decision": "approved"}),
        ("question", {"answer": {"colour": "red"}}),
    ]:
        [pending] = (await tools.settled(session_id))["pending"]
        assert pending["kind"] == kind
        await tools.call("answer", sessionId=session_id, id=pending["id"], **response)

    said = Session(tools.api, session_id).reply(0)
    assert json.loads(said.removeprefix("[allow-once]")) == {"action": "accept", "content": {"colour": "red"}}


async def test_it_cancels_a_turn(tools):
    session = tools.api.create_session(prompt="say begun\nhang")
    until("the turn to begin", lambda: session.data_of("text.delta"))

    await tools.call("cancel", sessionId=session.id)

    assert session.ended(0)["outcome"] == "cancelled"


async def test_a_foreign_session_is_as_unknown_as_a_missing_one(stack, tools):
    for session_id in [stack.api.create_session().id, "missing", "not an id"]:
        assert await tools.error("read", sessionId=session_id) == "unknown_session"
        assert await tools.error("send", sessionId=session_id, prompt="say hello") == "unknown_session"


async def test_a_read_only_token_can_only_read(tools):
    session, reader = tools.api.create_session(), Tools(tools.api.with_token("read"), tools.mode)

    assert await reader.error("create") == "insufficient_mcp_scope"
    assert await reader.error("send", sessionId=session.id, prompt="say hello") == "insufficient_mcp_scope"
    assert texts(await reader.call("read", sessionId=session.id)) == []


async def test_bad_arguments_are_a_tool_error_and_an_unknown_tool_a_protocol_error(tools):
    async def call_unknown(client):
        with pytest.raises(MCPError, match="no such tool"):
            await client.call_tool("remote_session_explode", {})

    assert await tools.error("send", sessionId="x") == "invalid_capability_arguments"
    assert await tools.error("create", title=7) == "invalid_capability_arguments"
    await tools.use(call_unknown)


@pytest.mark.parametrize(
    ("headers", "status"),
    [({}, 200), ({"Authorization": "Bearer wrong"}, 401), ({"Origin": "https://elsewhere.example"}, 403)],
)
def test_it_checks_the_token_and_the_origin(stack, headers, status):
    headers = {"Accept": "application/json, text/event-stream", **headers}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}

    assert stack.api.http.post("/mcp", json=request, headers=headers).status_code == status
