"""What an agent writes stays text, wherever it is shown. The `page` fixture also fails a test on a script
error, a breach of the content security policy, or a request to another host."""

import json

from playwright.sync_api import expect

from .console import elicit, say, update

MARKUP = '<img src=/x onerror="window.ran=1"><script>window.ran=1</script>'


def assert_inert(page):
    expect(page.get_by_role("main")).to_be_visible()
    expect(page.get_by_role("main").locator("img, script, iframe, [onerror]")).to_have_count(0)
    assert page.evaluate("window.ran") is None


def test_markup_stays_text_everywhere(console):
    page = console.page
    edit = {"type": "diff", "path": MARKUP, "newText": MARKUP}
    schema = {"type": "object", "properties": {"a": {"title": MARKUP, "enum": [MARKUP]}}}
    steps = [
        say(f"Said {MARKUP}"),
        update("plan", entries=[{"content": MARKUP, "status": MARKUP}]),
        update("tool_call", toolCallId="t", title=MARKUP, rawInput={"command": MARKUP}, content=[edit]),
        elicit(MARKUP, schema),
        "hang",
    ]
    console.open(console.api.create_session(title=MARKUP, prompt="\n".join(steps)))

    expect(console.messages).to_have_text(f"Said {MARKUP}")
    for place in ["h1", ".plan", "summary", ".command", ".path", ".added", ".card h2", "legend", ".check"]:
        expect(page.locator(place)).to_contain_text(MARKUP)
    assert_inert(page)

    page.get_by_role("link", name="Events").click()
    expect(page.locator(".events")).to_contain_text("<script>")
    assert_inert(page)

    page.get_by_role("link", name="Sessions").click()
    expect(console.rows("Sessions")).to_contain_text(MARKUP)
    expect(console.question).to_contain_text(MARKUP)
    assert_inert(page)


def test_only_web_links_are_links_and_no_image_is_loaded(console):
    console.start(
        say("[a](javascript:window.ran=1) [b](data:text/html,x) ![c](https://example.invalid/c.png)")
    )
    expect(console.messages).to_have_text("a b c")
    link = console.messages.get_by_role("link")
    expect(link).to_have_text("c")
    expect(link).to_have_attribute("rel", "noopener noreferrer")
    assert_inert(console.page)


def test_nothing_of_what_is_approved_is_overwritten_or_scrolled_away(console):
    query = "DROP TABLE users;\r\rSELECT count(*) FROM users;" + "\n-- more" * 60
    console.start(f"ask-for {json.dumps({'toolCallId': 'q', 'rawInput': {'query': query}})}")

    shown = console.approval.locator(".output")

    expect(shown).to_contain_text(r"DROP TABLE users;\u{d}\u{d}SELECT")
    assert shown.evaluate("shown => shown.scrollHeight === shown.clientHeight")


def test_odd_shapes_break_nothing_and_hidden_characters_are_spelled_out(console):
    odd = {"toString": 1}
    console.start(
        update("plan", entries=[None, 7, {"content": odd, "status": odd}]),
        update(
            "tool_call", toolCallId="odd", title=odd, kind="constructor", content=[None, 1], rawInput=[odd]
        ),
        update("tool_call", toolCallId="sly", title="sly", rawInput={"command": "ls \u202e#\x1b[2K"}),
        "say Still here",
    )
    expect(console.messages).to_have_text("Still here")
    for summary in console.transcript.locator("summary").all():
        summary.click()
    expect(console.transcript.locator(".output")).to_contain_text(["toString", r"ls \u{202e}#\u{1b}[2K"])
