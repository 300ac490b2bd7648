"""Reviewing changes, commenting on them, pushing them, and browsing files."""

import subprocess

from playwright.sync_api import expect

from .console import Console


def test_comments_on_one_turns_highlighted_diff_go_to_the_agent_as_one_prompt(console):
    page = console.page
    session = console.start("sh echo one > notes.txt")
    session.ask("sh mkdir -p src/shop; printf 'import os\\nprice = 1\\n' > src/shop/cart.py")
    page.get_by_role("link", name="Changes").click()
    tree = page.get_by_role("navigation", name="Changed files")
    expect(tree.get_by_role("button")).to_have_text(["Acart.py", "Anotes.txt"])
    expect(tree.locator("summary")).to_have_text("src/shop")

    page.get_by_label("Changes of").select_option("Turn 1")
    expect(page.locator(".file .path")).to_have_text(["src/shop/cart.py"])
    expect(page.locator(".file .code-keyword")).to_have_text("import")
    for line, text in [(2, "In cents"), (1, "Unused")]:
        page.locator(".file .added").nth(line - 1).hover()
        console.press(f"Comment on line {line}")
        page.keyboard.insert_text(text)
    page.reload()
    console.press("Send 2 comments")
    console.press("Send to the agent")

    expect(console.transcript).to_be_visible()
    [block] = session.data_of("turn.queued")[-1]["input"]
    assert block["text"].split("\n\n")[1:] == [
        "src/shop/cart.py:1\n> import os\nUnused",
        "src/shop/cart.py:2\n> price = 1\nIn cents",
    ]


def test_push_makes_a_branch(page, stack, tmp_path):
    def git(*arguments):
        author = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
        return subprocess.check_output(["git", *author, *arguments], cwd=tmp_path, text=True)

    git("init", "-q")
    git("commit", "-qm", "First", "--allow-empty")
    workspace = stack.api.call("workspaces:createOrTouch", {"git": {"url": tmp_path.as_uri()}})
    console = Console(page, stack.api)
    console.start("sh echo mended > a.txt", workspaceId=workspace["id"]).reply(0)
    page.get_by_role("link", name="Changes").click()

    console.press("Push")
    console.dialog.get_by_label("Branch").fill("mend")
    console.press("Push", console.dialog)

    expect(page.get_by_text("to mend.").last).to_be_visible()
    assert git("show", "mend:a.txt") == "mended\n"


def test_files_are_browsed_and_downloaded(console):
    page = console.page
    console.start("sh mkdir out; echo made > 'out/a #1.txt'").reply(0)

    page.get_by_role("link", name="Files").click()
    page.get_by_role("link", name="out", exact=True).click()

    link = page.get_by_role("link", name="a #1.txt")
    expect(link).to_have_attribute("download", "a #1.txt")
    assert link.evaluate("link => fetch(link.href).then(response => response.text())") == "made\n"
