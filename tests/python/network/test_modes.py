"""What each `network.mode` lets through the proxy, and how a refusal is told."""

import base64
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Refused, until

from .private import serving
from .runs import (
    CURL,
    OPERATORS_KEY,
    Tenant,
    agent_runs,
    call_model,
    each_sandbox,
    fetch,
    refused_hosts,
    shell_runs,
    start_stack,
    step,
)
from .servers import OuterProxy

WELCOME = "welcome\n"


@pytest.fixture
def repository(tmp_path):
    """The `git` of a workspace."""
    commit = "git -c user.name=A -c user.email=a@site.test commit -qm First --allow-empty"
    subprocess.run(f"git init -q && {commit}", shell=True, check=True, cwd=tmp_path)
    return {"url": f"file://{tmp_path}"}


@each_sandbox
def test_public_hosts_are_reached_by_default(tenant, sandbox):
    session = tenant.api.create_session(sandbox=sandbox)
    urls = ["http://site.test/", "https://site.test/", "https://v6.site.test/", "http://[2001:db8::10]/"]

    assert agent_runs(session, fetch(*urls)) == WELCOME * 4
    assert "cannot reach unknown.test:80" in agent_runs(session, fetch("http://unknown.test/"))
    assert refused_hosts(session) == []


@each_sandbox
def test_listed_refuses_the_rest_and_says_so_once_for_a_host_in_a_turn(tenant, sandbox):
    session = tenant.api.create_session(sandbox=sandbox, network={"mode": "listed", "allow": ["*.site.test"]})
    reason = "other.test:443 is not in the session's network.allow, and its network.mode is `listed`"

    assert agent_runs(session, fetch("https://docs.site.test/")) == WELCOME
    urls = ["https://other.test/", "https://other.test/", "http://other.test/", "http://site.test/"]
    said = agent_runs(session, f"{fetch(*urls)} --include")
    agent_runs(session, fetch("https://other.test/"))

    assert said.count(f"403 Daybook: {reason}") == 2
    assert '"message":"Daybook: site.test:80 is not in the session' in said
    refusals = session.data_of("network.refused")
    assert refusals[0] == {"turn_id": 1, "host": "other.test", "port": 443, "reason": reason}
    assert [(each["turn_id"], each["host"]) for each in refusals[1:]] == [(1, "site.test"), (2, "other.test")]


def test_a_session_cannot_be_wider_than_its_tenant(tenant):
    for network in [{"mode": "open"}, {"mode": "listed", "allow": ["10.9.0.5"]}]:
        with pytest.raises(Refused, match=r"40301.*tenant's"):
            tenant.api.create_session(network=network)


@each_sandbox
def test_ask_remembers_an_approval_across_runs_and_a_rejection_for_the_turn(tenant, sandbox):
    session = tenant.api.create_session(sandbox=sandbox, network={"mode": "ask", "allow": ["docs.site.test"]})
    assert agent_runs(session, fetch("https://docs.site.test/")) == WELCOME

    def answered(decision):
        turn = session.submit(step(fetch("http://site.test/", "http://site.test/")))
        approval = session.pending()
        assert approval["title"] == "Connect to site.test:80"
        session.decide(approval, decision)
        return session.reply(turn)

    assert answered("rejected").count("with the network.mode `ask` it was not approved") == 2
    assert answered("approved") == WELCOME * 2
    session.call("session:stop")
    assert agent_runs(session, fetch("http://site.test/")) == WELCOME
    assert len(session.data_of("interaction.opened")) == 2


def test_a_rule_answers_for_a_host(tenant):
    rules = {"allow": ["WebFetch(domain:site.test)"], "deny": ["WebFetch(domain:other.test)"]}
    session = tenant.api.create_session(network={"mode": "ask"}, rules=rules)

    assert agent_runs(session, fetch("http://site.test/")) == WELCOME
    assert "it was not approved" in agent_runs(session, fetch("http://other.test/"))
    assert [each["rule"] for each in session.data_of("interaction.resolved")] == rules["allow"] + rules[
        "deny"
    ]


def test_ask_takes_several_hosts_at_once_and_never_opens_a_private_one(tenant, contacted):
    session = tenant.api.create_session(network={"mode": "ask"})
    hosts = ["site.test", "other.test", "neighbour.test"]
    turn = session.submit(step("".join(f"{fetch(f'http://{host}/')} & " for host in hosts) + "wait"))

    until("three approvals", lambda: len(session.call("interactions:listPending")) == 3)
    for approval in session.call("interactions:listPending"):
        session.decide(approval, "approved")

    assert session.reply(turn).count(WELCOME) == 2
    assert (refused_hosts(session), contacted) == (["neighbour.test"], [])


