"""The same rules with each real agent, which all describe their calls differently."""

import pytest

from agents import settings
from agents.test_plugins import SERVER
from client.api import Refused
from harness import until

each_agent = pytest.mark.parametrize("adapter", settings.AGENTS)
SKIPPING_MODES = {"claude": "acceptEdits", "codex": "agent-full-access", "gemini": "yolo", "qwen": "yolo"}


def marker(verb, text):
    return f"@@{verb}_{text.encode().hex()}"


def decided(session, prompt):
    """Returns each decision of the turn with its rule, and fails if one waits for a person."""
    earlier = len(session.data_of("interaction.resolved"))
    turn = session.submit(prompt)

    def has_ended():
        assert session.call("interactions:listPending") == []
        return session.call("turns:get", {"turn_id": turn})["state"] == "ended"

    until("the turn to end", has_ended)
    return [
        (each["decision"], each.get("rule")) for each in session.data_of("interaction.resolved")[earlier:]
    ]


@each_agent
def test_commands_and_edits_are_allowed_denied_and_remembered(stack, model, adapter, tmp_path):
    (tmp_path / "src").mkdir()
    rules = {"allow": ["Bash(touch ok*)", "Edit(src/**)"], "deny": ["Bash(touch no*)", "Edit(/edited_*)"]}
    session = stack.api.create_session(adapter=adapter, rules=rules, metadata={"cwd": str(tmp_path)})

    for prompt, decision, rule in [
        (marker("RUN", "touch ok1 'ok 2'"), "approved", "Bash(touch ok*)"),
        (marker("RUN", "touch ok3 && env X=1 sh -c 'touch no'"), "rejected", "Bash(touch no*)"),
        (f"@@EDIT_a {tmp_path}/src", "approved", "Edit(src/**)"),
        (f"@@EDIT_b {tmp_path}/src/..", "rejected", "Edit(/edited_*)"),
    ]:
        assert decided(session, prompt) == [(decision, rule)]

    turn = session.submit(marker("RUN", "touch ok4 && mkdir -p made"))
    approval = session.pending()
    assert approval["remember"] == ["Bash(mkdir -p made)"]
    assert "allow_always" not in [option["kind"] for option in approval["options"]]
    session.call("interactions:respond", {"id": approval["id"], "decision": "approved", "remember": True})
    session.ended(turn)
    assert decided(session, marker("RUN", "mkdir -p made")) == [("approved", "Bash(mkdir -p made)")]

    session.submit(marker("RUN", "touch ok5 > out"))
    reason = f"not-with-{adapter}"
    refusal = {"id": session.pending()["id"], "decision": "rejected", "reason": reason}
    session.call("interactions:respond", refusal)
    until("the reason to reach the model", lambda: model.requests_with(reason))

    made = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*"))
    assert made == ["made", "ok 2", "ok1", "ok4", "src", "src/edited_a.txt"]


@each_agent
def test_a_rule_sees_what_the_agent_would_do_unasked(stack, model, adapter, tmp_path):
    secret = f"secret-of-{adapter}"
    files = {"secret.txt": secret, "plain.txt": f"plain-of-{adapter}", "server.py": SERVER, "word": "pong"}
    settings.write_files(tmp_path, files)
    server = {
        "name": "my_own",
        "command": "/usr/bin/python3",
        "args": [str(tmp_path / "server.py")],
        "env": [{"name": "CLAUDE_PLUGIN_ROOT", "value": str(tmp_path)}],
    }
    session = stack.api.create_session(adapter=adapter, metadata={"cwd": str(tmp_path)}, mcpServers=[server])
    session.ask("@@SAY_before_the_rules")
    deny = ["Read(secret.txt)", "Bash(ls *)", "WebFetch(domain:127.0.0.1)", "mcp__*"]
    session.call("session:configure", {"rules": {"deny": deny}})

    assert decided(session, marker("RUN", "ls")) == [("rejected", "Bash(ls *)")]
    assert decided(session, marker("RUN", "cat secret.txt")) == [("rejected", "Read(secret.txt)")]
    if adapter != "codex":  # It reads with commands, in a sandbox of its own, and does not ask.
        assert decided(session, f"@@READ_secret {tmp_path}") == [("rejected", "Read(secret.txt)")]
        assert decided(session, f"@@READ_plain {tmp_path}") == [("approved", None)]
        assert model.requests_with(f"plain-of-{adapter}")
    assert not model.requests_with(secret)
    # The model of each other agent would first have to look the tool up, or has none.
    if adapter in ("gemini", "opencode"):
        fetch = marker("FETCH", f"{settings.MODEL_URL}/page")
        assert decided(session, fetch) == [("rejected", "WebFetch(domain:127.0.0.1)")]
    if adapter != "qwen":
        assert decided(session, "@@PING_a") == [("rejected", "mcp__*")]
        session.call("session:configure", {"rules": {"allow": ["mcp__my_own"], "deny": ["mcp__other"]}})
        assert decided(session, "@@PING_b") == [("approved", "mcp__my_own")]

    session.call_agent("goal:create", {"objective": "@@GOAL_a", "start": True})
    until("the goal to be complete", lambda: session.call_agent("goal:get")["goal"]["status"] == "complete")


def test_each_path_of_a_patch_counts_and_both_ends_of_a_move(stack, tmp_path):
    settings.write_files(tmp_path, {"src/a.txt": "old\n", "locked.txt": "old\n"})
    rules = {"allow": ["Edit(src/**)"], "deny": ["Edit(locked*)"]}
    session = stack.api.create_session(adapter="codex", rules=rules, metadata={"cwd": str(tmp_path)})

    for source, target, expected in [
        ("src/a.txt", "locked2.txt", ("rejected", "Edit(locked*)")),
        ("locked.txt", "src/b.txt", ("rejected", "Edit(locked*)")),
        ("src/a.txt", "src/b.txt", ("approved", "Edit(src/**)")),
    ]:
        move = f"*** Update File: {source}\n*** Move to: {target}\n@@\n-old\n+new\n"
        patch = f"*** Begin Patch\n*** Add File: src/new.txt\n+new\n{move}*** End Patch\n"
        assert decided(session, marker("PATCH", f"apply_patch <<'EOF'\n{patch}EOF\n")) == [expected]


@pytest.mark.parametrize("adapter", SKIPPING_MODES)
def test_an_agent_leaves_a_mode_that_skips_asking_before_a_rule_can_be_set(stack, adapter, tmp_path):
    session = stack.api.create_session(
        adapter=adapter,
        mode=SKIPPING_MODES[adapter],
        permissions="allow-all",
        metadata={"cwd": str(tmp_path)},
    )
    session.ask("@@SAY_a")
    rules = {"deny": ["Bash(touch *)"]}
    with pytest.raises(Refused, match="may skip asking"):
        session.call("session:configure", {"rules": rules})

    (offer,) = [each for each in stack.api.call("adapters:list") if each["adapter"] == adapter]
    assert set(offer["askingModes"]) <= {mode["id"] for mode in session.call("session:options")["modes"]}
    session.call("session:configure", {"rules": rules, "mode": offer["askingModes"][0]})

    assert decided(session, "@@TOOL_b") == [("rejected", "Bash(touch *)")]
    assert list(tmp_path.iterdir()) == []
