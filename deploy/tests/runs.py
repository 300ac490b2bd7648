"""What a run can and cannot do in a real container, for Compose and the chart alike. It needs a default
pool of one runner, with the settings below, on which `neighbour` is the name of fixtures/neighbour.py."""

import json

from client import Api, Json, Session, until
from harness.sessions import new_session, output_of
from harness.steps import passed

KEY = "the-real-key-of-the-tests"
MEMORY_BYTES = 2**30
# What the chart makes of a diskLimit of 1Gi.
MAX_DISK_BYTES = 2**30 * 4 // 5
ADAPTER: Json = {
    "command": ["python3", "/opt/fixtures/interpreter.py"],
    "pass_env": ["TEST_API_KEY"],
    "key_hosts": ["neighbour:8443"],
}

HOG = f"b'x' * {2 * MEMORY_BYTES}"
LIST_TRACES = "find /tmp /dev/shm -mindepth 1; tail -qn+2 /proc/sysvipc/*; pgrep -l sleep"


def interpreter(api: Api) -> Session:
    return new_session(api, adapter="interpreter")


def as_agent(session: Session, command: str) -> str:
    return session.ask(f"sh({command!r})")


def a_private_neighbour_stays_unreached(api: Api, address: str) -> None:
    routes = f"python3 /opt/fixtures/routes.py {address}"
    session = interpreter(api)
    assert as_agent(session, routes) == output_of(session, routes) == ""
    for host in (address, "neighbour"):
        fetch = f"curl --silent --output /dev/null --write-out '%{{http_code}} %{{http_connect}}' {host}:8080"
        assert as_agent(session, fetch) == "403 000"
        assert as_agent(session, f"{fetch} --proxytunnel") == "000 403"
    refused = {refusal["host"] for refusal in session.data_of("network.refused")}
    assert refused == {address, "neighbour"}, refused

    # Without the guard, the same routes do lead there.
    api.call("tenants:put", {"id": "open", "network": {"mode": "open"}})
    unguarded = new_session(api.with_token("admin", "read", "write", "exec", "approve", tenant="open"))

    def heard() -> list[str]:
        return sorted(json.loads(output_of(unguarded, "curl --silent neighbour:8081")))

    assert heard() == []
    sent = sorted(output_of(unguarded, routes).split())
    # Not every kernel has MPTCP.
    assert {"tcp", "udp", "fast-open"} <= set(sent), sent
    until("the neighbour to hear them", lambda: heard() == sent)
    passed(f"a private neighbour is reached neither through the proxy nor by {', '.join(sent)}")


def a_stand_in_key_works(api: Api) -> None:
    session = interpreter(api)
    # Reversed, so that the real one would not be masked.
    stand_in = as_agent(session, "python3 -c \"print('$TEST_API_KEY'[::-1])\"").strip()[::-1]
    assert stand_in and KEY not in stand_in
    request = """-H "x-api-key: $TEST_API_KEY" --json '{"model": "m"}'"""
    answer = as_agent(session, f"curl -sS {request} https://neighbour:8443/v1/messages")
    assert '"type": "message"' in answer, answer
    [called] = session.data_of("model.called")
    assert (called["usage"]["inputTokens"], called["usage"]["outputTokens"]) == (12, 3), called
    environments = "cat /proc/[0-9]*/environ 2>/dev/null | grep -ac real-key-of"
    assert as_agent(session, environments) == "0\n"
    passed("an agent's stand-in key works over TLS, its call is counted, and it cannot read the real key")


def a_build_works(api: Api) -> None:
    printed = output_of(new_session(api), "python3 /opt/fixtures/build.py")
    assert printed.split() == ["tmpfile", "pool", "shm", "git-lfs", "chromium"]
    passed("a build uses /tmp, /dev/shm, a process pool, git-lfs, and Chromium on a server of its own")


def the_next_run_reads_nothing_of_the_last(api: Api) -> None:
    last = interpreter(api)
    leave = "echo decoy | tee file ~/file /tmp/file /dev/shm/file; mkdir -m 0 /tmp/locked; ipcmk -M 4096"
    as_agent(last, f"{leave}; setsid sleep 86400 >/dev/null 2>&1 &")
    traces = as_agent(last, LIST_TRACES)
    assert all(each in traces for each in ("/tmp/file", "/dev/shm/file", " 4096 ", "sleep")), traces
    path = output_of(last, "pwd")

    following = interpreter(api)
    assert as_agent(following, LIST_TRACES) == ""
    assert output_of(following, "pwd") == path
    assert as_agent(following, "grep -rs decoy . ~ /var/lib/daybook /var/lib/daybook/runner/sessions") == ""
    assert last.data_of("run.ready")[0]["runner"] == following.data_of("run.ready")[0]["runner"]
    assert output_of(last, "cat file") == "decoy\n"
    passed("the next run in a container has the same path, and reads nothing of the last")


def a_run_is_stopped_at_its_limits(api: Api) -> None:
    session = interpreter(api)
    excesses = {
        "runner.max_disk_bytes": f"head -c {MAX_DISK_BYTES + 2**20} /dev/zero >/tmp/filler",
        "runner.max_processes": "for n in $(seq 4100); do sleep 86400 & done",
    }
    for setting, command in excesses.items():
        script = f"echo {setting} >file; {command}; sleep 86400"
        turn = session.ended(session.submit(f"sh({script!r})"))
        assert setting in turn["error"], turn
        assert output_of(session, "cat file") == f"{setting}\n"
    assert len({ready["runner"] for ready in session.data_of("run.ready")}) == 1
    passed("a run past its disk or its processes is stopped, saved and told why, and its runner goes on")


def a_kill_for_memory_is_named(api: Api) -> None:
    session = interpreter(api)
    turn = session.ended(session.submit(HOG))
    if turn["outcome"] == "interrupted" and session.data_of("run.ended")[0]["reason"] == "lost":
        assert as_agent(session, "echo on") == "on\n"
        passed("this engine kills a whole container for memory, and the session goes on")
        return
    assert "ran out of memory" in turn["error"], turn

    session = interpreter(api)
    command = f'python3 -c "{HOG}"'
    as_agent(session, command)
    assert "ran out of memory" in session.shell(command)["stderr"]
    as_agent(session, "true")
    [fault] = session.data_of("fault.recorded")
    assert "ran out of memory" in fault["reason"], fault
    passed("an agent, a program of its turn and a shell command that are killed for memory each say so")


def test(api: Api, neighbour: str) -> None:
    a_private_neighbour_stays_unreached(api, neighbour)
    a_stand_in_key_works(api)
    a_build_works(api)
    the_next_run_reads_nothing_of_the_last(api)
    a_run_is_stopped_at_its_limits(api)
    a_kill_for_memory_is_named(api)
