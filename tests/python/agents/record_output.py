"""Records each agent's tool calls for the console's tests. It runs only when it is named:

tests/python/agents/run tests/python/agents/record_output.py
"""

import json
from pathlib import Path

import pytest

from agents import settings
from harness import REPOSITORY, Stack

UPDATES = {"daybook.tool.called": "tool_call", "daybook.tool.updated": "tool_call_update"}


@pytest.mark.parametrize("adapter", settings.AGENTS)
def test_record(stack: Stack, adapter: str, tmp_path: Path) -> None:
    session = stack.api.create_session(
        adapter=adapter, permissions="allow-all", metadata={"cwd": str(tmp_path)}
    )
    for prompt in ["@@TOOL_a", "@@EXIT_b", f"@@EDIT_c {tmp_path}"]:
        session.ask(prompt)

    lines = []
    for event in session.events():
        if event["type"] in UPDATES:
            fields = event["data"]
            # They are replayed in one turn, and some agents number their calls anew in each.
            fields["toolCallId"] += f"-{fields.pop('turn_id')}"
            line = json.dumps({"sessionUpdate": UPDATES[event["type"]], **fields})
            lines.append(line.replace(str(tmp_path).lstrip("/"), "project") + "\n")
    assert lines
    (REPOSITORY / f"tests/python/console/recorded/{adapter}.jsonl").write_text("".join(lines))
