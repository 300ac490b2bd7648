"""A Daybook with a provider, as a person meets it in a browser and in a terminal."""

import json
import re
import subprocess
import uuid
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from playwright.sync_api import Browser, Page, expect

from harness import DAYBOOK, TIMEOUT, Api, Json, Refused, Stack

from .provider import Provider

GRANTS = """
    [[oidc.grants]]
    group = "payments"
    tenant = "payments"
    scopes = ["read", "write"]

    [[oidc.grants]]
    group = "leads"
    tenant = "payments"
    scopes = ["approve", "admin"]

    [[oidc.grants]]
    email_domain = "audit.example.com"
    tenant = "audit"
    scopes = ["read"]
"""


def configuration(provider: Provider, settings: str = "", grants: str = GRANTS) -> str:
    return f'[oidc]\nissuer = "{provider.issuer}"\nclient_id = "daybook"\n{settings}\n{grants}'


@dataclass
class Account:
    subject: str
    email: str


class Terminal:
    """A machine with a HOME of its own, and no token."""

    def __init__(self, home: Path, authority: Path) -> None:
        self.contexts = home / ".config/daybook/contexts.toml"
        self.env = {"HOME": str(home), "SSL_CERT_FILE": str(authority)}

    def run(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        command = [str(DAYBOOK), *arguments]
        return subprocess.run(
            command, env=self.env, input=stdin, text=True, capture_output=True, timeout=TIMEOUT
        )

    def whoami(self) -> Json:
        ran = self.run("whoami", "--json")
        assert ran.returncode == 0, ran.stderr
        me: Json = json.loads(ran.stdout)
        return me

    def token(self) -> str:
        [token] = re.findall(r"dbk_\w+", self.contexts.read_text())
        return str(token)


class Login:
    """A `daybook login` that waits for its code to be confirmed."""

    def __init__(self, terminal: Terminal, url: str) -> None:
        command = [str(DAYBOOK), "login", url, "--no-browser"]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, env=terminal.env, text=True, stdout=pipe, stderr=pipe)
        assert self.process.stderr
        self.code = self.process.stderr.readline().split()[-1]
        self.link = self.process.stderr.readline().split()[-1]

    def end(self) -> tuple[int, str]:
        """Its exit status, and all else that it printed."""
        printed = "".join(self.process.communicate(timeout=TIMEOUT))
        return self.process.returncode, printed


class Site:
    def __init__(self, stack: Stack, provider: Provider, browser: Browser, folder: Path) -> None:
        self.stack, self.provider, self.url = stack, provider, stack.url
        self.terminal = Terminal(folder, provider.authority)
        scopes = ("read", "write", "approve", "admin", "delegate")
        self.admin = Api(stack.url, stack.api.with_token(*scopes, tenant="payments").token)
        self.cleanup = ExitStack()
        self._browser = browser
        self._configured = configuration(provider)

    def account(self, *groups: str, domain: str = "example.com", **claims: object) -> Account:
        subject = uuid.uuid4().hex[:12]
        claims = {"email": f"{subject}@{domain}", "email_verified": True, "name": "Ada Lovelace"} | claims
        self.provider.put_account(subject, groups=groups, **claims)
        return Account(subject, str(claims["email"]))

    def configure(self, settings: str = "", grants: str = GRANTS) -> None:
        """Restarts the stack's gateway with these, if it has others."""
        text = configuration(self.provider, settings, grants)
        if text != self._configured:
            self._configured = text
            (self.stack.folder / "daybook.toml").write_text(text)
            self.stack.kill("gateway")

    def new_page(self) -> Page:
        """In a browser that has no cookies."""
        context = self._browser.new_context(base_url=self.url, ignore_https_errors=True)
        self.cleanup.callback(context.close)
        context.set_default_timeout(TIMEOUT * 1000)
        return context.new_page()

    def go_to_provider(self, route: str = "", page: Page | None = None) -> Page:
        page = page or self.new_page()
        page.goto(f"/#/{route}")
        press(page, "Sign in with localhost")
        expect(page.get_by_label("Account")).to_be_visible()
        return page

    def try_to_sign_in(self, account: Account, route: str = "") -> Page:
        return log_in_at_provider(self.go_to_provider(route), account)

    def sign_in(self, account: Account, route: str = "") -> Page:
        return signed_in(self.try_to_sign_in(account, route))

    def start_login(self) -> Login:
        login = Login(self.terminal, self.url)
        self.cleanup.callback(login.process.kill)
        return login

    def open_link(self, link: str, account: Account) -> Page:
        page = self.new_page()
        page.goto(link)
        return log_in_at_provider(page, account)

    def login(self, account: Account) -> Api:
        """A client with the token that `daybook login` saves."""
        login = self.start_login()
        press(self.open_link(login.link, account), "Confirm for payments")
        status, printed = login.end()
        assert status == 0, printed
        return Api(self.stack.url, self.terminal.token())

    def bot_for(self, account: Account) -> Api:
        return Api(self.stack.url, self.admin.token, on_behalf_of=account.email)

    def person(self, email: str) -> Json | None:
        return next((each for each in self.admin.items("people:list") if each["email"] == email), None)

    def trail(self, tenant: str = "payments", **filters: object) -> list[Json]:
        """Oldest first."""
        return self.stack.api.items("audit:list", tenant=tenant, **filters)[::-1]

    def sql(self, query: str) -> str:
        command = ["psql", self.stack.database_url, "--no-psqlrc", "--no-align", "--tuples-only", "-c", query]
        return subprocess.run(command, check=True, text=True, capture_output=True).stdout.strip()


def press(page: Page, name: str) -> None:
    page.get_by_role("button", name=name, exact=True).click()


def log_in_at_provider(page: Page, account: Account) -> Page:
    page.get_by_label("Account").fill(account.subject)
    page.keyboard.press("Enter")
    return page


def signed_in(page: Page) -> Page:
    outcome = page.get_by_role("banner").or_(page.get_by_role("alert"))
    expect(outcome).to_be_visible()
    assert page.get_by_role("banner").is_visible(), outcome.inner_text()
    return page


def refusal(page: Page) -> str:
    """Waits for the page that refuses, and returns its reason."""
    heading = page.get_by_role("heading", name="You are not signed in")
    expect(heading.or_(page.get_by_role("banner"))).to_be_visible()
    assert me(page)["code"] == 40101
    return page.get_by_role("alert").inner_text()


def me(page: Page) -> Json:
    """The envelope, for the page's cookie."""
    envelope: Json = page.evaluate("fetch('/console/me').then(response => response.json())")
    return envelope


def code_of(api: Api, action: str = "sessions:list") -> int:
    try:
        api.call(action)
    except Refused as refused:
        return refused.code
    return 0
