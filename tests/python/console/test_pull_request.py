"""Opening a pull request, and seeing how it stands."""

from playwright.sync_api import expect


def test_it_is_opened_from_the_changes_and_shows_its_checks_and_its_end(console, tenant_api, gitea):
    page = console.page
    tenant_api.call("secrets:put", {"name": "FORGE", "value": gitea.token})
    git = {"url": gitea.repository, "credential": "FORGE", "forge": "gitea"}
    workspace = tenant_api.call("workspaces:createOrTouch", {"git": git})
    session = console.start("sh date +%N > note", workspaceId=workspace["id"])
    page.get_by_role("link", name="Changes").click()

    console.press("Pull request")
    page.get_by_label("Title").fill("Add a note")
    page.get_by_label("Give review comments").check()
    console.press("Open")

    panel = page.locator("[data-key=pull-request]")
    expect(panel).to_contain_text("0 of 10 rounds")
    opened = session.call("session:read")["pullRequest"]
    expect(panel.get_by_role("link")).to_have_attribute("href", opened["url"])
    pull = gitea.call(f"/repos/ada/app/pulls/{opened['number']}")
    assert pull["title"] == "Add a note"

    status = {"context": "<b>lint</b>", "state": "success", "target_url": "javascript:alert(1)"}
    gitea.call(f"/repos/ada/app/statuses/{pull['head']['sha']}", status)
    expect(panel.get_by_label("Checks")).to_have_text("Passed<b>lint</b>")
    expect(panel.get_by_role("link")).to_have_count(1)
