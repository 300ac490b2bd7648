"""Rules, secrets, tokens and the audit trail."""

import pytest
from playwright.sync_api import expect

from harness import Api, Refused

from .console import Console


def test_a_roles_rules_are_edited_and_a_bad_one_is_explained(console):
    console.api.call("roles:put", {"name": "fixer", "permissions": "ask"})
    console.visit("settings")
    row = console.rows("Rules").filter(has_text="the role fixer")
    console.press("Edit", row)

    console.dialog.get_by_label("Deny").fill("Write(src/**)")
    console.press("Save")
    expect(console.dialog.get_by_role("alert")).to_contain_text("write Edit")
    console.dialog.get_by_label("Deny").fill("Edit(src/**)\n\nBash(rm *)\n")
    console.press("Save")

    expect(row.locator("code")).to_have_text(["Edit(src/**)", "Bash(rm *)"])
    assert console.api.call("roles:get", "fixer")["permissions"] == "ask"


def test_a_secret_is_stored_kept_nowhere_in_the_page_deleted_and_audited(console):
    page = console.page
    console.visit("settings/secrets")
    console.press("New secret")
    console.dialog.get_by_label("Name").fill("API_KEY")
    console.dialog.get_by_label("Value").fill("very-secret-value")
    assert "very-secret-value" not in page.evaluate("JSON.stringify(sessionStorage)")
    console.press("Store")

    console.press("Delete", console.rows("Secrets"))
    console.press("Delete", console.dialog)
    expect(page.get_by_text("No secrets yet")).to_be_visible()

    page.get_by_role("link", name="Audit").click()
    page.get_by_label("Target").fill("API_KEY")
    expect(console.rows("Audit trail")).to_contain_text(["secrets:delete", "secrets:put"])


def test_a_token_is_shown_once_and_revoked(console):
    console.visit("settings/tokens")
    console.press("New token")
    console.dialog.get_by_label("Name").fill("reporter")
    console.press("Create")
    made = Api(console.api.url, console.page.locator(".secret").inner_text())
    assert made.items("sessions:list") == []
    console.press("Close")

    row = console.rows("Tokens").filter(has_text="reporter")
    console.press("Revoke", row)
    console.press("Revoke", console.dialog)

    expect(row).to_have_count(0)
    with pytest.raises(Refused):
        made.items("sessions:list")


def test_one_who_is_no_admin_is_offered_only_the_rules(page, tenant_api):
    Console(page, tenant_api.with_token("read")).visit("settings/tokens")

    expect(page.get_by_text("This is for admins")).to_be_visible()
    expect(page.get_by_role("navigation", name="Parts of the settings")).to_have_text("Rules")
