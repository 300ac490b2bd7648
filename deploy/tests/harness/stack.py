"""A copy of the Compose project, under a name of its own and on free ports."""

import json
import os
import secrets
import sys
from pathlib import Path
from types import TracebackType
from typing import Self

from client import Api, Json

from . import images
from .checkout import PREBUILT, Checkout
from .steps import run
from .subscriber import Subscriber


class Stack:
    """Removed when its `with` ends, after showing what went wrong in it."""

    def __init__(self, folder: Path, checkout: Checkout) -> None:
        self.folder = folder
        self.name = f"daybook-test-{secrets.token_hex(3)}"
        checkout.copy_to(folder)
        settings = {"PREBUILT": PREBUILT, "AGENTS": "", "PORT": "0", "NATS_PORT": "0"}
        lines = [f"DAYBOOK_{name}={value}" for name, value in (settings | images.stand_ins()).items()]
        self.add_to_env(*lines)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if error:
            print(self.compose("logs", "--tail", "30"), file=sys.stderr)
        self.compose("--profile=telemetry", "down", "--volumes")
        if built := run("docker", "images", "--format={{.Repository}}", f"{self.name}-*").split():
            run("docker", "rmi", *built)
        # Those that a second build took the names from.
        run("docker", "image", "prune", "--force", f"--filter=label=com.docker.compose.project={self.name}")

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
