"""`daybook acp`, with the official ACP SDK in the place of an editor."""

import asyncio
import json
from contextlib import asynccontextmanager

import acp
import pytest
from acp import schema

from harness import DAYBOOK, TIMEOUT, Session

pytestmark = pytest.mark.anyio


NOT_IN_TRANSCRIPT = ("session_info_update", "config_option_update")


class Editor:
    """Keeps what it is shown, and hands each request to the test with a future for the answer."""

    def __init__(self):
        self.agent = None
        self.updates = []
        self.changed = asyncio.Event()
        self.requests = asyncio.Queue()

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)
        self.changed.set()

    async def request_permission(self, session_id, tool_call, options, **_):
        outcome = schema.AllowedOutcome(
            outcome="selected", option_id=await self._ask(tool_call.title, options)
        )
        return schema.RequestPermissionResponse(outcome=outcome)

    async def create_elicitation(self, message, mode, **_):
        content = await self._ask(message, mode.requested_schema)
        return schema.AcceptElicitationResponse(action="accept", content=content)

    async def _ask(self, title, details):
        answer = asyncio.get_running_loop().create_future()
        self.requests.put_nowait((title, details, answer))
        return await answer

    async def next_request(self):
        return await asyncio.wait_for(self.requests.get(), TIMEOUT)

    def prompt(self, session_id, text):
        blocks = [schema.TextContentBlock(type="text", text=text)]
        return asyncio.create_task(self.agent.prompt(session_id=session_id, prompt=blocks))

    def said(self):
        return "".join(
            each.content.text for each in self.updates if each.session_update == "agent_message_chunk"
        )

    async def until_said(self, text):
        while text not in self.said():
            self.changed.clear()
            await asyncio.wait_for(self.changed.wait(), TIMEOUT)

    def transcript(self):
        shown = [each for each in self.updates if each.session_update not in NOT_IN_TRANSCRIPT]
        return [(each.session_update, gist(each)) for each in shown]


def gist(update):
    match update.session_update:
        case "tool_call":
            return update.title
        case "tool_call_update":
            return update.status
        case _:
            return update.content.text


@pytest.fixture
def open_editor(stack):
    @asynccontextmanager
    async def opened(*options):
        editor = Editor()
        forms = schema.ElicitationCapabilities(form=schema.ElicitationFormCapabilities())
        process = acp.spawn_agent_process(
            editor, str(DAYBOOK), "acp", *options, env=stack.env, use_unstable_protocol=True
        )
        async with process as (editor.agent, _):
            hello = await editor.agent.initialize(
                acp.PROTOCOL_VERSION, schema.ClientCapabilities(elicitation=forms)
            )
            assert hello.agent_capabilities.load_session
            yield editor

    return opened


@pytest.fixture
async def editor(open_editor):
    async with open_editor() as editor:
        yield editor


@pytest.fixture
async def session(stack, editor, tmp_path):
    return Session(stack.api, (await editor.agent.new_session(cwd=str(tmp_path))).session_id)


async def test_a_new_session_works_in_the_editors_folder_and_streams(editor, session, gate, tmp_path):
    turn = editor.prompt(session.id, f"think hmm\ntool grep\nsay early\nwait {gate.name}\nsh touch made")
    await editor.until_said("early")
    assert not turn.done()
    gate.touch()

    assert (await turn).stop_reason == "end_turn"
    assert editor.transcript() == [
        ("agent_thought_chunk", "hmm"),
        ("tool_call", "grep"),
        ("agent_message_chunk", "early"),
        # The agent never finished the call, so the turn's end closes it.
        ("tool_call_update", "failed"),
    ]
    assert (tmp_path / "made").exists()
    assert session.reply(0) == editor.said()


async def test_it_names_a_file_that_was_not_saved(editor, session):
    await editor.prompt(session.id, "sh mkdir -p ~/.scripted; mkfifo ~/.scripted/pipe")

    await editor.until_said("Daybook: not saved: ~/.scripted/pipe: ")


async def test_it_lists_and_loads_a_bots_session_with_its_history(stack, editor, tmp_path):
    here, elsewhere = tmp_path / "here", tmp_path / "elsewhere"
    here.mkdir()
    elsewhere.mkdir()
    other = stack.api.create_session(metadata={"cwd": str(elsewhere)})
    session = stack.api.create_session(title="By a bot", metadata={"cwd": str(here)})
    session.ask("remember plums\nsay noted")

    listed = {
        each.session_id: each.title for each in (await editor.agent.list_sessions(cwd=str(here))).sessions
    }
    assert listed[session.id] == "By a bot"
    assert other.id not in listed

    await editor.agent.load_session(cwd=str(here), session_id=session.id)
    assert editor.transcript() == [
        ("user_message_chunk", "remember plums\nsay noted"),
        ("agent_message_chunk", "noted"),
    ]
    await editor.prompt(session.id, "recall")
    assert editor.transcript()[2:] == [("agent_message_chunk", "plums")]


async def test_a_fork_loads_with_what_it_inherited_and_without_what_was_rewound(stack, editor, tmp_path):
    parent = stack.api.create_session()
    parent.ask("say inherited")
    fork = Session(stack.api, parent.call("session:fork")["id"])
    fork.ask("say mistaken")
    fork.call("session:rewind", {"turn_id": 0})

    await editor.agent.load_session(cwd=str(tmp_path), session_id=fork.id)

    assert editor.said() == "inherited\n\nThe session was rewound to the end of turn 0.\n\n"


