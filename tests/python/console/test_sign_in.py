"""Signing in and out."""

import re
import subprocess

from playwright.sync_api import expect

from harness import DAYBOOK, TIMEOUT, Api

from .console import Console


def test_a_token_signs_in_and_is_kept_nowhere_that_a_script_can_read(page, tenant_api):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto("/#/tasks")

    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("unknown, expired or revoked")

    page.get_by_label("Token").fill(tenant_api.token)
    page.keyboard.press("Enter")
    expect(page.get_by_text("No tasks yet")).to_be_visible()
    expect(page.get_by_role("banner")).to_contain_text(re.compile(r"test · t[0-9a-f]{12}"))
    assert page.evaluate("[document.cookie, localStorage.length, sessionStorage.length]") == ["", 0, 0]
    assert [(each["httpOnly"], each["sameSite"]) for each in page.context.cookies()] == [(True, "Strict")]
    assert not [url for url in urls if tenant_api.token in url]


def test_a_link_signs_in_once(page, tenant_api):
    link = tenant_api.call("console:createLink")
    page.goto(link)
    expect(page.get_by_text("No sessions yet")).to_be_visible()

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    page.goto(link)
    expect(page.get_by_text("That link was used already")).to_be_visible()


def test_a_revoked_token_is_signed_out(page, tenant_api):
    created = tenant_api.call("tokens:create", {"name": "brief", "scopes": ["read"]})
    Console(page, Api(tenant_api.url, created["token"])).open(tenant_api.create_session())
    tenant_api.call("tokens:revoke", created["id"])
    expect(page.get_by_label("Token", exact=True)).to_be_visible()


def test_without_a_provider_a_login_says_what_to_do_instead(stack):
    command = [DAYBOOK, "login", stack.url, "--no-browser"]
    ran = subprocess.run(command, env=stack.env, text=True, capture_output=True, timeout=TIMEOUT)
    assert ran.returncode == 1
    assert "no identity provider; ask an admin for a token" in ran.stderr
