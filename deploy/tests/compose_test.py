"""docker-compose.yml, from the first `up` to a `down` and another `up`."""

import json
import os
import secrets
import sys
import tempfile
from pathlib import Path

from client import Api, Json, Session, data_of, until
from harness import images
from harness.sessions import new_session
from harness.steps import passed, run
from harness.subscriber import Subscriber

AGENT_KEY = "a-key-from-the-env-file"
COLLECTOR = "http://collector:4318"


class Stack:
    """A copy of the Compose project, under a name of its own and on free ports."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = f"daybook-test-{secrets.token_hex(3)}"
        images.copy_checkout(folder)
        settings = {"PREBUILT": images.PREBUILT, "AGENTS": "", "PORT": "0", "NATS_PORT": "0"}
        lines = [f"DAYBOOK_{name}={value}" for name, value in (settings | images.stand_ins()).items()]
        self.add_to_env(*lines, f"TEST_API_KEY={AGENT_KEY}")
        with (folder / "deploy/compose/daybook.toml").open("a") as config:
            # It starts only if it was given the key.
            command = ["sh", "-c", f'test "$TEST_API_KEY" = {AGENT_KEY} && exec daybook internal demo']
            config.write(f'[adapters.keyed]\ncommand = {json.dumps(command)}\npass_env = ["TEST_API_KEY"]\n')

    def add_to_env(self, *lines: str) -> None:
        with (self.folder / ".env").open("a") as env:
            print(*lines, sep="\n", file=env)

    def compose(self, *arguments: str) -> str:
        # The user's own settings would win over the test's .env.
        env = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith(("DAYBOOK_", "COMPOSE_", "OTEL_"))
        }
        project = ("--project-name", self.name, "--project-directory", str(self.folder))
        return run("docker", "compose", "--progress=quiet", *project, *arguments, env=env)

    def up(self, *options: str) -> Api:
        self.compose("up", "--detach", "--wait", "--wait-timeout", "180", *options)
        address = self.compose("port", "gateway", "7410")
        return Api(f"http://{address}", self.credential("rpc-token"), retries=True)

    def credential(self, name: str) -> str:
        return self.compose("exec", "-T", "gateway", "cat", f"/run/daybook/{name}")

    def subscriber(self, password: str, tenant: str = "default") -> Subscriber:
        return Subscriber(int(self.compose("port", "nats", "4222").split(":")[1]), tenant, password)

    def containers(self, *services: str) -> list[Json]:
        found: list[Json] = json.loads(run("docker", "inspect", *self.compose("ps", "-q", *services).split()))
        return found

    def addresses(self, service: str) -> list[str]:
        networks = self.containers(service)[0]["NetworkSettings"]["Networks"]
        return [network["IPAddress"] for network in networks.values()]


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
    assert session.shell(connect("nats", 4222))["exitCode"] == 0
    assert session.shell(connect(postgres, 5432))["exitCode"] != 0
    assert stack.compose("exec", "-T", "runner", "ls", "/run/daybook") == "nats-url"
    assert session.shell("cat /run/daybook/nats-url")["exitCode"] != 0
    assert session.shell("id -u")["stdout"].strip() == "10001"
    passed("an agent is not root, and reaches neither Postgres nor the runner's credentials")


def runners_scale(stack: Stack) -> None:
    api = stack.up("--scale", "runner=2")
    until("two runners", lambda: len(api.call("runners:list")["items"]) == 2)
    # More than one runner has slots for.
    sessions = [new_session(api) for _ in range(12)]
    turns = [session.submit("hello") for session in sessions]
    assert all(
        session.ended(turn)["outcome"] == "done" for session, turn in zip(sessions, turns, strict=True)
    )
    used = {ready["runner"] for session in sessions for ready in session.data_of("run.ready")}
    assert len(used) == 2, used
    passed("--scale runner=2 shares 12 sessions between two runners")


def a_change_of_settings_loses_no_run(stack: Stack, session: Session) -> None:
    stack.add_to_env("DAYBOOK_SUBSCRIBERS=default acme:audit", f"OTEL_EXPORTER_OTLP_ENDPOINT={COLLECTOR}")
    session.api = stack.up()
    assert [end["reason"] for end in session.data_of("run.ended")] == ["drained", "drained"]
    stack.subscriber(stack.credential("tenant-acme"), "acme")
    passed("`up` applies a changed .env, and runners hand their sessions over first")


def traces_reach_the_collector(stack: Stack, api: Api) -> None:
    collector = f"{stack.name}-collector"
    images.extend(f"{stack.name}-runner", "collector", collector)
    stack.add_to_env(f"DAYBOOK_COLLECTOR_IMAGE={collector}")
    try:
        stack.up("collector")
        senders = [stack.addresses(service) for service in ("gateway", "projector", "runner")]

        def all_have_sent() -> bool:
            new_session(api).ask("hello")
            lines = stack.compose("logs", "--no-log-prefix", "collector").splitlines()
            return all(any(f"/v1/traces from {address}" in lines for address in own) for own in senders)

        until("traces from all three services", all_have_sent, 40)
    finally:
        stack.compose("rm", "--stop", "--force", "collector")
        run("docker", "rmi", collector)
    passed("all three services send traces to the profile's collector")


def test(stack: Stack) -> None:
    api = stack.up()
    passed("built, and every service is healthy")
    command = ("daybook", "run", "--no-workspace", "--permissions", "allow-all", "hello")
    assert "demo agent" in stack.compose("exec", "-T", "gateway", *command)
    new_session(api, adapter="keyed").ask("hello")
    passed("the CLI runs a demo turn, and a key in .env reaches the agent that names it")

    session, password = new_session(api), stack.credential("tenant-default")
    a_subscriber_sees_a_turn(stack, session, password)
    only_two_ports_are_published(stack)
    agents_are_confined(stack, session)
    runners_scale(stack)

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
    traces_reach_the_collector(stack, session.api)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        stack = Stack(Path(folder))
        try:
            test(stack)
        except Exception:
            print(stack.compose("logs", "--tail", "30"), file=sys.stderr)
            raise
        finally:
            stack.compose("down", "--volumes")
            if built := run("docker", "images", "--format={{.Repository}}", f"{stack.name}-*").split():
                run("docker", "rmi", *built)


if __name__ == "__main__":
    main()
