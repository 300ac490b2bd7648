"""Runs `daybook dev` in a scratch folder, with a HOME of its own and none of the user's keys."""

import json
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from client import TIMEOUT, Api, Json, until
from client.transport import CONNECTION_ERRORS

REPOSITORY = Path(__file__).resolve().parents[3]
PYTHON_CLIENT = REPOSITORY / "clients/python/src"
BINARIES = Path(os.environ.get("DAYBOOK_BIN_DIR") or REPOSITORY / "target/debug").resolve()
DAYBOOK = BINARIES / "daybook"
SCRIPTED_AGENT = BINARIES / "scripted-agent"

LOG_TAIL = 2_000


class Stack:
    def __init__(self, folder: Path, runtime: Json, environment: dict[str, str]) -> None:
        self.folder = folder
        self.url: str = runtime["url"]
        self.nats_url: str = runtime["natsUrl"]
        self.database_url: str = runtime["databaseUrl"]
        self.api = Api(self.url, runtime["token"])
        self.home = Path(environment["HOME"])
        # For a command that is a client of this stack.
        self.env = {**environment, "DAYBOOK_URL": self.url, "DAYBOOK_TOKEN": runtime["token"]}

    def kill(self, service: str) -> None:
        """Kills a service, and waits until its replacement has started and the gateway is ready."""
        old = self._pid(service)
        assert old, f"the {service} is not running"
        os.kill(old, signal.SIGKILL)
        until(f"a new {service}", lambda: self._pid(service) not in (old, None))
        until("the gateway", self._is_ready)

    def replace_runner(self) -> None:
        """Leaves the stack with a new runner whose disk is empty."""
        known = self._runner_ids()
        shutil.rmtree(self.folder / "data/runner")
        self.kill("runner")
        until("the new runner to report", lambda: self._runner_ids() - known)

    def logs(self) -> str:
        """The end of each service's log."""
        files = [self.folder / "dev.log", *sorted(self.folder.glob("data/logs/*"))]
        return "\n".join(f"== {file.name}\n{file.read_text(errors='replace')[-LOG_TAIL:]}" for file in files)

    def _pid(self, service: str) -> int | None:
        pids: dict[str, int] = json.loads((self.folder / "data/runtime.json").read_text())["pids"]
        return pids.get(service)

    def _runner_ids(self) -> set[str]:
        return {runner["id"] for runner in self.api.items("runners:list")}

    def _is_ready(self) -> bool:
        with suppress(*CONNECTION_ERRORS):
            return self.api.http.get("/readyz").is_success
        return False


@contextmanager
def running_stack(folder: Path, config: str, **variables: str) -> Iterator[Stack]:
    """`config` is the text of the configuration file, and `variables` join the stack's environment."""
    home, config_file, log = folder / "home", folder / "daybook.toml", folder / "dev.log"
    home.mkdir(exist_ok=True)
    config_file.write_text(config)
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8", **variables}
    options = ["--data-dir", str(folder / "data"), "--listen", "127.0.0.1:0", "--config", str(config_file)]
    with log.open("w") as output:
        dev = subprocess.Popen(
            [DAYBOOK, "dev", *options],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )

    def runtime() -> Json | None:
        assert dev.poll() is None, f"`daybook dev` exited: {log.read_text()}"
        file = folder / "data/runtime.json"
        return json.loads(file.read_text()) if file.exists() else None

    try:
        yield Stack(folder, until("`daybook dev`", runtime), environment)
    finally:
        dev.send_signal(signal.SIGINT)
        try:
            dev.wait(TIMEOUT)
        finally:
            dev.kill()
