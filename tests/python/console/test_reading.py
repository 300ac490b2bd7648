"""Drafts, commands' output, links and the reader's place."""

from playwright.sync_api import expect

from .console import say, update


def prints(text):
    return update(
        "tool_call_update",
        toolCallId="t",
        content=[{"type": "content", "content": {"type": "text", "text": text}}],
    )


def test_a_draft_lasts_through_a_reload_back_and_escape(console):
    page = console.page
    console.visit()
    console.press("New session")
    console.dialog.get_by_label("Prompt").fill("for a new session")
    console.dialog.get_by_label("Others in the team").select_option("private")
    page.keyboard.press("Escape")
    console.open(console.api.create_session())
    console.prompt.fill("for this one")

    page.reload()
    expect(console.prompt).to_have_value("for this one")
    page.go_back()
    console.press("New session")
    expect(console.dialog.get_by_label("Prompt")).to_have_value("for a new session")
    expect(console.dialog.get_by_label("Others in the team")).to_have_value("private")


def test_live_output_reads_as_in_a_terminal_and_keeps_its_place(console, gate):
    lines = "".join(f"line {number}\n" for number in range(200))
    console.start(
        update("tool_call", toolCallId="t", title="build", kind="execute", rawInput={"command": "make"}),
        prints(f"```console\n{lines}```"),
        f"wait {gate.name}",
        prints(f"```console\n{lines}10%\r50%\r100%\n\x1b[31mfailed\x1b[0m\n```"),
    )
    console.transcript.locator("summary").click()
    output = console.transcript.locator(".output:not(.command)")
    expect(output).to_contain_text("line 199")
    output.evaluate("output => output.scrollTop = 500")

    gate.touch()

    expect(output.locator(".ansi-1")).to_have_text("failed")
    assert output.text_content() == f"{lines}100%\nfailed"
    assert output.evaluate("output => output.scrollTop") == 500


def test_a_bare_address_is_a_link_and_a_file_keeps_its_path(console):
    console.start(say("See https://example.com/a and [the test](tests/a.rs:12)."))

    expect(console.messages).to_have_text("See https://example.com/a and the test tests/a.rs:12.")
    expect(console.messages.get_by_role("link")).to_have_attribute("href", "https://example.com/a")


def test_loading_earlier_leaves_the_view_where_it_is(console):
    session = console.api.create_session()
    session.ask("say The start")
    session.ask("tool-stamps 1200 0 40")
    for number in range(20):
        session.ask(f"say Answer {number}")
    console.open(session)
    earlier = console.page.get_by_role("button", name="Load earlier")
    earlier.scroll_into_view_if_needed()
    read = console.messages.get_by_text("Answer 0", exact=True)
    before = read.bounding_box()["y"]

    earlier.click()

    expect(console.messages.first).to_have_text("The start")
    console.next_frames()
    assert abs(read.bounding_box()["y"] - before) < 2


def test_j_goes_past_a_task_that_has_no_session_yet(console):
    console.api.call("roles:put", {"name": "idle", "maxSessions": 1})
    for text in ["hang", "Older", "Newer"]:
        console.api.call("tasks:submit", {"role": "idle", "text": text})
    console.visit("tasks")
    links = console.rows("Tasks").locator(".row-link")
    expect(links).to_have_count(3)
    expect(console.rows("Tasks").filter(has_text="Running")).to_have_count(1)

    for link in links.all():
        console.page.keyboard.press("j")
        expect(link).to_be_focused()
