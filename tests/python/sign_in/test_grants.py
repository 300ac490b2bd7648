"""How access ends: by disabling, by the configuration, and by the word or the silence of the provider."""

import time

import pytest
from playwright.sync_api import expect

from harness import TIMEOUT, Refused, until

from .provider import CLIENT_SECRET
from .site import GRANTS, code_of, me, refusal

OFTEN = 'recheck_interval = "1s"'
BRIEFLY = f'{OFTEN}\ngrant_lifetime = "6s"'


class Holdings:
    """All the ways in which one person has access."""

    def __init__(self, site, account):
        self.page, self.cli, self.bot = site.sign_in(account), site.login(account), site.bot_for(account)
        self.made = self.cli.with_token("read", "admin")
        self.session = self.cli.create_session()
        # Or the console would leave its page for the sign-in page in the middle of a check.
        self.page.goto("/console/icon.svg")

    def streams(self):
        path = f"/api/v2/session/{self.session.id}/events"
        return [api.http.stream(path, {}, TIMEOUT) for api in (self.cli, self.made, self.bot)]

    def codes(self):
        return [me(self.page)["code"], code_of(self.cli), code_of(self.made), code_of(self.bot)]

    def await_end(self, streams=()):
        until("their access to end", lambda: self.codes() == [40101, 40101, 40101, 40301])
        for stream in streams:
            with stream:
                stream.read()

    def await_return(self):
        until("their access to return", lambda: self.codes() == [0, 0, 0, 0])


def await_rechecks(site, account, count):
    for _ in range(count):
        before = site.person(account.email)["grantedUntil"]
        until("a check", lambda before=before: site.person(account.email)["grantedUntil"] > before)


def test_disabling_ends_cookie_token_and_stream_and_refuses_a_sign_in(site):
    ada = site.account("payments", "leads")
    holdings, watching = Holdings(site, ada), site.sign_in(ada)
    streams = holdings.streams()

    person = site.admin.call("people:put", {"email": ada.email, "disabled": True})

    holdings.await_end(streams)
    expect(watching.get_by_label("Token")).to_be_visible()
    assert "An admin has disabled" in refusal(site.try_to_sign_in(ada))
    assert site.trail(actor=person["id"], action="console:signIn")[-1]["code"] == 40301

    site.admin.call("people:put", {"email": ada.email, "disabled": False})
    site.sign_in(ada)
    assert holdings.codes() == [40101, 40101, 40101, 0]


def test_a_refused_sign_in_takes_away_what_is_no_longer_granted(site):
    ada = site.account("payments", "leads")
    holdings = Holdings(site, ada)
    site.provider.put_account(ada.subject, groups=[])

    refusal(site.try_to_sign_in(ada))

    assert holdings.codes() == [40101, 40101, 40101, 40301]


@pytest.mark.parametrize("removal", ["group", "account"])
def test_someone_who_is_removed_at_the_provider_loses_access_without_signing_in(site, removal):
    site.configure(OFTEN)
    ada = site.account("payments", "leads")
    holdings = Holdings(site, ada)
    streams = holdings.streams()

    if removal == "group":
        site.provider.put_account(ada.subject, groups=[])
    else:
        site.provider.remove_account(ada.subject)

    holdings.await_end(streams)
    assert site.trail(target=ada.email)[-1]["details"]["scopes"] == []


def test_a_grant_that_leaves_the_configuration_takes_its_scopes_from_every_token(site):
    ada = site.account("payments", "leads")
    holdings = Holdings(site, ada)

    site.configure(OFTEN, GRANTS.replace('"leads"', '"others"'))

    until("the check", lambda: site.person(ada.email)["scopes"] == ["read", "write"])
    assert holdings.codes() == [0, 0, 0, 0]
    assert [code_of(api, "tokens:list") for api in (holdings.cli, holdings.made, holdings.bot)] == [40301] * 3


def test_a_sealed_refresh_token_keeps_a_person_signed_in_through_a_rotation_of_keys(site):
    ada = site.account("payments")
    cli = site.login(ada)
    stored = bytes.fromhex(
        site.sql(f"select encode(sealed, 'hex') from refresh_tokens where subject = '{ada.subject}'")
    )
    assert stored and site.provider.set()["refreshTokens"][-1].encode() not in stored
    site.configure(BRIEFLY)
    until("the first check", lambda: site.person(ada.email)["grantedUntil"] < (time.time() + 6) * 1000)

    site.provider.set(rotateKey=True)
    await_rechecks(site, ada, 7)

    assert code_of(cli) == 0
    assert len(site.trail(target=ada.email)) == 1


@pytest.mark.parametrize("fault", [{"isDown": True}, {"clientSecret": "another"}])
def test_access_lapses_while_the_provider_cannot_be_asked_and_returns_with_it(site, fault):
    ada = site.account("payments", "leads")
    holdings = Holdings(site, ada)
    site.configure(BRIEFLY)
    until("the first check", lambda: site.person(ada.email)["grantedUntil"] < (time.time() + 6) * 1000)
    streams = holdings.streams()

    site.provider.set(**fault)
    holdings.await_end(streams)

    assert site.person(ada.email)["grantedUntil"] > 0
    site.provider.set(isDown=False, clientSecret=CLIENT_SECRET)
    holdings.await_return()


def test_a_short_outage_costs_nobody_their_access(site):
    ada = site.account("payments")
    cli = site.login(ada)
    before = site.provider.set(isDown=True)["requestsWhileDown"]

    site.configure(OFTEN)
    until("some failed checks", lambda: site.provider.set()["requestsWhileDown"] > before + 3)

    assert code_of(cli) == 0


def test_without_refresh_tokens_access_lapses_until_the_next_sign_in(site):
    site.provider.set(givesRefreshTokens=False)
    ada = site.account("payments")
    kept = site.login(ada)
    site.terminal.contexts.unlink()
    ended = site.login(ada)
    site.configure(BRIEFLY)
    site.sign_in(ada)

    until("their access to lapse", lambda: code_of(kept) == 40101)
    assert "must sign in again" in site.terminal.run("sessions", "list").stderr
    assert site.terminal.run("logout").returncode == 0

    site.configure()
    site.sign_in(ada)
    assert (code_of(kept), code_of(ended)) == (0, 40101)


def test_an_admin_is_told_of_a_change_that_would_not_take(site):
    ada = site.account("payments", email_verified=False)
    person = me(site.sign_in(ada))["data"]["id"]

    with pytest.raises(Refused, match="nobody has the address"):
        site.admin.call("people:put", {"email": ada.email, "disabled": True})
    with pytest.raises(Refused, match=r"oidc\.grants"):
        site.admin.call("people:put", {"id": person, "scopes": ["read"]})
