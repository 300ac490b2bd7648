"""docker-compose.yml as it ships, from the first `up` to a `down` and another `up`."""

from pathlib import Path

from client import Api, Session, data_of, until
from harness.checkout import Checkout
from harness.sessions import new_session
from harness.stack import Stack
from harness.steps import failure_of, passed


def a_subscriber_sees_a_turn(stack: Stack, session: Session, password: str) -> None:
    subscriber = stack.subscriber(password)
    before = len(session.events())
    assert 'You said: "hello"' in session.ask("hello")
    events = session.events()[before:]
    until("the subscriber to get the turn", lambda: events[-1] in subscriber.events(session.id))
    seen = [event for event in subscriber.events(session.id) if int(event["sequence"]) > before]
    assert seen[: len(events)] == events and data_of("turn.ended", seen)
    passed(f"a subscriber outside Docker saw the {len(events)} events of a turn, in order")


def only_two_ports_are_published(stack: Stack) -> None:
    published = {
        (container["Config"]["Labels"]["com.docker.compose.service"], port, binding["HostIp"])
        for container in stack.containers()
        for port, bindings in container["NetworkSettings"]["Ports"].items()
        for binding in bindings or []
    }
    assert published == {("gateway", "7410/tcp", "127.0.0.1"), ("nats", "4222/tcp", "127.0.0.1")}, published
    passed("only the gateway and NATS are published, on loopback")


def agents_are_confined(stack: Stack, session: Session) -> None:
    def connect(host: str, port: int) -> str:
        return f"timeout 3 bash -c 'exec 3<>/dev/tcp/{host}/{port}'"

    [postgres] = stack.addresses("postgres")
    stack.compose("exec", "-T", "gateway", "sh", "-c", connect(postgres, 5432))
    failure_of(lambda: stack.compose("exec", "-T", "runner", "sh", "-c", connect(postgres, 5432)))
    nats = stack.compose("exec", "-T", "runner", "getent", "hosts", "nats").split()[0]
    stack.compose("exec", "-T", "runner", "sh", "-c", connect(nats, 4222))
    assert "Network is unreachable" in session.shell(connect(nats, 4222))["stderr"]
    assert stack.compose("exec", "-T", "runner", "ls", "/run/daybook") == "nats-url"
    assert session.shell("cat /run/daybook/nats-url")["exitCode"] != 0
    assert session.shell("id -u")["stdout"].strip() == "10001"
    passed(
        "a runner cannot reach Postgres, and an agent is not root and reaches neither NATS nor its password"
    )


def four_runners_share_the_work(api: Api) -> None:
    until("four runners", lambda: len(api.items("runners:list")) == 4)
    assert [runner["maxRuns"] for runner in api.items("runners:list")] == [1] * 4
    # More than there are runners.
    sessions = [new_session(api) for _ in range(12)]
    turns = [session.submit("hello") for session in sessions]
    assert all(
        session.ended(turn)["outcome"] == "done" for session, turn in zip(sessions, turns, strict=True)
    )
    used = {ready["runner"] for session in sessions for ready in session.data_of("run.ready")}
    assert len(used) == 4, used
    passed("four exclusive runners share 12 sessions")


def a_change_of_settings_loses_no_run(stack: Stack, session: Session) -> None:
    stack.add_to_env("DAYBOOK_SUBSCRIBERS=default acme:audit")
    session.api = stack.up()
    assert [end["reason"] for end in session.data_of("run.ended")] == ["drained", "drained"]
    stack.subscriber(stack.credential("tenant-acme"), "acme")
    passed("`up` applies a changed .env, and runners hand their sessions over first")


def from_up_to_down_and_up(stack: Stack) -> None:
    api = stack.up()
    passed("built, and every service is healthy")
    command = ("daybook", "run", "--no-workspace", "--permissions", "allow-all", "hello")
    assert "demo agent" in stack.compose("exec", "-T", "gateway", *command)
    passed("the CLI runs a demo turn")
    four_runners_share_the_work(api)

    session, password = new_session(api), stack.credential("tenant-default")
    a_subscriber_sees_a_turn(stack, session, password)
    only_two_ports_are_published(stack)
    agents_are_confined(stack, session)

    assert session.shell("echo kept >note.txt")["exitCode"] == 0
    before = session.events()
    stack.compose("down")
    # With the old token and password.
    session.api = Api(stack.up().url, api.token, retries=True)
    assert session.events()[: len(before)] == before
    a_subscriber_sees_a_turn(stack, session, password)
    assert session.shell("cat note.txt")["stdout"] == "kept\n"
    assert [end["reason"] for end in session.data_of("run.ended")] == ["drained"]
    passed("credentials, events and files survive down and up")
    a_change_of_settings_loses_no_run(stack, session)


def test(folder: Path) -> None:
    with Stack(folder, Checkout.current()) as stack:
        from_up_to_down_and_up(stack)
