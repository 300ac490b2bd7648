"""Steering, options, attachments, subagents and a failing model, with each real agent."""

import base64
import json

import pytest

from agents import settings
from harness import until

each_agent = pytest.mark.parametrize("adapter", settings.AGENTS)

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


def text(words):
    return {"type": "text", "text": words}


@each_agent
def test_a_steer_reaches_the_model_once(stack, model, adapter):
    session = stack.api.create_session(adapter=adapter, prompt="@@TOOL_a")
    approval = session.pending()

    answer = session.call_agent("prompts:submit", {"input": [text("@@RECALL_b")], "ifBusy": "steer"})
    session.decide(approval, "approved")

    assert answer["turn_id"] == (1 if adapter == "gemini" else 0)
    turn = session.ended(answer["turn_id"])
    assert (turn["outcome"], turn["finalText"]) == ("done", "seen: TOOL-a,RECALL-b")
    assert len(session.data_of("turn.queued")) == answer["turn_id"] + 1
    assert model.requests_with("@@RECALL_b")[-1].count("@@RECALL_b") == 1


@each_agent
def test_its_options_are_listed_and_a_wrong_mode_is_refused_at_once(stack, adapter):
    session = stack.api.create_session(adapter=adapter, mode="unheard-of")

    options = session.call("session:options")
    failed = session.ended(session.submit("@@SAY_a"))

    assert options["models"]
    assert options["commands"]
    modes = [mode["id"] for mode in options["modes"]]
    assert ", ".join(modes) in failed["error"]
    mode = "plan" if "plan" in modes else modes[0]
    session.call("session:configure", {"mode": mode, "model": options["models"][-1]["id"]})
    assert session.ended(session.submit("@@SAY_b"))["outcome"] == "done"
    assert session.call("session:options")["mode"] == mode
    assert len(session.data_of("run.claimed")) == 1


@each_agent
def test_an_image_and_a_file_reach_the_model_with_the_instructions(stack, model, adapter):
    session = stack.api.create_session(adapter=adapter, instructions=f"Sign as {adapter}-signature.")
    image = {"type": "image", "mimeType": "image/png", "data": PIXEL}
    notes = {"type": "resource", "resource": {"uri": "attachment:///notes.md", "text": "noted-words"}}
    blob = {"uri": "attachment:///dump.bin", "blob": base64.b64encode(b"\0\1").decode()}
    prompt = [text(f"@@SAY_{adapter}_shot"), image, notes, {"type": "resource", "resource": blob}]

    turn = session.call_agent("prompts:submit", {"input": prompt})["turn_id"]

    assert session.reply(turn).endswith("Hello from mock.")
    request = model.requests_with(f"@@SAY_{adapter}_shot", f"{adapter}-signature", "dump.bin")[-1]
    assert "noted-words" in request or "/notes.md" in request
    # These two send an image only to a model that they know to have vision.
    assert PIXEL[:20] in request or adapter in ("opencode", "qwen")


@pytest.mark.parametrize("adapter", ["claude", "codex"])
def test_compact_is_a_command_as_the_first_prompt_of_a_run(stack, model, adapter):
    session = stack.api.create_session(adapter=adapter, instructions="Be brief.")
    session.ask(f"@@SAY_{adapter}_before_compact")
    session.call("session:stop")

    assert session.ended(session.submit("/compact"))["outcome"] == "done"

    last = model.requests_with(f"@@SAY_{adapter}_before_compact")[-1]
    assert "summar" in last.lower()
    assert '"/compact' not in last


@each_agent
def test_an_overloaded_model_is_shown_as_retrying_and_is_never_done(stack, adapter):
    session = stack.api.create_session(adapter=adapter, prompt="@@OVERLOADED_a")

    def is_shown():
        return session.data_of("model.retrying") or session.data_of("turn.ended")

    until("a retry or the end", is_shown)
    if ended := session.data_of("turn.ended"):
        assert ended[0]["outcome"] == "failed"
    else:
        assert "503" in session.data_of("model.retrying")[0]["detail"]


@pytest.mark.parametrize("verb", ["LIMITED", "FULL"])
def test_a_turn_that_codex_gives_up_has_failed(stack, verb):
    turn = stack.api.create_session(adapter="codex", prompt=f"@@{verb}_a").ended(0)

    assert turn["outcome"] == "failed"
    assert ("429" if verb == "LIMITED" else "context") in turn["error"]


@each_agent
def test_a_refused_key_after_a_stop_fails_soon_and_costs_no_memory(stack, adapter):
    session = stack.api.create_session(adapter=adapter)
    session.ask("@@SAY_a")
    session.call("session:stop")

    assert session.ended(session.submit("@@FAIL_b"))["outcome"] == "failed"

    session.call("session:stop")
    assert "seen: SAY-a," in session.ask("@@RECALL_c")
    assert [ready["restored"] for ready in session.data_of("run.ready")] == ["none", "native", "native"]


def test_claudes_subagent_asks_and_is_shown_under_its_parent(stack):
    session = stack.api.create_session(adapter="claude", prompt="@@SUBAGENT_a")

    approval = session.pending()
    assert "made_sub.txt" in json.dumps(approval)
    session.decide(approval, "approved")

    assert session.ended(0)["outcome"] == "done"
    reply = session.call("messages:list")["items"][1]
    [parent] = [call for call in reply["toolCalls"] if call.get("isSubagent")]
    assert approval["toolCall"]["subagent"] == parent["toolCallId"]
    assert parent["status"] == "completed"
    assert "Tool finished." in json.dumps(parent["content"])
    assert reply["text"].count("Tool finished.") == 1
