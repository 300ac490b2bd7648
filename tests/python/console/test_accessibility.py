"""axe-core finds nothing on any page, in either theme."""

import pytest
from playwright.sync_api import expect

from agents.install import Package, install
from harness import REPOSITORY

from .console import asks_to_run, say, update

AXE = Package("axe-core", "4.14.1", {})
PREFIX = REPOSITORY / "target/axe-core"


@pytest.fixture(scope="module")
def axe():
    install(AXE, PREFIX)
    return next(PREFIX.rglob("axe.min.js")).read_text()


def violations(console, axe):
    expect(console.page.locator(".loading")).to_have_count(0)
    console.page.evaluate(f"() => {{ {axe} }}")
    found = console.page.evaluate("axe.run({preload: false}).then(results => results.violations)")
    return [
        f"{each['id']}: {node['html'][:150]} {node['failureSummary']}"
        for each in found
        for node in each["nodes"]
    ]


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_no_page_or_dialog_has_a_violation(console, axe, theme):
    page = console.page
    page.emulate_media(color_scheme=theme)
    console.api.call("roles:put", {"name": "fixer", "rules": {"deny": ["Bash(rm *)"]}})
    console.api.call("tasks:submit", {"role": "fixer", "text": "say Mended"})
    edit = {"type": "diff", "path": "a.py", "oldText": "a = 'old'  # why\n", "newText": "import b\n"}
    session = console.api.create_session(title="A test", maxUsd=5)
    session.ask(
        "\n".join(
            [
                say("# Done\n\n- [x] one\n\n```python\nimport a  # why\n```"),
                update("plan", entries=[{"content": "Look", "status": "completed"}]),
                update(
                    "tool_call",
                    toolCallId="e",
                    title="Edit a.py",
                    kind="edit",
                    status="completed",
                    content=[edit],
                ),
                "sh mkdir src; echo 'import os' > src/a.py",
            ]
        )
    )
    session.submit(asks_to_run("npm test"))
    session.submit("say later")
    session.pending()

    own = f"sessions/{session.id}"
    found = {}
    for route, ready, buttons in [
        ("sessions", ".card button", ["New session"]),
        (own, ".card button", ["Settings", "Share"]),
        (f"{own}/changes", ".review .code-keyword", []),
        (f"{own}/events", ".events summary", []),
        (f"{own}/files", "table", []),
        ("tasks", "table", ["New task"]),
        ("runners", "table", []),
        ("usage", "figure", []),
        ("settings/rules", "table", ["Edit"]),
        ("settings/secrets", ".empty", ["New secret"]),
        ("settings/tokens", "table", ["New token"]),
        ("settings/audit", "table", []),
    ]:
        console.visit(route)
        expect(page.locator(ready).first).to_be_visible()
        found[route] = violations(console, axe)
        for name in buttons:
            console.press(name)
            expect(console.dialog).to_be_visible()
            found[name] = violations(console, axe)
            page.keyboard.press("Escape")

    assert {place: each for place, each in found.items() if each} == {}
