"""Under `daybook dev`, an agent that the user has logged in to needs no key. The logins here are dummies."""

import json

import pytest

from agents import install, settings
from agents.settings import MODEL_URL
from harness import running_stack


def secret(adapter):
    return f"dummy-login-for-{adapter}"


CLAUDE_LOGIN = {
    "accessToken": secret("claude"),
    "refreshToken": "dummy-refresh-token",
    "expiresAt": 4_102_444_800_000,
    "scopes": ["user:inference"],
}
FILES = {
    ".claude/.credentials.json": json.dumps({"claudeAiOauth": CLAUDE_LOGIN}),
    ".codex/auth.json": json.dumps({"OPENAI_API_KEY": secret("codex")}),
    ".codex/config.toml": settings.CODEX_CONFIG.replace(
        'env_key = "OPENAI_API_KEY"', "requires_openai_auth = true"
    ),
    ".gemini/.env": f"GEMINI_API_KEY={secret('gemini')}\n",
    ".local/share/opencode/auth.json": json.dumps({"mock": {"type": "api", "key": secret("opencode")}}),
    ".config/opencode/opencode.json": json.dumps(settings.OPENCODE_CONFIG).replace(
        f', "apiKey": "{settings.KEY}"', ""
    ),
    ".qwen/.env": f"OPENAI_API_KEY={secret('qwen')}\nOPENAI_BASE_URL={MODEL_URL}/v1\nOPENAI_MODEL=mock\n",
}


@pytest.fixture(scope="module")
def stack(tmp_path_factory, model):
    folder, config = tmp_path_factory.mktemp("stack"), settings.adapter_tables()
    with running_stack(folder, config, PATH=install.PATH, ANTHROPIC_BASE_URL=MODEL_URL) as stack:
        for files in [*(agent.files for agent in settings.AGENTS.values()), FILES]:
            settings.write_files(stack.home, files)
        yield stack


@pytest.mark.parametrize("adapter", settings.AGENTS)
def test_the_login_reaches_the_model_and_no_event(stack, model, adapter):
    session = stack.api.create_session(adapter=adapter)
    assert session.ask("@@SAY_a").endswith("Hello from mock.")
    assert model.requests_with(secret(adapter))

    shown = session.shell("grep -rh dummy-login ~")["stdout"]
    session.call("session:stop")

    assert "***" in shown
    assert secret(adapter) not in json.dumps(session.events())
    assert {name: (stack.home / name).read_text() for name in FILES} == FILES
