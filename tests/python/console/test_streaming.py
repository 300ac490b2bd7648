"""The transcript across a restart, in a long session, and under a reader's hands."""

from playwright.sync_api import expect

from harness import until

from .console import counted, say, update

LINES = say("".join(f"Line {n}\n\n" for n in range(80)))


def test_the_page_goes_on_after_a_gateway_restart_with_no_gap_repeat_or_reload(console, stack, gate):
    console.open(console.api.create_session())
    console.send(f"count 50\nwait {gate.name}\ncount 400 200")
    expect(console.messages).to_have_text(counted(50))
    console.prompt.fill("say a draft")

    gate.touch()
    stack.kill("gateway")

    expect(console.status).to_have_text("Idle")
    expect(console.messages).to_have_text(f"{counted(50)} {counted(400)}")
    console.prompt.press("Enter")
    expect(console.messages.nth(1)).to_have_text("a draft")


def test_streaming_follows_the_end_until_the_reader_scrolls_away(console, gate):
    console.start(LINES, f"wait {gate.name}", LINES, "say The end")
    expect(console.messages.get_by_text("Line 79")).to_be_in_viewport()

    console.transcript.evaluate("viewport => viewport.scrollTop = 300")
    gate.touch()
    end = console.messages.get_by_text("The end")
    expect(end).to_be_attached()
    console.next_frames()
    assert console.transcript.evaluate("viewport => viewport.scrollTop") == 300

    console.press("Latest")
    expect(end).to_be_in_viewport()


def test_a_selection_lasts_while_its_paragraph_grows(console, gate):
    console.start("say Keep these words", f"wait {gate.name}", say(" and **more**\n\nbelow"))
    expect(console.messages).to_have_text("Keep these words")
    console.messages.locator("p").evaluate(
        "p => getSelection().setBaseAndExtent(p.firstChild, 5, p.firstChild, 16)"
    )
    gate.touch()
    expect(console.messages).to_contain_text("below")
    assert console.page.evaluate("getSelection().toString()") == "these words"


def test_a_long_session_opens_at_its_end_with_its_plan_and_queue(console, gate):
    plan = update("plan", entries=[{"content": "An early plan"}])
    steps = ["say The start", plan, f"wait {gate.name}", "tool-stamps 1500 0 40", "say The end", "hang"]
    session = console.api.create_session(prompt="\n".join(steps))
    session.submit("say waiting")
    gate.touch()
    until("the end", lambda: session.call("turns:get", {"turn_id": 0})["text"].endswith("The end"))

    console.open(session)
    expect(console.messages).to_have_text(["The end"])
    expect(console.queue).to_contain_text(["say waiting"])
    expect(console.page.get_by_role("region", name="Plan")).to_contain_text("An early plan")

    earlier = console.page.get_by_role("button", name="Load earlier")
    earlier.click()
    expect(console.messages).to_have_text(["The start", "The end"])
    expect(earlier).to_have_count(0)
    expect(console.queue).to_have_count(1)


def test_a_message_too_long_for_one_request_is_shown_whole(console):
    console.start("big-text 1200000")
    expect(console.status).to_have_text("Idle")
    until("all of it", lambda: "".join(console.messages.all_text_contents()).count("é") == 600_000)
