"""How each real agent's tool calls end, and how the command line shows them."""

import subprocess

import pytest

from agents import settings
from harness import DAYBOOK

each_agent = pytest.mark.parametrize("adapter", settings.AGENTS)


def follow(stack, session, prompt):
    """Returns the lines of its tool calls, and the last status of the last."""
    command = [DAYBOOK, "send", session.id, prompt]
    ran = subprocess.run(command, env=stack.env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    lines = [line for line in ran.stderr.splitlines() if not line.startswith(("waiting: ", "turn "))]
    statuses = [update["status"] for update in session.data_of("tool.updated") if "status" in update]
    print(ran.stderr)
    return lines, statuses[-1]


@each_agent
def test_a_tool_call_is_shown_once_with_its_result_and_a_failure_is_failed(stack, adapter, tmp_path):
    (tmp_path / "there.txt").write_text("one\n")
    session = stack.api.create_session(
        adapter=adapter, permissions="allow-all", metadata={"cwd": str(tmp_path)}
    )

    shown = ["tool: touch made_a.txt && echo tool-ran-a", "  │ tool-ran-a"]
    assert follow(stack, session, "@@TOOL_a") == (shown, "completed")

    (heading, *output, end), status = follow(stack, session, "@@EXIT_b")
    assert "exit 3" in heading
    assert sorted(output[-2:]) == ["  │ err-b", "  │ out-b"]
    assert (end, status) == ("  failed" if adapter == "claude" else "  failed (exit 3)", "failed")

    (heading, *output), status = follow(stack, session, f"@@EDIT_c {tmp_path}")
    assert "edited_c.txt" in heading
    assert (output, status) == (["  │ + edited-c"], "completed")

    # Codex has no tools for these, and reports no call when the command or the patch fails at once.
    for name, verb in [] if adapter == "codex" else [("gone", "READ"), ("there", "REPLACE")]:
        lines, status = follow(stack, session, f"@@{verb}_{name} {tmp_path}")
        assert (lines[-1], status) == ("  failed", "failed")
        assert lines[1].startswith("  │ ")
