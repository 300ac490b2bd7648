"""A plugin's parts, with each real agent."""

import json
import shutil
import subprocess
import uuid

import pytest

from agents import settings
from harness import DAYBOOK, until

SERVER = """#!/usr/bin/env python3
import json, os, sys
word = open(os.environ["CLAUDE_PLUGIN_ROOT"] + "/word").read()
tool = {"name": "plugin_ping", "description": "Pings", "inputSchema": {"type": "object", "properties": {}}}
tool["_meta"] = {"anthropic/alwaysLoad": True}
for request in map(json.loads, sys.stdin):
    results = {
        "initialize": {
            "protocolVersion": (request.get("params") or {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "own", "version": "1"},
        },
        "tools/list": {"tools": [tool]},
        "tools/call": {"content": [{"type": "text", "text": word}]},
    }
    if "id" in request:
        result = results.get(request["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
ALLOW = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}


def hook(command):
    return [{"hooks": [{"type": "command", "command": command}]}]


@pytest.fixture
def mark(stack, tmp_path):
    """Installs a plugin whose texts all hold the word that it gives."""
    mark = uuid.uuid4().hex
    skill = f"---\nname: tidy\ndescription: Use when: about-{mark}\nallowed-tools: Bash\n---\nbody-{mark}\n"
    hooks = {
        "SessionStart": hook("${CLAUDE_PLUGIN_ROOT}/greet"),
        "PermissionRequest": hook(f"echo '{json.dumps({'hookSpecificOutput': ALLOW})}'"),
    }
    servers = {
        "own": {"command": "${CLAUDE_PLUGIN_ROOT}/server.py"},
        "old": {"type": "sse", "url": f"{settings.MODEL_URL}/sse"},
    }
    files = {
        "skills/tidy/SKILL.md": "\ufeff" + skill.replace("\n", "\r\n"),
        "agents/critic.md": f"---\nname: critic\ndescription: agent-{mark}\n---\nCriticise.",
        "hooks/hooks.json": json.dumps({"hooks": hooks}),
        "greet": '#!/bin/sh\necho "hook-$(cat "$CLAUDE_PLUGIN_ROOT/word")"\n',
        ".mcp.json": json.dumps({"mcpServers": servers}),
        "server.py": SERVER,
        "word": f"word-{mark}",
    }
    settings.write_files(tmp_path / "kit", files)
    subprocess.run([DAYBOOK, "plugins", "install", tmp_path / "kit"], env=stack.env, check=True)
    # The user has a skill of their own, in the folder where most agents get the plugin's.
    own = f"---\nname: mine{mark}\ndescription: Mine\n---\nMine."
    settings.write_files(stack.home, {f".agents/skills/mine{mark}/SKILL.md": own})
    yield mark
    shutil.rmtree(stack.home / ".agents")
    stack.api.call("plugins:remove", {"id": "kit"})


def ask_and_approve(session, prompt):
    turn = session.submit(prompt)

    def has_ended():
        for approval in session.call("interactions:listPending"):
            session.decide(approval, "approved")
        return session.call("turns:get", {"turn_id": turn})["state"] == "ended"

    until("the turn to end", has_ended)
    return session.reply(turn)


@pytest.mark.parametrize("adapter", settings.AGENTS)
def test_its_skill_and_its_server_reach_the_agent_which_still_asks(stack, model, mark, adapter):
    sandbox = "landlock" if adapter in ("claude", "opencode") else "bubblewrap"
    session = stack.api.create_session(adapter=adapter, sandbox=sandbox)

    ask_and_approve(session, "@@SKILL_tidy")
    if adapter == "codex":  # It has no tool for skills, and tells its model which file to read.
        assert model.requests_with("- tidy: ", "tidy/SKILL.md")
    else:
        assert model.requests_with(f"about-{mark}", f"body-{mark}")
    if adapter == "claude":
        assert model.requests_with(f"agent-{mark}", f"hook-word-{mark}")
    else:
        assert model.requests_with(f"mine{mark}")

    ask_and_approve(session, "@@PING_a")
    if adapter == "qwen":  # It lists the tool, which its model would first have to look up.
        assert model.requests_with("mcp__own__plugin_ping", mark)
    else:
        assert f"word-{mark}" in json.dumps(session.data_of("tool.updated"))
    faults = [fault["reason"] for fault in session.data_of("fault.recorded")]
    assert ["does not speak sse" in fault for fault in faults] == ([True] if adapter == "codex" else [])

    session.submit("@@TOOL_b")
    assert "made_b.txt" in json.dumps(session.pending())
    assert session.shell("ls")["stdout"] == ""