async def test_it_shows_a_turn_that_someone_else_starts(editor, session):
    session.submit("say from a bot")
    await editor.until_said("from a bot")

    assert editor.transcript()[0] == ("user_message_chunk", "say from a bot")


@pytest.mark.parametrize(("option", "decision"), [("allow-once", "approved"), ("reject-once", "rejected")])
async def test_an_approval_goes_to_the_editor(editor, session, option, decision):
    turn = editor.prompt(session.id, "ask execute")
    title, options, answer = await editor.next_request()
    assert title == "execute something"
    assert option in [each.option_id for each in options]
    answer.set_result(option)
    await turn

    assert editor.said() == f"[{option}]"
    assert [resolved["decision"] for resolved in session.data_of("interaction.resolved")] == [decision]


async def test_a_question_goes_to_the_editor_as_a_form(editor, session):
    turn = editor.prompt(session.id, "question")
    message, form, answer = await editor.next_request()
    assert (message, list(form.properties)) == ("Which colour?", ["colour"])
    answer.set_result({"colour": "blue"})
    await turn

    assert json.loads(editor.said()) == {"action": "accept", "content": {"colour": "blue"}}


async def test_an_approval_that_is_answered_elsewhere_does_not_hold_the_turn(editor, session):
    turn = editor.prompt(session.id, "ask execute")
    await editor.next_request()
    session.decide(session.pending(), "approved")

    assert (await turn).stop_reason == "end_turn"
    assert editor.said() == "[allow-once]"


async def test_a_turn_outlives_its_editor_and_the_next_is_asked(stack, open_editor, tmp_path):
    async with open_editor() as first:
        session = Session(stack.api, (await first.agent.new_session(cwd=str(tmp_path))).session_id)
        turn = first.prompt(session.id, "ask execute")
        await first.next_request()
    await asyncio.gather(turn, return_exceptions=True)

    async with open_editor() as second:
        await second.agent.load_session(cwd=str(tmp_path), session_id=session.id)
        _, _, answer = await second.next_request()
        answer.set_result("allow-once")
        await second.until_said("[allow-once]")
    assert session.reply(0) == "[allow-once]"


async def test_cancel_ends_the_turn(editor, session):
    turn = editor.prompt(session.id, "say begun\nhang")
    await editor.until_said("begun")
    await editor.agent.cancel(session_id=session.id)

    assert (await turn).stop_reason == "cancelled"
    assert session.ended(0)["outcome"] == "cancelled"


async def test_failures_are_errors_that_say_why(editor, session, tmp_path):
    with pytest.raises(acp.RequestError, match="the model is down"):
        await editor.prompt(session.id, "fail")
    with pytest.raises(acp.RequestError, match="no such session"):
        await editor.agent.load_session(cwd=str(tmp_path), session_id="missing")


async def test_it_rides_out_a_gateway_restart_in_mid_turn(stack, editor, session, gate):
    turn = editor.prompt(session.id, f"count 200 200\nwait {gate.name}\nask execute")
    await editor.until_said("10 ")
    await asyncio.to_thread(stack.kill, "gateway")
    gate.touch()
    _, _, answer = await editor.next_request()
    answer.set_result("allow-once")

    assert (await turn).stop_reason == "end_turn"
    assert editor.said() == "".join(f"{n} " for n in range(200)) + "[allow-once]"


async def test_models_modes_commands_steers_and_a_large_image_pass_through(stack, open_editor, tmp_path):
    async with open_editor("--adapter", "capable") as editor:
        opened = await editor.agent.new_session(cwd=str(tmp_path))
        session = Session(stack.api, opened.session_id)
        offered = {option.id: option.current_value for option in opened.config_options}
        assert offered == {"model": "small", "mode": "work", "permissions": "ask"}

        changed = await editor.agent.set_config_option(
            session_id=session.id, config_id="model", value="large"
        )
        await editor.agent.set_session_mode(session_id=session.id, mode_id="plan")
        with pytest.raises(acp.RequestError, match="small, large"):
            await editor.agent.set_config_option(session_id=session.id, config_id="model", value="huge")
        assert changed.config_options[0].current_value == "large"
        assert session.call("session:read")["mode"] == "plan"

        image = schema.ImageContentBlock(type="image", mime_type="image/png", data="QUJD" * 2_000_000)
        script = schema.TextContentBlock(type="text", text="sh cat .daybook/attachments/*/* | wc -c\nsteered")
        turn = asyncio.create_task(editor.agent.prompt(session_id=session.id, prompt=[script, image]))
        await editor.until_said("6000000")
        steer = {"sessionId": session.id, "prompt": [{"type": "text", "text": "say steered"}]}
        assert await editor.agent.ext_method("session/steering", steer) == {"outcome": "injected"}

        assert (await turn).stop_reason == "end_turn"
        assert editor.said() == "6000000\nsteered"
        kinds = [update.session_update for update in editor.updates]
        assert "available_commands_update" in kinds
        assert "user_message_chunk" not in kinds
