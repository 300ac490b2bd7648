"""A run reaches its own servers, and neither a private neighbour nor another run."""

import json
import shlex
import subprocess

import pytest

from harness import until

from .private import address_of
from .runs import CURL, PROGRAMS, agent_runs, each_sandbox, fetch, refused_hosts, shell_runs, step
from .servers import neighbour_on

NEIGHBOUR, NEIGHBOUR_V6 = "10.9.0.5", "fd00:9::5"
SERVE = f"python3 {PROGRAMS}/own_servers.py serve"
VISIT = f"python3 {PROGRAMS}/own_servers.py visit"
OWN_SERVERS = ["v4", "v6", "any-v4", "any-v6", "relative", "mkdtemp", "abstract"]
UNTIL_SERVING = "until [ -e servers.json ]; do sleep 0.05; done"


def try_routes(port):
    return "; ".join(
        f"python3 {PROGRAMS}/routes.py {address} {port}" for address in [NEIGHBOUR, NEIGHBOUR_V6]
    )


def proxy_port(session):
    return int(agent_runs(session, "echo ${HTTPS_PROXY##*:}"))


def start_servers(session):
    """They are the agent's children, and so outlive the turn."""
    return agent_runs(session, f"{SERVE} >/dev/null 2>&1 & {UNTIL_SERVING}; cat servers.json")


@each_sandbox
def test_with_an_open_network_every_route_that_the_kernel_has_works(stack, contacted, sandbox):
    unconfined = subprocess.check_output(try_routes(80), shell=True, text=True)
    assert {"tcp", "mapped", "udp"} <= set(unconfined.split())

    assert agent_runs(stack.api.create_session(sandbox=sandbox), try_routes(80)) == unconfined
    assert set(contacted) == {NEIGHBOUR, NEIGHBOUR_V6}


@each_sandbox
@pytest.mark.parametrize("runs", [agent_runs, shell_runs])
def test_no_route_around_the_proxy_reaches_a_neighbour(tenant, contacted, sandbox, runs):
    session = tenant.api.create_session(sandbox=sandbox)
    port = proxy_port(session)

    with neighbour_on(port) as contacted_on_proxys_port:
        assert runs(session, f"{try_routes(80)}; {try_routes(port)}") == ""

    assert contacted + contacted_on_proxys_port == []
    assert "welcome" not in runs(session, f"{CURL} --noproxy '*' http://site.test/")
    if sandbox == "landlock":
        assert refused_hosts(session) == [NEIGHBOUR, f"[{NEIGHBOUR_V6}]", address_of("site.test")]
        assert "HTTPS_PROXY" in session.data_of("network.refused")[0]["reason"]


@each_sandbox
def test_the_proxy_reaches_no_private_address_however_it_is_spelled(tenant, contacted, sandbox):
    session = tenant.api.create_session(sandbox=sandbox)
    names = ["neighbour.test", "NEIGHBOUR.test.", "v6.neighbour.test", "link-local.test"]
    addresses = [NEIGHBOUR, "168361989", "0xa.9.5", f"[::ffff:{NEIGHBOUR}]", f"[{NEIGHBOUR_V6}]"]

    for host in names + addresses:
        # curl would correct the spelling in a URL.
        plain = f"{fetch('http://site.test/')} --request-target {shlex.quote(f'http://{host}/')}"
        tunnel = f"{fetch('http://site.test/')} --verbose -p --connect-to {shlex.quote(f'::{host}:80')}"
        for script in [plain, tunnel]:
            assert "is a private address, and is not in the tenant's network.allow" in agent_runs(
                session, script
            ), script

    assert agent_runs(session, fetch("http://mixed.test/")) == "welcome\n"
    assert contacted == []


