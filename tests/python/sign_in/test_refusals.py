"""Who is not let in, and what cannot be trusted."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from client.transport import Http
from harness import DAYBOOK, REPOSITORY, TIMEOUT

from .site import Account, code_of, log_in_at_provider, me, press, refusal, signed_in


def test_whoever_matches_no_grant_is_refused_and_leaves_only_an_entry(site):
    eve = site.account("visitors")

    assert refusal(site.try_to_sign_in(eve)) == f"No access has been granted to {eve.email}."

    [entry] = site.trail("default", actor=eve.email)
    assert (entry["action"], entry["code"]) == ("console:signIn", 40301)
    for table in ("people", "refresh_tokens"):
        assert site.sql(f"select count(*) from {table} where subject = '{eve.subject}'") == "0"


def test_the_providers_own_refusal_is_shown_as_text(site):
    assert "<b>no such account</b>" in refusal(site.try_to_sign_in(Account("nobody", "")))


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"forgedClaims": {"nonce": "another"}}, "Invalid nonce"),
        ({"forgedClaims": {"aud": "another-client"}}, "Invalid audiences"),
        ({"forgedClaims": {"iss": "https://another.example.com"}}, "Invalid issuer"),
        ({"forgedClaims": {"exp": 1_000_000_000}}, "Expired"),
        ({"signsWithUnknownKey": True}, "Signature verification failed"),
    ],
)
def test_an_id_token_that_is_wrong_is_refused(site, fault, reason):
    ada = site.account("payments")
    site.provider.set(**fault)

    assert reason in refusal(site.try_to_sign_in(ada))
    assert site.person(ada.email) is None


def callback_of(site, account):
    """A browser that has been to the provider, and the address that it is sent back to, still unused."""
    page = site.go_to_provider()
    page.route("**/oidc/finish", lambda route: route.fulfill(json={"code": 40001, "msg": "held"}), times=1)
    with page.expect_request("**/console/callback?*") as request:
        log_in_at_provider(page, account)
    assert refusal(page) == "Held."
    return page, request.value.url


@pytest.mark.parametrize(
    ("name", "reason"), [("state", "not begun in this browser"), ("iss", "another issuer")]
)
def test_a_callback_with_a_wrong_parameter_is_refused(site, name, reason):
    page, url = callback_of(site, site.account("payments"))

    page.goto(url.replace(f"&{name}=", f"&{name}=wrong"))

    assert reason in refusal(page)
    page.goto(url)
    signed_in(page)


def test_a_callback_is_of_no_use_in_another_browser(site):
    _, stolen = callback_of(site, site.account("payments"))
    other, own = callback_of(site, site.account("payments"))

    other.goto(stolen)
    assert "not begun in this browser" in refusal(other)

    # With its own state, it lacks the code's PKCE verifier.
    other.goto(re.sub(r"code=[^&]+", re.search(r"code=[^&]+", stolen)[0], own))
    assert "invalid_grant" in refusal(other)


def test_only_the_consoles_own_pages_take_a_step(site):
    for step in ("start", "finish", "choose"):
        answer = Http(site.url, {"Origin": "https://elsewhere.example"}).post(f"/console/oidc/{step}", {})
        assert "another site" in answer.json()["msg"]


def test_a_sign_in_returns_only_to_a_page_of_the_console(site):
    page = site.new_page()
    page.route("**/oidc/start", lambda route: route.continue_(post_data={"route": "/localhost:1/"}))

    signed_in(log_in_at_provider(site.go_to_provider(page=page), site.account("payments")))

    assert page.url == f"{site.url}/"


def test_while_the_provider_is_down_nobody_signs_in_and_all_else_works(site):
    ada = site.account("payments")
    earlier = site.sign_in(ada)
    midway, callback = callback_of(site, ada)
    site.provider.set(isDown=True)
    site.stack.kill("gateway")

    page = site.new_page()
    page.goto("/")
    press(page, "Sign in with localhost")
    midway.goto(callback)

    expect(page.get_by_role("alert")).to_contain_text("provider cannot be reached")
    assert "provider cannot be reached" in refusal(midway)
    assert (me(earlier)["code"], code_of(site.admin)) == (0, 0)
    site.provider.set(isDown=False)
    press(page, "Sign in with localhost")
    signed_in(log_in_at_provider(page, ada))


def test_strangers_add_no_rows(site):
    stranger = Http(site.url, {"Origin": site.url})
    tables = ("audit", "logins", "sign_ins", "tokens", "refresh_tokens")

    def knock(number):
        secret = stranger.post("/api/login", {}).json()["data"]["secret"]
        assert stranger.post("/api/login/poll", {"secret": secret, "machine": "m"}).json()["data"] is None
        assert stranger.post("/console/oidc/start", {"route": "#/"}).is_success
        assert stranger.post("/console/oidc/finish", {"state": str(number)}).status_code == 403
        assert stranger.post("/console/sign-in", {}, {"Authorization": f"Bearer {number}"}).status_code == 401

    knock(0)
    before = [site.sql(f"select count(*) from {table}") for table in tables]
    for number in range(1, 10):
        knock(number)

    assert [site.sql(f"select count(*) from {table}") for table in tables] == before


def test_a_gateway_takes_the_manuals_configuration_and_does_not_start_without_its_secrets(tmp_path):
    [example] = re.findall(r"```toml\n(.*?)```", (REPOSITORY / "docs/sign-in.md").read_text(), re.DOTALL)
    (config := tmp_path / "daybook.toml").write_text(example)
    nowhere = {"DAYBOOK_DATABASE_URL": f"host={tmp_path}", "DAYBOOK_NATS_URL": "nats://127.0.0.1:0"}
    secrets = {"DAYBOOK_OIDC_CLIENT_SECRET": "secret", "DAYBOOK_SECRET_KEY": "k" * 32}
    for missing in secrets:
        command = [DAYBOOK, "gateway", "--listen", "127.0.0.1:0", "--config", config]
        env = nowhere | secrets | {missing: ""}
        ran = subprocess.run(command, env=env, text=True, capture_output=True, timeout=TIMEOUT)
        assert ran.returncode == 1
        assert re.search(rf"\[oidc\] needs .*{missing}", ran.stderr), ran.stderr


def test_a_second_audience_must_be_configured(site):
    ada = site.account("payments")
    site.provider.set(forgedClaims={"aud": ["daybook", "project"]})
    assert "Invalid audiences" in refusal(site.try_to_sign_in(ada))

    site.configure('other_audiences = ["project"]')

    site.sign_in(ada)
