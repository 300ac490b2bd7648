"""Sessions, tasks, runners, panes and usage."""

import subprocess

from playwright.sync_api import expect


def test_the_list_is_live_puts_what_needs_a_person_first_and_filters(console):
    page, rows = console.page, console.rows("Sessions")
    console.api.create_session(title="Asks", prompt="ask execute").pending()
    console.visit()
    expect(rows).to_contain_text(["Asks"])

    console.api.create_session(title="Newer").ask("cost 1.25")
    expect(rows).to_contain_text(["Needs approval", "$1.25"])
    expect(page).to_have_title("(1) Sessions · Daybook")

    page.get_by_label("Status").select_option("Idle")
    expect(rows.get_by_role("link")).to_have_text(["Newer"])
    page.get_by_role("searchbox").fill("nothing")
    page.reload()
    page.get_by_role("link", name="Clear the filters").click()
    expect(rows).to_have_count(2)

    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Asks")


def test_a_task_is_submitted_cancelled_and_retried(console, gate):
    console.api.call("roles:put", {"name": "fixer"})
    console.visit("tasks")
    console.press("New task")
    console.dialog.get_by_label("What is to be done").fill(f"wait {gate.name}\nsay All mended")
    console.press("Submit task")

    row = console.rows("Tasks")
    console.press("Cancel", row)
    expect(row).to_contain_text("Cancelled")
    gate.touch()
    console.press("Retry", row)
    expect(row).to_contain_text("All mended")
    row.get_by_role("link").first.click()
    expect(console.messages).to_have_text("All mended")


def test_runners_and_panes_are_listed_and_a_panes_session_takes_no_prompts(console):
    workspace = console.api.call(
        "workspaces:createOrTouch", {"git": {"url": "https://example.invalid/a.git"}}
    )
    pane = console.api.call("panes:register", {"workspaceId": workspace["id"]})
    hook = {"hook_type": "UserPromptSubmit", "data": {"session_id": "typed", "prompt": "From a terminal"}}
    hooks = {"Authorization": f"Bearer {pane['hookToken']}"}
    console.api.http.post(
        "/api/hooks/event", json={**hook, "run_id": pane["runId"]}, headers=hooks
    ).raise_for_status()

    console.visit("runners")
    expect(console.rows("Runners").first).to_contain_text("scripted")
    expect(console.rows("Panes")).to_contain_text(pane["runId"])
    console.page.get_by_role("link", name="typed").click()
    expect(console.transcript).to_contain_text("From a terminal")
    expect(console.page.get_by_text("This session runs in a terminal")).to_be_visible()
    expect(console.prompt).to_be_hidden()


def test_a_count_of_turns_is_exact(console, stack):
    console.api.create_session().ask("say one")
    tenant = console.api.call("tenants:get")["id"]
    sql = f"update spending set turns = 1046 where tenant = '{tenant}'"
    subprocess.run(["psql", stack.database_url, "--no-psqlrc", "-c", sql], check=True)

    console.visit("usage")

    expect(console.rows("Usage by adapter")).to_contain_text("1,046")


def test_usage_is_charted_by_day(console):
    console.api.create_session().ask("cost 2.5\ntokens 1200 300")
    console.visit("usage")
    chart = console.page.get_by_role("figure")
    expect(chart.get_by_role("img")).to_have_count(30)
    expect(chart.get_by_role("img", name="$2.50").locator("span")).to_be_visible()
    cells = console.rows("Usage by adapter").get_by_role("cell")
    expect(cells).to_have_text(["scripted", "$2.50", "1", "1.2K", "300", "\N{EN DASH}"])

    console.page.get_by_label("Chart").select_option("Tokens")
    expect(chart.get_by_role("img", name="1.5K")).to_be_visible()
