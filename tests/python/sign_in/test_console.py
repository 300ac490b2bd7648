"""Signing in to the console, and who a person then is."""

import re

import pytest
from playwright.sync_api import expect

from .site import code_of, log_in_at_provider, me, press, refusal, signed_in


@pytest.mark.parametrize("has_claims_in_id_token", [False, True])
def test_a_person_signs_in_and_is_back_on_the_page_that_they_asked_for(site, has_claims_in_id_token):
    site.provider.set(hasClaimsInIdToken=has_claims_in_id_token)
    ada = site.account("payments", "leads")

    page = site.sign_in(ada, "tasks?state=queued")

    assert page.url == f"{site.url}/#/tasks?state=queued"
    expect(page.get_by_role("banner")).to_contain_text(f"{ada.email} · payments")
    person, described = site.person(ada.email), me(page)["data"]
    assert described["id"] == person["id"]
    assert described["person"] == {"name": "Ada Lovelace", "email": ada.email}
    assert described["scopes"] == ["read", "write", "approve", "admin"]
    [added] = site.trail(target=ada.email)
    assert (added["actor"]["token"], added["details"]["account"]["subject"]) == ("oidc", ada.subject)
    [entry] = site.trail(actor=person["id"])
    assert (entry["action"], entry["target"], entry["code"]) == ("console:signIn", "oidc", 0)


def test_behind_a_tls_proxy_a_sign_in_starts_on_one_gateway_and_ends_on_another(proxied_site):
    site = proxied_site
    ada = site.account("payments")

    page = site.go_to_provider("usage")
    [pending] = page.context.cookies(site.url)
    assert pending["name"].startswith("__Host-")
    signed_in(log_in_at_provider(page, ada))

    assert page.url == f"{site.url}/#/usage"
    [cookie] = page.context.cookies(site.url)
    assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Strict")
    site.login(ada)
    assert site.terminal.whoami()["id"] == me(page)["data"]["id"]


def test_two_tabs_can_sign_in_at_once(site):
    ada = site.account("payments")
    first = site.go_to_provider("usage")
    site.go_to_provider("tasks", first.context.new_page())

    assert signed_in(log_in_at_provider(first, ada)).url.endswith("#/usage")


def test_someone_who_is_granted_two_tenants_chooses(site):
    page = site.try_to_sign_in(site.account("payments", domain="audit.example.com"), "usage")
    expect(page.get_by_role("button")).to_have_text(["audit", "payments"])
    assert me(page)["code"] == 40101

    press(page, "audit")

    described = me(signed_in(page))["data"]
    assert (described["tenant"]["id"], described["scopes"]) == ("audit", ["read"])
    assert page.url.endswith("#/usage")


def test_a_tenant_that_was_not_offered_cannot_be_chosen(site):
    page = site.try_to_sign_in(site.account("payments", domain="audit.example.com"))
    page.route(
        "**/oidc/choose",
        lambda route: route.continue_(post_data=route.request.post_data_json | {"tenant": "default"}),
    )
    press(page, "audit")
    assert "no access to the tenant default" in refusal(page)


def test_signing_out_ends_the_token_of_that_sign_in_and_no_other(site):
    ada = site.account("payments")
    page, cli = site.sign_in(ada), site.login(ada)
    by_link = site.new_page()
    by_link.goto(cli.call("console:createLink"))
    person = site.person(ada.email)["id"]

    for each in (page, by_link):
        press(each, "Sign out")
        expect(each.get_by_label("Token")).to_be_visible()

    [left] = [token["name"] for token in site.admin.items("tokens:list") if token.get("person") == person]
    assert left.startswith("CLI on ")
    assert code_of(cli) == 0


def test_a_person_is_their_account_and_not_their_email(site):
    ada = site.account("payments")
    added = site.admin.call("people:put", {"email": ada.email, "scopes": ["admin"], "monthlyUsd": 5})
    assert me(site.sign_in(ada))["data"]["id"] == added["id"]

    assert "belongs to another account" in refusal(
        site.try_to_sign_in(site.account("payments", email=ada.email))
    )

    site.provider.put_account(ada.subject, email=f"new-{ada.email}")
    site.sign_in(ada)
    person = site.person(f"new-{ada.email}")
    assert (person["id"], person["scopes"], person["monthlyUsd"]) == (added["id"], ["read", "write"], 5)


def test_an_unverified_email_matches_no_grant_claims_nobody_and_is_not_stored(site):
    by_email = site.account(domain="audit.example.com", email_verified=False)
    assert "no verified email" in refusal(site.try_to_sign_in(by_email))

    by_group = site.account("payments", email_verified=False)
    added = site.admin.call("people:put", {"email": by_group.email})
    described = me(site.sign_in(by_group))["data"]

    assert described["id"] != added["id"]
    assert re.fullmatch(r"per_\w+@unverified\.invalid", described["person"]["email"])
    assert site.person(by_group.email) == added


def test_rotated_keys_are_used_at_once(site):
    ada = site.account("payments")
    site.sign_in(ada)
    page = site.go_to_provider()

    site.provider.set(rotateKey=True)

    signed_in(log_in_at_provider(page, ada))


def test_sign_ins_by_token_and_by_link_are_audited(site):
    created = site.admin.call("tokens:create", {"name": "reader", "scopes": ["read"]})
    unfit = site.admin.call("tokens:create", {"name": "writer", "scopes": ["write"]})
    link = site.admin.call("console:createLink")
    browser = site.new_page().request

    for token in (created["token"], unfit["token"], "unknown"):
        browser.post("/console/sign-in", headers={"Authorization": f"Bearer {token}"})
    browser.get(link)
    browser.get(link)

    def outcomes(tenant, **filters):
        return {
            (each["target"], each["code"]) for each in site.trail(tenant, action="console:signIn", **filters)
        }

    assert outcomes("payments", actor=created["id"]) == {("token", 0)}
    assert outcomes("payments", actor=unfit["id"]) == {("token", 40301)}
    assert outcomes("payments", actor="test") == {("link", 0)}
    assert outcomes("default", actor="-") >= {("token", 40101), ("link", 40101)}


def test_a_persons_hundred_and_first_sign_in_ends_the_oldest(site):
    ada = site.account("payments")
    oldest = site.sign_in(ada)
    # Copies of its token stand for 98 later sign-ins.
    site.sql(f"""
        insert into tokens (hash, id, tenant, person, body)
        select hash || n, id || n, tenant, person, body::jsonb || jsonb_build_object(
            'id', id || n, 'createdAt', (body::json ->> 'createdAt')::bigint + 1)
        from tokens, generate_series(1, 98) n where person = '{site.person(ada.email)["id"]}'
    """)

    hundredth = site.sign_in(ada)
    assert me(oldest)["code"] == 0

    site.sign_in(ada)
    assert (me(oldest)["code"], me(hundredth)["code"]) == (40101, 0)
