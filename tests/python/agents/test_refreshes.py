"""Under `daybook dev`, an agent refreshes an expired login at its preset's `login_hosts`, and the user's
file gets the new tokens. The logins are dummies, and the token server is ours."""

import base64
import json

import pytest

from agents import install, settings
from harness import running_stack, until
from network.private import QuietHandler, WebServer, serving

LONG_AGO_MS = 1_000_000_000_000


def web_token(age, expiry):
    account = {"chatgpt_account_id": "dummy", "chatgpt_plan_type": "plus"}
    claims = {"sub": age, "exp": expiry, "email": "a@site.test", "https://api.openai.com/auth": account}
    parts = [json.dumps(part).encode() for part in [{"alg": "none"}, claims, "unsigned"]]
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


OLD_ACCESS, OLD_REFRESH = web_token("old", LONG_AGO_MS // 1000), "dummy-old-refresh"
NEW_ACCESS, NEW_REFRESH = web_token("new", 4_102_444_800), "dummy-new-refresh"
OLD_TOKENS = {"access_token": OLD_ACCESS, "refresh_token": OLD_REFRESH}
EXPIRED = {**OLD_TOKENS, "token_type": "Bearer", "expiry_date": LONG_AGO_MS}

LOGINS = {
    "claude": (
        ".claude/.credentials.json",
        {
            "claudeAiOauth": {
                "accessToken": OLD_ACCESS,
                "refreshToken": OLD_REFRESH,
                "expiresAt": LONG_AGO_MS,
                "scopes": ["user:inference"],
            }
        },
    ),
    "codex": (
        ".codex/auth.json",
        {
            "tokens": {**OLD_TOKENS, "id_token": OLD_ACCESS, "account_id": "dummy"},
            "last_refresh": "2001-09-09T01:46:40Z",
        },
    ),
    "gemini": (".gemini/oauth_creds.json", EXPIRED),
    "opencode": (
        ".local/share/opencode/auth.json",
        {"openai": {"type": "oauth", "access": OLD_ACCESS, "refresh": OLD_REFRESH, "expires": LONG_AGO_MS}},
    ),
    "qwen": (".qwen/oauth_creds.json", EXPIRED),
}
FILES = {
    ".codex/config.toml": settings.CODEX_CONFIG.replace(
        'env_key = "OPENAI_API_KEY"', "requires_openai_auth = true"
    ),
    ".gemini/settings.json": settings.quiet_settings("oauth-personal"),
    ".config/opencode/opencode.json": json.dumps({"model": "openai/gpt-5.5"}),
    ".qwen/settings.json": settings.quiet_settings("qwen-oauth"),
}


class TokenServer(QuietHandler):
    def do_POST(self):
        answer = {"token_type": "Bearer", "expires_in": 3600, "scope": "user:inference"}
        if OLD_REFRESH in self.read_body():
            answer |= {"access_token": NEW_ACCESS, "refresh_token": NEW_REFRESH, "id_token": NEW_ACCESS}
        if self.path.endswith(":loadCodeAssist"):  # Gemini opens no session without it.
            answer = {"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "dummy"}
        self.send_text(json.dumps(answer))


@pytest.fixture(scope="module")
def stack(tmp_path_factory, model, authority):
    folder = tmp_path_factory.mktemp("stack")
    variables = {"PATH": install.PATH, "ANTHROPIC_BASE_URL": settings.MODEL_URL, **authority.variables}
    with (
        serving(WebServer("auth.openai.com", 443, TokenServer, authority.tls)),
        running_stack(folder, "", **variables) as stack,
    ):
        settings.write_files(stack.home, FILES)
        yield stack


@pytest.mark.parametrize("adapter", LOGINS)
def test_a_refresh_reaches_the_users_file(stack, adapter):
    name, login = LOGINS[adapter]
    settings.write_files(stack.home, {name: json.dumps(login)})

    # Not every turn can succeed, since nobody plays the services behind these logins.
    session = stack.api.create_session(adapter=adapter, prompt="@@SAY_a")
    until("the new token", lambda: NEW_ACCESS in (stack.home / name).read_text())
    session.call("session:stop")

    saved = (stack.home / name).read_text()
    assert str(LONG_AGO_MS) not in saved
    # Google gives no new one.
    assert (OLD_REFRESH if adapter == "gemini" else NEW_REFRESH) in saved
    assert NEW_ACCESS not in json.dumps(session.events())
