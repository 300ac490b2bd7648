"""Approvals and questions."""

import json

from playwright.sync_api import expect

from .console import Console, elicit, update


def test_an_approval_shows_the_command_and_the_agents_own_options(console):
    console.start("ask execute")
    expect(console.approval.locator(".command")).to_have_text("make it")
    options = ["allow once", "reject once", "allow always", "reject always"]
    expect(console.approval.get_by_role("button")).to_have_text(options)
    expect(console.page).to_have_title("(1) A test · Daybook")

    console.press("allow always")
    expect(console.messages).to_have_text("[allow-always]")
    expect(console.approval).to_have_count(0)
    expect(console.transcript.get_by_text("Approved by test")).to_be_visible()
    expect(console.page).to_have_title("A test · Daybook")


def test_an_edit_is_approved_from_the_list_on_a_phone(console):
    console.page.set_viewport_size({"width": 360, "height": 700})
    console.visit()
    edit = {"type": "diff", "path": "deep/" * 30 + "a.txt", "oldText": "old\n", "newText": "new\n"}
    described = update("tool_call", toolCallId="call-edit", content=[edit])
    session = console.api.create_session(title="Mend it", prompt=f"{described}\nask edit")

    expect(console.approval.get_by_role("link")).to_have_text("Mend it")
    expect(console.approval.locator(".removed, .added")).to_have_text(["-old", "+new"])
    assert console.page.get_by_role("main").evaluate("main => main.scrollWidth === main.clientWidth")
    console.press("allow once")
    assert session.reply(0) == "[allow-once]"
    expect(console.approval).to_have_count(0)


def test_a_question_is_a_form(console):
    session = console.start("question")
    console.question.get_by_role("radio", name="blue").check()
    console.press("Answer")
    assert json.loads(session.reply(0)) == {"action": "accept", "content": {"colour": "blue"}}
    expect(console.transcript.get_by_text("Which colour? (colour: blue)")).to_be_visible()


def test_an_answer_has_the_types_of_its_schema(console):
    properties = {
        "name": {"type": "string"},
        "count": {"type": "integer"},
        "sure": {"type": "boolean"},
        "parts": {"type": "array", "items": {"anyOf": [{"const": "a", "title": "Left"}, {"const": "b"}]}},
        "skipped": {"type": "string"},
    }
    session = console.start(elicit("Details?", {"type": "object", "properties": properties}), "hang")
    console.question.get_by_label("name").fill("Ada")
    console.question.get_by_label("count").fill("3")
    console.question.get_by_label("sure").check()
    console.question.get_by_label("Left").check()
    console.press("Answer")

    expect(console.question).to_have_count(0)
    [resolved] = session.data_of("interaction.resolved")
    assert resolved["answer"] == {"name": "Ada", "count": 3, "sure": True, "parts": ["a"]}


def test_a_token_that_only_reads_is_offered_nothing_to_press(page, tenant_api):
    console = Console(page, tenant_api.with_token("read"))
    console.open(tenant_api.create_session(prompt="ask execute"))
    expect(console.approval).to_contain_text("has the scope approve")
    expect(page.get_by_text("Your token can only watch")).to_be_visible()
    expect(page.get_by_role("main").get_by_role("button")).to_have_text(["Agent's log"])
