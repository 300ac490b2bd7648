"""Namespaces and releases on the cluster of the current kubectl context."""

import json
import secrets
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from string import Template
from types import TracebackType
from typing import Self

from client import Api, Json, until

from .images import Images
from .steps import FIXTURES, run


class Namespace:
    """Deleted when its `with` ends, after showing what went wrong in it."""

    def __init__(self, security: str = "restricted") -> None:
        self.name = f"daybook-test-{secrets.token_hex(3)}"
        self.forwards = ExitStack()
        run("kubectl", "create", "namespace", self.name)
        run("kubectl", "label", "namespace", self.name, f"pod-security.kubernetes.io/enforce={security}")
        self.kubectl("wait", "--for=create", "serviceaccount/default")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self.forwards.close()
        if error:
            print(self.kubectl("get", "pods", "--output=wide"), file=sys.stderr)
            print(self.kubectl("events", "--types=Warning"), file=sys.stderr)
            for pod in self.kubectl("get", "pods", "--output=name").split():
                logs = ["logs", pod, "--all-containers", "--prefix", "--tail=25"]
                subprocess.run(["kubectl", "--namespace", self.name, *logs], stdout=sys.stderr, check=False)
        run("kubectl", "delete", "namespace", self.name, "--wait=false")

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        return run("kubectl", "--namespace", self.name, *arguments, stdin=stdin)

    def get(self, *what: str) -> Json:
        found: Json = json.loads(self.kubectl("get", *what, "--output=json"))
        return found

    def address(self, service: str) -> str:
        return str(self.get("service", service)["spec"]["clusterIP"])

    def start_pod(self, name: str, fixture: str, **fields: str) -> None:
        self.kubectl("create", "-f-", stdin=Template((FIXTURES / fixture).read_text()).substitute(fields))
        self.kubectl("wait", f"pod/{name}", "--for=condition=Ready", "--timeout=3m")

    def put_secret(self, name: str, data: dict[str, str]) -> None:
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}
        self.kubectl("apply", "-f-", stdin=json.dumps(secret))

    def secret(self, name: str, key: str) -> str:
        template = f'{{{{index .data "{key}" | base64decode}}}}'
        return self.kubectl("get", "secret", name, f"--output=go-template={template}")

    def forward(self, pod: str, port: int) -> int:
        """Returns a local port that leads to the pod's."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            local: int = free.getsockname()[1]
        command = ["kubectl", "--namespace", self.name, "port-forward", pod, f"{local}:{port}"]
        forward = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.forwards.enter_context(forward)
        self.forwards.callback(forward.terminate)

        def listens() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", local)) == 0

        until(f"a port that leads to {pod}", listens)
        return local


class Release(Namespace):
    """The chart, as the release `daybook` in a namespace that enforces the restricted standard."""

    def __init__(self, images: Images) -> None:
        super().__init__()
        self.images = images

    def helm(self, *arguments: str | Path, stdin: str = "") -> str:
        return run("helm", "--namespace", self.name, *arguments, stdin=stdin)

    def install(self, values: Json, *options: str) -> None:
        """Installs or upgrades. It waits for hooks, and not for pods."""
        tag = self.images.tag
        images = {"image": "services", "poolDefaults.image": "extended"}
        sets = [f"{key}.repository=daybook-test-{name},{key}.tag={tag}" for key, name in images.items()]
        sets += [f"bundled.{server}.image={image}" for server, image in self.images.servers.items()]
        sources = (f"--values={FIXTURES / 'values.yaml'}", "--values=-", f"--set-string={','.join(sets)}")
        chart = self.images.chart
        self.helm("upgrade", "--install", "daybook", chart, *sources, *options, stdin=json.dumps(values))

    def settle(self) -> None:
        """Waits until every pod is of the newest revision and ready, and the old ones are gone."""
        for workload in self.kubectl("get", "statefulsets,deployments", "--output=name").split():
            self.kubectl("rollout", "status", workload, "--timeout=5m")
        until("old pods to go", lambda: all("deletionTimestamp" not in p["metadata"] for p in self.pods()))

    def pods(self, component: str = "") -> list[Json]:
        selector = f"app.kubernetes.io/component={component}" if component else "app.kubernetes.io/name"
        return list(self.get("pods", f"--selector={selector}")["items"])

    def pod_of(self, runner: str) -> str:
        [pod] = [pod for pod in self.pods("runner") if runner.startswith(f"{pod['metadata']['name']}_")]
        return str(pod["metadata"]["name"])

    def connect(self, token: str) -> Api:
        self.kubectl("delete", "pod", "relay", "--ignore-not-found")
        gateway = self.address("daybook-gateway")
        self.start_pod("relay", "relay.yaml", image=self.images.runner, gateway=gateway)
        return Api(f"http://127.0.0.1:{self.forward('pod/relay', 7410)}", token, retries=True)
