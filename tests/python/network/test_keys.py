"""An agent holds stand-ins, and a real key goes only where its owner said."""

import json
import subprocess

import pytest

from .runs import (
    CURL,
    LOOPBACK_MODEL,
    OPERATORS_KEY,
    agent_runs,
    call_model,
    each_sandbox,
    refused_hosts,
)

TENANTS_KEY = "sk-dummy-of-the-tenant"
WITH_KEY = f'{CURL} -H "x-api-key: $MODEL_API_KEY"'


def unmasked(session, script):
    """A key in plain text would be masked on its way to the test."""
    return bytes.fromhex(agent_runs(session, f"({script}) 2>&1 | od -An -v -tx1")).decode(errors="replace")


def keys_in(received):
    return [request.headers["x-api-key"] for request in received]


@each_sandbox
@pytest.mark.parametrize("owner", ["operator", "tenant", "local user"])
def test_the_agent_finds_only_a_stand_in(stack, tenant, sandbox, owner):
    if owner == "tenant":
        tenant.put_secrets(MODEL_API_KEY=TENANTS_KEY)
    api = stack.api if owner == "local user" else tenant.api
    session = api.create_session(adapter="keyed", sandbox=sandbox)

    # The brackets keep the search from finding its own command line.
    places = '/proc/[0-9]*/environ /proc/[0-9]*/cmdline ~ . "$TMPDIR" "$SSL_CERT_FILE"'
    found = unmasked(session, f"grep -rhaos -e 'sk-dummy-of-th[e]' -e 'daybook-stand-i[n]' {places}")

    assert set(found.split()) == {"daybook-stand-in"}
    assert "MODEL_API_KEY" not in session.shell("env")["stdout"]


@each_sandbox
@pytest.mark.parametrize(
    ("adapter", "base"),
    [
        ("keyed", "https://models.test"),
        ("keyed", "http://private-models.test:8080"),
        ("local", "$MODEL_BASE_URL"),
    ],
)
def test_the_key_is_swapped_in_over_tls_plain_http_and_loopback(
    stack, tenant, received, sandbox, adapter, base
):
    guarded = tenant.api.create_session(adapter=adapter, sandbox=sandbox, network={"mode": "listed"})
    for session in [guarded, stack.api.create_session(adapter=adapter, sandbox=sandbox)]:
        assert "output_tokens" in agent_runs(session, call_model(base=base))

    assert keys_in(received) == [OPERATORS_KEY] * 2


def test_the_tenants_own_key_goes_in_each_credential_header_and_in_no_other(tenant, received):
    tenant.put_secrets(MODEL_API_KEY=f"{TENANTS_KEY}\r\n")
    headers = {"authorization": "Bearer ", "x-api-key": "", "x-goog-api-key": "", "x-note": ""}
    options = " ".join(f'-H "{name}: {scheme}$MODEL_API_KEY"' for name, scheme in headers.items())

    agent_runs(tenant.api.create_session(adapter="keyed"), f"{CURL} {options} https://models.test/v1/files")

    *credentials, note = (received[0].headers[name] for name in headers)
    assert credentials == [f"Bearer {TENANTS_KEY}", TENANTS_KEY, TENANTS_KEY]
    assert note.startswith("daybook-stand-in-")


def test_a_stand_in_is_worth_nothing_at_another_host_without_tls_or_in_another_run(tenant, received):
    session, other = (tenant.api.create_session(adapter="keyed") for _ in range(2))
    stand_in = agent_runs(session, 'printf "$MODEL_API_KEY"')

    agent_runs(session, call_model(base="https://gateway.test"))
    agent_runs(session, call_model(base="http://models.test"))
    agent_runs(other, f"MODEL_API_KEY={stand_in}; {call_model()}")

    assert keys_in(received) == [stand_in] * 3


def test_a_host_header_does_not_take_a_key_to_another_site(tenant, received):
    agent_runs(tenant.api.create_session(adapter="keyed"), f"{call_model()} -H 'Host: gateway.test'")

    assert received[0].headers.get_all("host") == ["models.test"]


