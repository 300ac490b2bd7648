"""Each preset as it ships, in a guarded tenant: it has a stand-in, and calls its provider's host by TLS."""

import json

import pytest

from agents import install, settings
from agents.mock_model import CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS, MockModel
from harness import running_stack
from network.private import serving
from network.runs import Tenant, each_sandbox

each_agent = pytest.mark.parametrize("adapter", settings.AGENTS)

KEY = "dummy-key-of-the-operator"
VARIABLES = {
    "ANTHROPIC_API_KEY": KEY,
    "GEMINI_API_KEY": KEY,
    "OPENAI_API_KEY": KEY,
    # Only Qwen takes these.
    "OPENAI_BASE_URL": "https://dashscope.aliyuncs.com/compatible-mode/v1",
    "OPENAI_MODEL": "qwen3-coder-plus",
}
# The others pick their own. Codex's newer models have no tool that the mock can call, and opencode would pick
# one of its own service.
MODELS = {"codex": "gpt-5.5", "opencode": "anthropic/claude-sonnet-4-5"}


@pytest.fixture(scope="module")
def provider(authority):
    with serving(MockModel("api.anthropic.com", 443, authority.tls)) as provider:
        yield provider


@pytest.fixture(scope="module")
def stack(tmp_path_factory, authority, provider):
    folder = tmp_path_factory.mktemp("stack")
    with running_stack(folder, "", PATH=install.PATH, **VARIABLES, **authority.variables) as stack:
        yield stack


@pytest.fixture
def tenant(stack, provider):
    provider.requests.clear()
    tenant = Tenant(stack, network={"mode": "listed"}, monthlyUsd=100)
    yield tenant
    for session in tenant.api.items("sessions:list"):
        tenant.api.client.session(session["id"]).call("session:stop")


def new_session(tenant, adapter, **settings):
    model = MODELS.get(adapter)
    return tenant.api.create_session(adapter=adapter, model=model, permissions="allow-all", **settings)


@each_agent
@each_sandbox
def test_a_turn_is_metered_and_its_tool_finds_no_key(tenant, provider, adapter, sandbox):
    session = new_session(tenant, adapter, sandbox=sandbox)

    assert session.ask("@@ENV_a").endswith("Tool finished.")

    # In hexadecimal, since a key would be masked.
    environments = bytes.fromhex(session.shell("cat env_a.txt")["stdout"])
    assert b"daybook-stand-in-" in environments
    assert KEY.encode() not in environments
    assert provider.requests_with("@@ENV_a") == provider.requests_with("@@ENV_a", KEY)

    [ended] = session.data_of("turn.ended")
    calls = [call for call in session.data_of("model.called") if call.get("turn_id") == 0]
    streamed = (INPUT_TOKENS - CACHED_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS)
    names = ["inputTokens", "cachedTokens", "outputTokens"]
    assert [tuple(call["usage"][name] for name in names) for call in calls].count(streamed) >= 2
    assert ended["metered"]
    assert ended["usage"]["costUsd"] == pytest.approx(sum(call["usage"]["costUsd"] for call in calls))
    assert tenant.api.call("tenants:get")["spentUsd"] >= ended["usage"]["costUsd"] > 0
    assert session.data_of("fault.recorded") == []
    assert KEY not in json.dumps(session.events())


@each_agent
def test_a_cap_stops_the_turn(tenant, provider, adapter):
    session = new_session(tenant, adapter, maxUsd=0.000001)

    turn = session.ended(session.submit("@@TOOL_a"))

    assert turn["outcome"] == "failed"
    assert "the session's spending cap is reached" in turn["error"]
    assert session.data_of("model.called")
    assert provider.requests_with("tool-ran-a") == []
