"""Each real agent's memory is in the checkpoint of the turn that it answered."""

import uuid

import pytest

from agents import settings
from client import Session

each_agent = pytest.mark.parametrize("adapter", settings.AGENTS)


def assert_has_the_first_turn_only(session, model, restored="native"):
    tag = uuid.uuid4().hex
    assert session.ask(f"@@RECALL_{tag}").endswith(f"seen: TOOL-a,RECALL-{tag}")
    answers = {request.count("Tool finished.") for request in model.requests_with("TOOL_a", tag)}
    assert answers == {1}
    assert session.data_of("run.ready")[-1]["restored"] == restored
    assert session.shell("ls")["stdout"].split() == ["made_a.txt"]


@each_agent
def test_a_turn_that_is_done_outlives_its_runner(stack, model, adapter):
    session = stack.api.create_session(adapter=adapter, permissions="allow-all")
    session.ask("@@TOOL_a")

    stack.replace_runner()

    assert_has_the_first_turn_only(session, model)


@each_agent
def test_a_fork_and_a_rewind_have_the_files_and_the_memory_of_their_turn(stack, model, adapter):
    session = stack.api.create_session(adapter=adapter, permissions="allow-all")
    session.ask("@@TOOL_a")
    session.ask("@@TOOL_b")
    assert session.shell("ls")["stdout"].split() == ["made_a.txt", "made_b.txt"]

    fork = Session(stack.api, session.call("session:fork", {"turn_id": 0})["id"])
    session.call("session:rewind", {"turn_id": 0})

    assert_has_the_first_turn_only(fork, model)
    assert_has_the_first_turn_only(session, model)
