"""Compose with a NATS and an object store of the operator's own, and what a run can do in its container."""

import json
import os
import re
import shutil
from functools import partial
from pathlib import Path

import runs
from client import Api, until
from harness import images, object_store
from harness.checkout import Checkout
from harness.sessions import new_session
from harness.stack import Stack
from harness.steps import FIXTURES, passed, run


def use_own_servers(stack: Stack) -> None:
    """Does what the manual asks of an operator."""
    nats = stack.folder / "nats"
    nats.mkdir()
    users = ("--login=nkey", "--passwords", nats / "seeds")
    (nats / "users.conf").write_text(run(os.environ["DAYBOOK_BINARY"], "admin", "nats-config", *users))
    for name, user in (("services", "daybook"), ("runner", "pool-default")):
        (nats / name).mkdir()
        shutil.copyfile(nats / "seeds" / user, nats / name / "seed")
        settings = "DAYBOOK_NATS_URL=nats://own-nats:4222\nDAYBOOK_NATS_NKEY_FILE=/run/nats/seed\n"
        (nats / name / "env").write_text(settings)
    store = {"DAYBOOK_OBJECT_STORE_URL": object_store.URL, "AWS_ENDPOINT_URL": "http://object-store:8333"}
    lines = [f"{name}={value}\n" for name, value in (store | object_store.KEYS).items()]
    (stack.folder / "object-store.env").write_text("".join(lines))

    stack.compose("build", "runner")
    image = f"{stack.name}-extended"
    images.extend(f"{stack.name}-runner", image)
    files = ["docker-compose.yml", "deploy/compose/own-nats.yaml", f"{FIXTURES}/own-servers.yaml"]
    stack.add_to_env(
        f"TEST_IMAGE={image}",
        f"COMPOSE_FILE={':'.join(str(stack.folder / file) for file in files)}",
        "COMPOSE_PROFILES=telemetry",
        "OTEL_EXPORTER_OTLP_ENDPOINT=http://collector:4318",
    )


def use_one_small_runner(stack: Stack) -> None:
    stack.add_to_env(
        "DAYBOOK_RUNNERS=1", f"DAYBOOK_RUNNER_MEMORY={runs.MEMORY_BYTES}", f"TEST_API_KEY={runs.KEY}"
    )
    config = stack.folder / "deploy/compose/daybook.toml"
    text = re.sub(r"(?<=max_disk_bytes = ).*", str(runs.MAX_DISK_BYTES), config.read_text())
    adapter = [f"{key} = {json.dumps(value)}\n" for key, value in runs.ADAPTER.items()]
    config.write_text(text + "[adapters.interpreter]\n" + "".join(adapter))


def traces_reach_the_collector(stack: Stack, api: Api) -> None:
    senders = [stack.addresses(service) for service in ("gateway", "projector", "runner")]

    def all_have_sent() -> bool:
        new_session(api).ask("hello")
        lines = stack.compose("logs", "--no-log-prefix", "collector").splitlines()
        return all(any(f"/v1/traces from {address}" in lines for address in own) for own in senders)

    until("traces from all three services", all_have_sent, 40)
    passed("all three services send traces to the profile's collector")


def test(folder: Path) -> None:
    with Stack(folder, Checkout.current()) as stack:
        use_own_servers(stack)
        use_one_small_runner(stack)
        stack.compose("up", "--detach", "own-nats", "object-store", "neighbour", "collector")
        api = stack.up("gateway", "projector", "runner")
        object_store.holds_checkpoints(api, partial(stack.compose, "exec", "-T", "object-store"))
        assert "nats" not in stack.compose("ps", "--all", "--services").split()
        assert new_session(api).shell("cat /run/nats/seed")["exitCode"] != 0
        passed("every service logs in to the operator's NATS with an nkey, which no run can read")
        runs.test(api, *stack.addresses("neighbour"))
        traces_reach_the_collector(stack, api)
