"""A click does what the person saw, or nothing."""

import pytest
from playwright.sync_api import expect

from harness import until

from .console import Console, asks_to_run


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def outcomes(session):
    return [turn.get("outcome", turn["state"]) for turn in session.call("turns:list")["items"]]


def test_an_approval_that_goes_leaves_no_other_under_the_pointer(console):
    first = console.api.create_session(title="First", prompt=asks_to_run("ls"))
    asked = first.pending()
    second = console.api.create_session(title="Second", prompt=asks_to_run("rm -r src"))
    second.pending()
    console.visit()
    expect(console.approval.locator(".command")).to_have_text(["ls", "rm -r src"])
    point = centre(console.approval.first.get_by_role("button", name="allow once"))
    console.page.mouse.move(*point)

    first.decide(asked, "rejected")
    expect(console.page.get_by_text("This no longer waits")).to_be_visible()
    console.page.mouse.click(*point)

    console.press("reject once")
    assert second.reply(0) == "[reject-once]"


def test_an_approval_that_has_just_moved_takes_no_click_from_afar(console):
    first = console.api.create_session(prompt=asks_to_run("ls"))
    asked = first.pending()
    second = console.api.create_session(prompt=asks_to_run("rm -r src"))
    second.pending()
    console.page.mouse.move(0, 0)
    console.visit()
    expect(console.approval.locator(".command")).to_have_text(["ls", "rm -r src"])
    console.page.locator(".cards").evaluate("""cards => new MutationObserver((_, observer) => {
        observer.disconnect();
        cards.querySelector("button").dispatchEvent(new MouseEvent("click", {bubbles: true, detail: 1}));
    }).observe(cards, {childList: true})""")

    first.decide(asked, "rejected")

    expect(console.approval).to_have_count(1)
    console.press("reject once")
    assert second.reply(0) == "[reject-once]"


def test_a_double_click_on_send_cancels_nothing(console, gate):
    session = console.api.create_session()
    console.open(session)
    for text, name in [(f"wait {gate.name}", "Send"), ("say second", "Queue")]:
        console.prompt.fill(text)
        console.double_click(console.page.get_by_role("button", name=name, exact=True))
        expect(console.status).to_have_text("Running")
        expect(console.prompt).to_have_value("")

    gate.touch()
    session.reply(1)
    assert outcomes(session) == ["done", "done"]


def test_a_double_click_cancels_removes_and_archives_once(console):
    session = console.start("say first", "hang")
    for text in ["say removed", "say next\nhang", "say last"]:
        session.submit(text)
    expect(console.queue).to_have_count(3)

    console.double_click(console.queue.first.get_by_role("button", name="Remove from the queue"))
    console.double_click(console.page.get_by_role("button", name="Cancel turn"))

    expect(console.messages).to_have_text(["first", "next"])
    assert outcomes(session) == ["cancelled", "cancelled", "running", "queued"]
    console.double_click(console.page.get_by_role("button", name="Archive"))
    expect(console.transcript.get_by_text("Dropped from the queue: say last")).to_be_visible()
    assert session.call("session:read")["archived"]


def test_tasks_keep_their_places_under_the_pointer(console):
    console.api.call("roles:put", {"name": "fixer"})
    console.api.call("tasks:submit", {"role": "fixer", "text": "Mine\nhang"})
    console.visit("tasks")
    rows = console.rows("Tasks")
    point = centre(rows.get_by_role("button", name="Cancel"))
    console.page.mouse.move(*point)

    console.api.call("tasks:submit", {"role": "fixer", "text": "Theirs\nhang"})
    expect(rows).to_contain_text(["Mine", "Theirs"])
    console.page.mouse.click(*point)

    expect(rows.filter(has_text="Cancelled")).to_contain_text("Mine")
    console.page.mouse.move(0, 0)
    console.press("Cancel", rows.filter(has_text="Theirs"))
    expect(rows.filter(has_text="Cancelled")).to_have_count(2)


def test_a_cancel_that_is_retried_is_still_for_its_own_turn(console, gate):
    session = console.start("say first", f"wait {gate.name}")
    session.submit("say second\nhang")
    expect(console.messages).to_have_text(["first"])
    with console.cut("prompts:cancel") as tries:
        console.press("Cancel turn")
        console.wait_until("a try", lambda: tries)
        gate.touch()
        expect(console.messages).to_have_text(["first", "second"])

    with console.page.expect_response("**/prompts:cancel"):
        pass
    assert outcomes(session) == ["done", "running"]
    session.call("session:stop")


def test_closing_a_dialog_stops_its_request_and_keeps_its_text(console):
    console.visit()
    console.press("New session")
    console.dialog.get_by_label("Prompt").fill("say hello")
    with console.cut("sessions:create") as tries:
        console.press("Start session")
        console.wait_until("a try", lambda: tries)
        console.press("Cancel", console.dialog)

    # The next try was due before the list is read twice more.
    for _ in range(2):
        with console.page.expect_response("**/sessions:list"):
            pass
    assert console.api.items("sessions:list") == []
    console.press("New session")
    expect(console.dialog.get_by_label("Prompt")).to_have_value("say hello")


def test_a_tab_writes_nothing_as_whoever_signed_in_in_another(console, stack):
    console.visit()
    console.press("New session")
    other = stack.api.with_token("read", "write", tenant="another-tab")

    with console.cut("sessions:list"), console.cut("interactions:listPending"):
        Console(console.page, other)
        console.press("Start session")
        expect(console.page.get_by_role("banner")).to_contain_text("another-tab")

    assert other.items("sessions:list") == []


@pytest.mark.parametrize(("width", "height"), [(375, 553), (844, 340), (320, 568)])
def test_on_a_small_screen_the_command_shows_whenever_an_answer_does(console, width, height):
    page = console.page
    page.set_viewport_size({"width": width, "height": height})
    session = console.start(asks_to_run("rm -r src"))
    for _ in range(3):
        session.submit("say later")
    expect(console.queue).to_have_count(3)
    command, allow = console.approval.locator(".command"), page.get_by_role("button", name="allow once")

    allow.scroll_into_view_if_needed()
    expect(command).to_be_in_viewport()
    expect(allow).to_be_in_viewport(ratio=0.9)

    assert page.evaluate("document.documentElement.scrollWidth") == width
    expect(page.get_by_role("banner").get_by_text("test ·")).to_be_in_viewport()
    allow.click()
    assert session.reply(0) == "[allow-once]"


def test_an_answer_is_not_offered_while_the_end_of_its_command_is_out_of_view(console):
    console.page.set_viewport_size({"width": 844, "height": 340})
    console.start(asks_to_run("ls"))
    answers = console.approval.locator(".answers .actions")
    expect(answers).to_have_css("opacity", "1")

    console.page.locator(".conversation").evaluate("""view => {
        view.style.paddingBottom = "300px";
        const edge = view.querySelector(".edge").getBoundingClientRect();
        view.scrollTop += edge.bottom - view.getBoundingClientRect().top;
    }""")

    expect(answers).to_be_in_viewport()
    expect(answers).to_have_css("opacity", "0")


def test_the_first_answer_that_the_keyboard_reaches_holds_only_once(console):
    session = console.start(asks_to_run("ls"))
    expect(console.approval.get_by_role("button").first).to_be_visible()

    console.page.keyboard.press("a")
    until(
        "a button", lambda: console.page.keyboard.press("Tab") or console.page.locator("button:focus").count()
    )
    console.page.keyboard.press("Enter")

    assert session.reply(0) == "[allow-once]"