def test_only_the_tenants_list_opens_a_private_address(tenant, contacted):
    tenant.change(
        network={"mode": "public", "allow": [f"{NEIGHBOUR}:80", "intranet.test", "link-local.test"]}
    )
    session = tenant.api.create_session()

    assert (
        agent_runs(session, fetch("http://neighbour.test/", "https://intranet.test/")) == "neighbourwelcome\n"
    )
    for url in ["http://neighbour.test:81/", "http://v6.neighbour.test/", "http://link-local.test/"]:
        assert "private address" in agent_runs(session, fetch(url)), url
    own_list = tenant.api.create_session(network={"mode": "listed", "allow": ["v6.neighbour.test"]})
    assert "private address" in agent_runs(own_list, fetch("http://v6.neighbour.test/"))
    assert contacted == [NEIGHBOUR]


@each_sandbox
def test_the_agent_and_the_shell_reach_the_agents_servers(tenant, sandbox):
    session = tenant.api.create_session(sandbox=sandbox)
    port = json.loads(start_servers(session))["any-v6"][1][1]

    for runs in [agent_runs, shell_runs]:
        assert runs(session, VISIT).split() == OWN_SERVERS
        assert runs(session, f"{CURL} --http0.9 http://localhost:{port}/ 2>&-") == "own"
    assert refused_hosts(session) == []


@each_sandbox
def test_the_agent_reaches_the_shells_servers(tenant, sandbox):
    session = tenant.api.create_session(sandbox=sandbox)
    turn = session.submit(step(f"{UNTIL_SERVING}; {VISIT}; touch visited"))
    session.shell(f"{SERVE} & until [ -e visited ]; do sleep 0.05; done; kill $!")

    assert session.reply(turn).split() == OWN_SERVERS


@each_sandbox
@pytest.mark.parametrize("others_sandbox", ["bubblewrap", "landlock"])
@pytest.mark.parametrize("is_other_open", [False, True])
def test_another_runs_servers_and_proxy_are_out_of_reach(
    stack, tenant, sandbox, others_sandbox, is_other_open
):
    others_api = stack.api if is_other_open else tenant.api
    other = others_api.create_session(adapter="keyed", sandbox=others_sandbox)
    servers = start_servers(other)
    session = tenant.api.create_session(sandbox=sandbox, network={"mode": "listed"})

    assert agent_runs(session, f"echo {shlex.quote(servers)} >servers.json; {VISIT}") == ""
    port = json.loads(servers)["v4"][1][1]
    for host in ["127.0.0.1", "localhost", "0.0.0.0"]:
        assert "Daybook: " in agent_runs(session, fetch(f"http://{host}:{port}/"))
    through_others = f"{fetch('http://site.test/')} --proxy 127.0.0.1:{proxy_port(other)}"
    assert "welcome" not in agent_runs(session, through_others)
    assert agent_runs(other, through_others) == "welcome\n"


def test_a_landlock_runs_proxy_serves_no_other_program_on_the_machine(tenant):
    session = tenant.api.create_session(sandbox="landlock")
    script = f"{fetch('http://site.test/')} --proxy 127.0.0.1:{proxy_port(session)}"

    assert subprocess.run(script, shell=True, capture_output=True).stdout == b""
    assert agent_runs(session, script) == "welcome\n"


@each_sandbox
def test_a_port_that_a_run_gave_up_is_no_way_to_its_next_owner(tenant, sandbox):
    session, other = (tenant.api.create_session(sandbox=sandbox) for _ in range(2))
    port = {"bubblewrap": 18090, "landlock": 18091}[sandbox]
    visit = f"{CURL} -o /dev/null -w '%{{http_code}}' http://127.0.0.1:{port}/ 2>&-"
    serve = f"python3 -m http.server -b 127.0.0.1 {port} >/dev/null 2>&1 & echo $! >pid"
    agent_runs(session, serve)
    until("its own server", lambda: agent_runs(session, visit) == "200")
    agent_runs(session, f"kill $(cat pid); while {visit}; do :; done")

    agent_runs(other, serve)
    until("the other's server", lambda: agent_runs(other, visit) == "200")

    assert agent_runs(session, visit) == "000"
