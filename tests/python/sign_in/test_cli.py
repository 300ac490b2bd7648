"""`daybook login`, `whoami` and `logout`."""

import stat

from playwright.sync_api import expect

from client.transport import Http
from harness import Api

from .site import code_of, me, press, refusal


def test_a_login_is_confirmed_on_another_device_and_ends_at_logout(site):
    ada = site.account("payments", domain="audit.example.com")
    login = site.start_login()

    page = site.open_link(login.link.lower().replace("-", ""), ada)
    expect(page.get_by_text(login.code, exact=True)).to_be_visible()
    assert login.process.poll() is None
    press(page, "Confirm for payments")

    status, printed = login.end()
    assert status == 0, printed
    assert ada.email in printed and "dbk_" not in printed
    assert me(page)["code"] == 40101
    person = site.person(ada.email)["id"]
    assert site.terminal.whoami() == {
        "id": person,
        "name": "Ada Lovelace",
        "email": ada.email,
        "tenant": "payments",
        "scopes": ["read", "write"],
        "url": site.url,
    }
    assert stat.S_IMODE(site.terminal.contexts.stat().st_mode) == 0o600

    api = Api(site.url, site.terminal.token())
    assert site.terminal.run("logout").returncode == 0
    assert code_of(api) == 40101
    assert "dbk_" not in site.terminal.contexts.read_text()
    assert [each["action"] for each in site.trail(actor=person)] == ["cli:signIn", "tokens:revoke"]


def test_a_link_that_someone_else_sent_is_declined(site):
    ada = site.account("payments")
    login = site.start_login()
    page = site.open_link(login.link, ada)
    expect(page.get_by_text("If someone sent you this link")).to_be_visible()

    press(page, "I did not ask for this")

    status, printed = login.end()
    assert status == 1 and "declined" in printed
    assert not site.terminal.contexts.exists()
    assert [(each["action"], each["code"]) for each in site.trail(actor=ada.email)] == [("cli:signIn", 40301)]


def test_only_whoever_asked_for_a_code_gets_its_token_and_a_repeat_gets_the_same(site):
    gateway = Http(site.url, {})
    own, other = (gateway.post("/api/login", {}).json()["data"] for _ in range(2))
    page = site.open_link(own["path"], site.account("payments"))
    press(page, "Confirm for payments")
    expect(page.get_by_role("heading", name="Confirmed")).to_be_visible()

    def poll(secret):
        return gateway.post("/api/login/poll", {"secret": secret, "machine": "m"}).json()

    assert poll(own["code"])["code"] == 40301
    assert poll(other["secret"])["data"] is None
    token = poll(own["secret"])["data"]
    assert code_of(Api(site.url, token)) == 0
    assert poll(own["secret"])["data"] == token


def test_a_mistyped_link_is_refused(site):
    page = site.new_page()
    page.goto("/console/login?code=BCDF-GHJK")
    assert "check it for a slip" in refusal(page)


def test_logout_leaves_a_token_that_is_nobodys(site):
    assert site.terminal.run("context", "add", "work", site.url, stdin=site.admin.token).returncode == 0
    assert site.terminal.whoami()["email"] is None

    assert "works until it is revoked" in site.terminal.run("logout").stderr
    assert code_of(site.admin) == 0


def test_a_second_login_ends_the_token_that_it_replaces(site):
    ada = site.account("payments")

    first, second = site.login(ada), site.login(ada)

    assert (code_of(first), code_of(second)) == (40101, 0)
