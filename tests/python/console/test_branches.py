"""Forking and rewinding at the end of a turn."""

from playwright.sync_api import expect


def test_a_fork_shows_what_it_inherited_and_where_it_came_from(console):
    page = console.page
    parent = console.start("sh touch red", "say first")
    parent.ask("sh touch green\nsay second")

    console.press("Fork at turn 0")
    console.dialog.get_by_label("Prompt").fill("sh echo *")
    console.press("Fork", console.dialog)

    expect(page.get_by_role("heading", name="A test (fork)")).to_be_visible()
    expect(console.messages).to_have_text(["first", "red"])
    expect(console.transcript.locator(".message.inherited")).to_have_text(["first"])
    expect(console.transcript).to_contain_text(f"Forked from {parent.id} at the end of turn 0.")
    page.get_by_role("region", name="Details").get_by_role("link", name=parent.id).click()
    expect(console.messages).to_have_text(["first", "second"])


def test_a_long_inheritance_is_loaded_on_demand(console):
    parent = console.api.create_session()
    parent.ask("say first")
    parent.ask("tool-stamps 1500 0 40\nsay last")

    console.visit(f"sessions/{parent.call('session:fork')['id']}")

    expect(console.messages).to_have_text(["last"])
    console.page.get_by_role("button", name="Load earlier").click()
    expect(console.messages).to_have_text(["first", "last"])
    expect(console.transcript.locator(".prompt.inherited")).to_have_count(2)


def test_rewound_turns_are_marked_until_the_rewind_is_undone(console):
    rewound = console.transcript.locator(".message.rewound")
    session = console.start("say first")
    session.ask("sh touch green\nsay second")

    console.press("Rewind to turn 0")
    console.press("Rewind", console.dialog)

    expect(rewound).to_have_text(["second"])
    expect(console.transcript).to_contain_text("Rewound to the end of turn 0.")
    assert session.ask("sh echo third *") == "third *\n"

    console.press("Rewind to turn 1")
    console.press("Rewind", console.dialog)

    expect(rewound).to_have_text(["third *"])
    console.page.reload()
    expect(rewound).to_have_text(["third *"])


def test_a_busy_or_archived_session_is_not_rewound(console):
    session = console.start("say first")
    session.submit("hang")

    console.press("Rewind to turn 0")
    console.press("Rewind", console.dialog)

    expect(console.dialog.get_by_role("alert")).to_contain_text("still busy")
    console.press("Cancel", console.dialog)
    session.call("session:archive")
    expect(console.page.get_by_role("button", name="Rewind to turn 0")).to_be_hidden()
    expect(console.page.get_by_role("button", name="Fork at turn 0")).to_be_visible()