def test_an_approval_that_its_turn_left_open_is_asked_again(tenant):
    session = tenant.api.create_session(network={"mode": "ask"})
    session.submit(step(f"{fetch('http://site.test/')} >/dev/null 2>&1 &") + "\nhang")
    session.pending()
    session.call_agent("prompts:cancel")
    assert session.ended(0)["outcome"] == "cancelled"
    assert session.call("interactions:listPending") == []

    turn = session.submit(step(fetch("http://site.test/")))
    session.decide(session.pending(), "approved")
    assert session.reply(turn) == WELCOME


def test_a_shell_command_asks_too(tenant):
    session = tenant.api.create_session(network={"mode": "ask"})
    with ThreadPoolExecutor() as threads:
        said = threads.submit(shell_runs, session, fetch("http://site.test/"))
        asked = until("an approval", lambda: said.done() or session.call("interactions:listPending"))
        assert not said.done(), said.result()
        session.decide(asked[0], "approved")
        assert said.result() == WELCOME


@each_sandbox
def test_setup_asks_under_its_workspaces_network(stack, repository, sandbox):
    setup = f"{fetch('https://site.test/')} >fetched"
    workspace = {"git": repository, "setup": setup, "network": {"mode": "ask"}}
    workspace_id = stack.api.call("workspaces:createOrTouch", workspace)["id"]
    session = stack.api.create_session(workspaceId=workspace_id, sandbox=sandbox, prompt="sh cat fetched")

    session.decide(session.pending(), "approved")

    assert session.reply(0) == WELCOME


@each_sandbox
def test_a_change_to_the_tenant_holds_for_a_live_run(tenant, sandbox):
    session = tenant.api.create_session(sandbox=sandbox)
    assert agent_runs(session, fetch("http://site.test/")) == WELCOME

    tenant.change(network={"mode": "listed", "allow": ["intranet.test"]})

    refusal = "site.test:80 is not in the tenant's network.allow"
    until("the refusal", lambda: refusal in agent_runs(session, fetch("http://site.test/")))
    assert agent_runs(session, fetch("http://intranet.test/")) == WELCOME
    assert len(session.data_of("run.ready")) == 1


@each_sandbox
@pytest.mark.parametrize("runs", [agent_runs, shell_runs])
def test_a_change_from_or_to_open_holds_from_the_next_command(tenant, sandbox, runs):
    session = tenant.api.create_session(sandbox=sandbox)
    for mode in ["public", "open", "public"]:
        tenant.change(network={"mode": mode})
        said = runs(session, f"{CURL} --noproxy '*' http://intranet.test/")
        assert (said == WELCOME) == (mode == "open"), said


@pytest.mark.parametrize("url", ["http://intranet.test/", "https://intranet.test/"])
def test_a_connection_that_is_kept_alive_loses_a_host_that_is_taken_away(tenant, url):
    tenant.change(network={"mode": "public", "allow": ["intranet.test"]})
    session = tenant.api.create_session()
    # One curl, so that its requests share a connection.
    turn = session.submit(step(f"{fetch(f'{url}?[1-300]')} --rate 10/s --fail --fail-early >pages; echo $?"))
    until("the first page", lambda: "welcome" in shell_runs(session, "cat pages"))

    tenant.change(network={"mode": "public"})

    assert not session.reply(turn).startswith("0")
    assert refused_hosts(session) == ["intranet.test"]


def test_the_proxy_goes_through_the_runners_own(tmp_path, authority, received, contacted):
    url = "http://runner:dummy-password@outer-proxy.test:3128"
    variables = {"HTTPS_PROXY": url, "HTTP_PROXY": url, "NO_PROXY": "other.test,127.0.0.1"}
    with serving(OuterProxy()) as outer, start_stack(tmp_path, authority, **variables) as stack:
        session = Tenant(stack).api.create_session(adapter="keyed")

        urls = ["https://site.test/", "http://hidden.test/", "https://other.test/"]
        assert agent_runs(session, fetch(*urls)) == WELCOME * 3
        assert "private address" in agent_runs(session, fetch("http://neighbour.test/"))
        agent_runs(session, call_model())
        assert "outer-proxy" not in agent_runs(session, "env")

    targets = ["CONNECT site.test:443", "GET http://hidden.test/", "CONNECT models.test:443"]
    credential = f"Basic {base64.b64encode(b'runner:dummy-password').decode()}"
    assert outer.requests == [(target, credential) for target in targets]
    assert [request.headers["x-api-key"] for request in received] == [OPERATORS_KEY]
    assert contacted == []


def test_a_runner_with_no_sandbox_takes_only_open_sessions_and_says_why(tmp_path, authority):
    with start_stack(tmp_path, authority, 'runner.sandboxes = ["none"]') as stack:
        tenant = Tenant(stack)
        guarded = tenant.api.create_session(prompt="say started")

        fault = until("a fault", lambda: guarded.data_of("fault.recorded"))[0]
        assert "network" in fault["reason"]
        assert guarded.call("session:read")["waiting"]["reason"] == "no_runner"
        assert stack.api.create_session().ask("say open") == "open"
        assert guarded.data_of("run.ready") == []

        tenant.change(network={"mode": "open"})
        assert guarded.reply(0) == "started"
