"""What five real agents sent for a command, a failure and an edit. `agents/record_output.py` records it."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from agents.settings import AGENTS

RECORDED = Path(__file__).with_name("recorded")


@pytest.mark.parametrize("agent", AGENTS)
def test_a_real_agents_tool_calls_read_as_commands_output_and_diffs(console, agent):
    updates = (RECORDED / f"{agent}.jsonl").read_text().splitlines()
    assert all(json.loads(line)["sessionUpdate"] for line in updates)
    console.start(*[f"update {line}" for line in updates]).reply(0)
    calls = console.transcript.locator("details:has(> summary .icon-terminal)")
    expect(calls).to_have_count(2)
    for call in calls.all():
        call.locator("summary").click()

    expect(calls.first.locator(".command")).to_contain_text("touch made_a.txt && echo tool-ran-a")
    expect(calls.first.locator(".output").last).to_have_text("tool-ran-a")
    expect(calls.last.locator("summary .fault")).to_have_text("failed" if agent == "claude" else "exit 3")
    for printed in ["out-b", "err-b"]:
        expect(calls.last.locator(".output").last).to_contain_text(printed)
    expect(console.transcript.locator(".file .path")).to_contain_text("edited_c.txt")
    expect(console.transcript.locator(".added")).to_have_text("+edited-c")
    for noise in ["```", '{"', '": ', "Index:", "Process Group"]:
        expect(console.transcript.locator(".tool-detail", has_text=noise)).to_have_count(0)