def test_a_tenants_base_url_gets_its_own_key_and_never_the_operators(tenant, received):
    tenant.put_secrets(MODEL_BASE_URL="https://gateway.test")
    agent_runs(tenant.api.create_session(adapter="keyed"), call_model(base="$MODEL_BASE_URL"))
    tenant.put_secrets(MODEL_API_KEY=TENANTS_KEY)
    agent_runs(tenant.api.create_session(adapter="keyed"), call_model(base="$MODEL_BASE_URL"))

    without_own, with_own = keys_in(received)
    assert without_own.startswith("daybook-stand-in-")
    assert with_own == TENANTS_KEY


@each_sandbox
@pytest.mark.parametrize("url", ["http://private-models.test:8081", LOOPBACK_MODEL])
def test_a_tenants_base_url_opens_no_private_address(tenant, received, sandbox, url):
    tenant.put_secrets(MODEL_BASE_URL=url, MODEL_API_KEY=TENANTS_KEY)
    session = tenant.api.create_session(adapter="keyed", sandbox=sandbox)

    assert "private address" in agent_runs(session, call_model(base="$MODEL_BASE_URL"))
    assert received == []
    assert len(refused_hosts(session)) == 1


def test_a_lent_key_serves_only_for_calls_and_what_is_free(stack, tenant, received):
    session = tenant.api.create_session(adapter="keyed")
    free = f"{WITH_KEY} https://models.test/v1/models; {WITH_KEY} -d {{}} https://models.test/v1/messages/count_tokens"
    assert agent_runs(session, free).count("served") == 2

    for request in [
        f"{WITH_KEY} https://models.test/v1/files",
        f"{WITH_KEY} -d {{}} https://models.test/v1/messages/batches",
        f"{WITH_KEY} --path-as-is https://models.test/v1/models/../files",
        call_model("responses", background=True),
    ]:
        assert "the runner's key is lent only" in agent_runs(session, request), request
    assert len(received) == 2

    owners = stack.api.create_session(adapter="keyed")
    assert "served" in agent_runs(owners, f"{WITH_KEY} https://models.test/v1/files")


def test_an_adapter_without_key_hosts_is_not_lent_the_runners_key(stack, tenant):
    def key_in(api):
        return unmasked(api.create_session(adapter="hostless"), 'printf "$MODEL_API_KEY"')

    assert key_in(stack.api) == OPERATORS_KEY
    assert key_in(tenant.api) == ""
    tenant.put_secrets(MODEL_API_KEY=TENANTS_KEY)
    assert key_in(tenant.api) == TENANTS_KEY


def test_a_key_that_an_error_repeats_does_not_reach_the_agent(tenant):
    said = unmasked(tenant.api.create_session(adapter="keyed"), f"{call_model(test='echo')} --include")

    assert "401" in said
    assert said.endswith("*** is not valid")
    assert OPERATORS_KEY not in said


@each_sandbox
def test_a_workspaces_env_is_for_its_setup_alone(stack, received, tmp_path, sandbox):
    token = "dummy-registry-token"
    stack.api.call("secrets:put", {"name": "REGISTRY", "value": token})
    commit = "git -c user.name=A -c user.email=a@site.test commit -qm First --allow-empty"
    subprocess.run(f"git init -q && {commit}", shell=True, check=True, cwd=tmp_path)
    workspace = {
        "git": {"url": f"file://{tmp_path}"},
        "setup": f'echo "$TOKEN"; {CURL} -H "x-api-key: $TOKEN" https://gateway.test/package',
        "env": {"TOKEN": "{secret:REGISTRY}"},
        "network": {"mode": "public"},
    }
    workspace_id = stack.api.call("workspaces:createOrTouch", workspace)["id"]
    session = stack.api.create_session(workspaceId=workspace_id, sandbox=sandbox)

    assert token not in unmasked(session, "cat /proc/[0-9]*/environ")
    assert "TOKEN" not in session.shell("env")["stdout"]
    assert keys_in(received) == [token]
    assert session.data_of("shell.ran")[0]["stdout"].startswith("***\n")
    assert token not in json.dumps(session.events())
