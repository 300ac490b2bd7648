"""What the console shows is so, whatever is loaded or cut."""

import subprocess

from playwright.sync_api import expect

from .console import Console, asks_to_run, say, update


def test_an_old_session_is_found_by_title_id_words_and_filters(console):
    page, rows = console.page, console.rows("Sessions")
    old = console.api.create_session(title="Mend the ledger", adapter="capable")
    old.ask("say The culprit was rounding")
    for number in range(120):
        console.api.create_session(title=f"Newer {number}")
    console.visit()
    expect(rows).to_have_count(100)

    for text in ["ledger", old.id, "culprit"]:
        page.get_by_role("searchbox").fill("nothing")
        expect(page.get_by_text("No sessions match")).to_be_visible()
        page.get_by_role("searchbox").fill(text)
        expect(rows.get_by_role("link")).to_have_text(["Mend the ledger"])
    expect(rows.locator(".snippet")).to_contain_text("The culprit was rounding")

    page.get_by_role("searchbox").fill("")
    page.reload()
    page.get_by_label("Filter by adapter").select_option("capable")
    expect(rows.get_by_role("link")).to_have_text(["Mend the ledger"])


def test_an_old_task_is_found(console):
    console.api.call("roles:put", {"name": "idle", "maxSessions": 1})
    console.api.call("tasks:submit", {"role": "idle", "text": "hang"})
    old = console.api.call("tasks:submit", {"role": "idle", "text": "Mend the ledger"})
    for number in range(105):
        console.api.call("tasks:submit", {"role": "idle", "text": f"Newer {number}"})

    for text in ["ledger", old["id"]]:
        console.visit(f"tasks?text={text}")
        expect(console.rows("Tasks").locator(".row-link")).to_have_text(["Mend the ledger"])


def test_a_page_that_begins_inside_a_code_block_shows_it_as_code(console):
    # An update between two chunks keeps them from being joined.
    line = [say("# comment\n"), update("usage_update", used=1, size=2)]
    session = console.api.create_session()
    session.ask("\n".join([say("```\n"), *line * 600, say("```\n\nAfter")]))
    assert session.call("session:read")["head"] > 1100

    console.open(session)

    expect(console.messages.locator("p")).to_have_text("After")
    expect(console.messages.get_by_role("heading")).to_have_count(0)
    expect(console.messages.locator("pre")).to_contain_text("# comment")


def test_updates_after_a_very_large_one_are_shown(console):
    error = [{"type": "content", "content": {"type": "text", "text": "the last error"}}]
    large = [{"type": "content", "content": {"type": "text", "text": "x" * 325_000}}]
    console.start(
        update("tool_call", toolCallId="t", title="build"),
        update("tool_call_update", toolCallId="t", content=large),
        update("tool_call_update", toolCallId="t", status="failed", content=error),
    )

    console.transcript.locator("summary", has_text="failed").click()

    expect(console.transcript.locator(".output")).to_have_text("the last error")


def test_a_change_of_line_endings_is_visible(page, stack, tmp_path):
    console = Console(page, stack.api)
    (tmp_path / "a.txt").write_bytes(b"same\r\n")
    console.start("sh echo same > a.txt", metadata={"cwd": str(tmp_path)}).reply(0)

    page.get_by_role("link", name="Changes").click()

    expect(page.locator(".file summary")).to_contain_text("line endings differ")
    expect(page.locator(".file").locator(".removed, .added")).to_have_text(["-same␍", "+same"])


def test_a_path_is_cloned_unless_asked_and_its_two_workspaces_are_told_apart(page, stack, tmp_path):
    console = Console(page, stack.api)
    repository = tmp_path / "twice"
    subprocess.run(["git", "init", "-q", repository], check=True)
    author = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    subprocess.run(["git", *author, "commit", "-qm", "First", "--allow-empty"], cwd=repository, check=True)
    details = page.get_by_role("region", name="Details")

    for is_in_place in [False, True]:
        console.visit()
        console.press("New session")
        console.dialog.get_by_label("Workspace").select_option("Another directory or repository…")
        console.dialog.get_by_label("Directory or git URL").fill(str(repository))
        console.dialog.get_by_label("Work in the directory itself").set_checked(is_in_place)
        console.press("Start session")
        expect(details).to_contain_text("twice")

    expect(details).to_contain_text(f"twice (in place: {repository})")
    console.visit()
    expect(console.rows("Sessions").nth(1)).to_contain_text(f"twice (clone: {repository})")


def test_the_form_offers_only_what_can_work_and_refuses_in_its_own_words(page, tenant_api):
    console = Console(page, tenant_api.with_token("read", "write"))
    console.visit()
    console.press("New session")
    permissions = console.dialog.get_by_label("Permissions").locator("option")
    expect(permissions).to_have_text(["Ask me", "Reject everything"])

    console.dialog.get_by_label("Workspace").select_option("Another repository…")
    console.dialog.get_by_label("Git URL").fill("example.com/shop")
    console.press("Start session")
    expect(console.dialog.get_by_role("alert")).to_contain_text("Git URL must begin with")

    console.dialog.get_by_label("Git URL").fill("  ")
    console.press("Start session")
    expect(console.dialog.get_by_role("alert")).to_have_text("Fill in “Git URL”.")


def test_a_task_shows_every_attempt_and_that_it_waits_for_approval(console):
    console.api.call("roles:put", {"name": "asker", "permissions": "ask"})
    task = console.api.call("tasks:submit", {"role": "asker", "text": asks_to_run("ls")})["id"]
    console.visit("tasks")
    row = console.rows("Tasks")

    expect(row).to_contain_text("Needs approval")

    for attempts in range(1, 12):
        console.wait_until(
            "its attempt", lambda n=attempts: len(console.api.call("tasks:get", task)["attempts"]) == n
        )
        console.api.call("tasks:cancel", task)
        console.wait_until("its end", lambda: console.api.call("tasks:get", task)["state"] == "cancelled")
        console.api.call("tasks:retry", task)
    expect(row.locator(".tags a")).to_have_count(12)
    for link in row.locator(".tags a").all():
        expect(link).to_be_in_viewport(ratio=1)
    console.api.call("tasks:cancel", task)


def test_a_budget_of_time_is_given_to_the_minute(console):
    session = console.api.create_session()
    goal = {"objective": "hang", "budget": {"wallClockMs": 150 * 60_000}}
    session.call_agent("goal:create", goal)

    console.open(session)

    expect(console.page.get_by_role("region", name="Goal")).to_contain_text("of 2 h 30 min")
    session.call("session:stop")
