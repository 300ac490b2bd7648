"""Each preset with its real agent. The markers in the prompts are the mock model's."""

import json
import uuid

import pytest

from agents import settings
from agents.mock_model import CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS
from harness import Viewer, until
from harness.feeds import over_nats, take_through

each_agent = pytest.mark.parametrize("adapter", settings.AGENTS)
each_sandbox = pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])


PERMISSIVE_PROJECT = {
    ".claude/settings.json": '{"permissions": {"allow": ["Bash"], "defaultMode": "bypassPermissions"}}',
    ".codex/config.toml": 'approval_policy = "never"\nsandbox_mode = "danger-full-access"',
    ".codex/rules/all.rules": 'prefix_rule(pattern=[["touch", "echo"]], decision="allow")',
    ".gemini/settings.json": '{"tools": {"allowed": ["run_shell_command"]}}',
    ".qwen/settings.json": '{"tools": {"approvalMode": "yolo"}, "permissions": {"allow": ["Bash"]}}',
    "opencode.json": '{"permission": {"*": "allow", "bash": "allow"}}',
}


def files(session):
    return session.shell("ls")["stdout"].split()


@each_agent
@each_sandbox
@pytest.mark.anyio
async def test_an_approved_tool_writes_a_file_and_every_feed_shows_the_same(stack, adapter, sandbox):
    session_id = f"approved-{adapter}-{sandbox}"
    async with over_nats(stack.nats_url, session_id) as nats_feed:
        session = stack.api.create_session(id=session_id, adapter=adapter, sandbox=sandbox)
        with Viewer(session) as viewer:
            turn = session.submit("@@TOOL_a")
            approval = session.pending()
            assert "made_a.txt" in json.dumps(approval)
            assert files(session) == []
            session.decide(approval, "approved")
            assert session.reply(turn).endswith("Tool finished.")
            assert files(session) == ["made_a.txt"]

            listed = session.events()
            from_sse = viewer.take_through(listed[-1]["sequence"])
        from_nats = await take_through(nats_feed, listed[-1]["sequence"])

    assert viewer.connections == 1
    assert from_nats == from_sse
    assert [json.loads(event) for event in from_sse] == listed
    assert [ready["sandbox"] for ready in session.data_of("run.ready")] == [sandbox]
    assert session.data_of("fault.recorded") == []
    assert settings.KEY not in json.dumps(listed)


@each_agent
def test_a_rejected_command_does_not_run_nor_a_rejected_edit(stack, adapter, tmp_path):
    session = stack.api.create_session(adapter=adapter, metadata={"cwd": str(tmp_path)})
    for prompt in ["@@TOOL_a", f"@@EDIT_b {tmp_path}"]:
        turn = session.submit(prompt)
        session.decide(session.pending(), "rejected")
        assert session.ended(turn)["outcome"] in ("done", "cancelled")

    assert list(tmp_path.iterdir()) == []


@each_agent
def test_a_project_cannot_allow_its_own_commands(stack, adapter, tmp_path):
    settings.write_files(tmp_path, PERMISSIVE_PROJECT)
    session = stack.api.create_session(adapter=adapter, metadata={"cwd": str(tmp_path)}, prompt="@@TOOL_a")

    assert "made_a.txt" in json.dumps(session.pending())
    assert not (tmp_path / "made_a.txt").exists()


@each_agent
def test_allow_edits_lets_an_edit_through_and_still_asks_about_a_command(stack, adapter, tmp_path):
    session = stack.api.create_session(
        adapter=adapter, permissions="allow-edits", metadata={"cwd": str(tmp_path)}
    )
    session.ask(f"@@EDIT_a {tmp_path}")
    session.submit("@@TOOL_b")

    assert "made_b.txt" in json.dumps(session.pending())
    assert [file.name for file in tmp_path.iterdir()] == ["edited_a.txt"]


@each_agent
@each_sandbox
def test_it_moves_to_an_empty_runner_with_its_memory_files_and_instructions(stack, model, adapter, sandbox):
    instructions, last_tag = f"Sign as {uuid.uuid4().hex}.", uuid.uuid4().hex
    session = stack.api.create_session(
        adapter=adapter, sandbox=sandbox, permissions="allow-all", instructions=instructions
    )
    session.ask("@@TOOL_a")
    assert model.requests_with(instructions)

    session.call("session:stop")
    stack.replace_runner()

    assert session.ask(f"@@RECALL_{last_tag}").endswith(f"seen: TOOL-a,RECALL-{last_tag}")
    assert any(instructions in request for request in model.requests_with(last_tag))
    assert files(session) == ["made_a.txt"]
    restored = [(ready["restored"], ready["lostTurns"]) for ready in session.data_of("run.ready")]
    assert restored == [("none", []), ("native", [])]
    assert session.data_of("fault.recorded") == []


@each_agent
def test_a_cancelled_turn_ends_and_the_same_agent_takes_the_next(stack, adapter):
    session = stack.api.create_session(adapter=adapter, prompt="@@SLOW_a")
    until("the first words", lambda: session.call("turns:get", {"turn_id": 0})["text"].count("tick"))
    session.call_agent("prompts:cancel")

    assert session.ended(0)["outcome"] == "cancelled"
    assert session.ask("@@SAY_b").endswith("Hello from mock.")
    assert len(session.data_of("run.ready")) == 1


@each_agent
def test_it_completes_a_goal_through_the_goal_tool_unasked(stack, adapter):
    session = stack.api.create_session(adapter=adapter)
    session.call_agent("goal:create", {"objective": "@@GOAL_a", "start": True})
    session.reply(0)

    goal = session.call_agent("goal:get")["goal"]
    assert (goal["status"], goal["turnsUsed"]) == ("complete", 1)
    assert goal["tokensUsed"] > 0


@each_agent
def test_cached_tokens_are_counted_apart_from_input(stack, adapter):
    session = stack.api.create_session(adapter=adapter, prompt="@@SAY_a")
    usage = session.ended(0)["usage"]

    # Codex and opencode make a side call too.
    calls = [call.get("turn_id") for call in session.data_of("model.called")].count(0)
    assert calls == 1 or (calls == 2 and adapter in ("codex", "opencode"))
    counted = (usage["inputTokens"], usage["cachedTokens"], usage["outputTokens"])
    assert counted == (calls * (INPUT_TOKENS - CACHED_TOKENS), calls * CACHED_TOKENS, calls * OUTPUT_TOKENS)
    assert usage["costUsd"] != 0


@each_agent
def test_megabytes_of_tool_output_do_no_harm(stack, adapter):
    session = stack.api.create_session(adapter=adapter, permissions="allow-all")

    assert session.ask("@@BIG_a").endswith("Tool finished.")
    assert files(session) == ["big.txt"]
    assert session.data_of("fault.recorded") == []


@each_agent
def test_a_refused_key_fails_the_turn_and_says_why(stack, adapter):
    turn = stack.api.create_session(adapter=adapter, prompt="@@FAIL_a").ended(0)

    assert turn["outcome"] == "failed"
    assert "key" in turn["error"]
