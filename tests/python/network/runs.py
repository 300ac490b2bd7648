"""How these tests start a stack, and what they have its runs do."""

import json
import os
import shlex
import sys
import uuid
from contextlib import AbstractContextManager
from pathlib import Path

import pytest

from harness import SCRIPTED_AGENT, Api, Json, Session, Stack, running_stack

from .private import Authority
from .provider import PATHS

PROGRAMS = Path(__file__).with_name("programs")
OPERATORS_KEY = "sk-dummy-of-the-operator"
LOOPBACK_MODEL = "http://127.0.0.1:18081"
CURL = "curl --silent --show-error --max-time 60"

each_sandbox = pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])


def adapter(name: str, settings: str = "") -> str:
    return f"""
        [adapters.{name}]
        command = [{json.dumps(str(SCRIPTED_AGENT))}]
        read = [{json.dumps(str(PROGRAMS))}]
        state = [".scripted"]
        {settings}
    """


KEYS = 'pass_env = ["MODEL_API_KEY", "MODEL_BASE_URL"]\n'
CONFIG = f"""
    default_adapter = "plain"
    # A call to the provider then costs $1.
    prices.priced = {{ input = 5, cached = 5, output = 20 }}
    {adapter("plain")}
    {adapter("keyed", KEYS + 'key_hosts = ["models.test", "private-models.test:8080"]')}
    {adapter("local", KEYS + 'key_hosts = ["models.test"]')}
    env.MODEL_BASE_URL = "{LOOPBACK_MODEL}"
    {adapter("hostless", KEYS)}
"""


def start_stack(
    folder: Path, authority: Authority, config: str = "", **more: str
) -> AbstractContextManager[Stack]:
    variables = {
        # Its python3 and pip start faster than a version manager's shims.
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
        "MODEL_API_KEY": OPERATORS_KEY,
    }
    return running_stack(folder, config + CONFIG, **variables, **authority.variables, **more)


class Tenant:
    """A new one, whose network is `public` until it is changed."""

    def __init__(self, stack: Stack, **settings: object) -> None:
        self.operator = stack.api
        self.id = f"t{uuid.uuid4().hex[:12]}"
        scopes = ("read", "write", "approve", "exec", "delegate", "admin")
        self.api: Api = self.operator.with_token(*scopes, tenant=self.id)
        if settings:
            self.change(**settings)

    def change(self, **settings: object) -> None:
        self.operator.call("tenants:put", {"id": self.id, **settings})

    def put_secrets(self, **secrets: str) -> None:
        for name, value in secrets.items():
            self.api.call("secrets:put", {"name": name, "value": value})


def step(script: str) -> str:
    return f"sh {json.dumps(script)}"


def agent_runs(session: Session, script: str) -> str:
    """What the script prints when the agent runs it, in a turn."""
    return session.ask(step(script))


def shell_runs(session: Session, script: str) -> str:
    result = session.shell(script)
    return str(result["stdout"] + result["stderr"])


def fetch(*urls: str) -> str:
    """Through the proxy, even on loopback."""
    return f"{CURL} --noproxy '' {shlex.join(urls)}"


def call_model(api: str = "anthropic", base: str = "https://models.test", **request: object) -> str:
    body: Json = {"model": "priced", **request}
    method = "streamGenerateContent?alt=sse" if body.get("stream") else "generateContent"
    path = PATHS[api].format(model=body["model"], method=method)
    return f'{CURL} -H "x-api-key: $MODEL_API_KEY" -d {shlex.quote(json.dumps(body))} "{base}{path}"'


def refused_hosts(session: Session) -> list[str]:
    return [refusal["host"] for refusal in session.data_of("network.refused")]
