"""A real Gitea, whose one user has the repository `app`."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from client import until
from client.transport import CONNECTION_ERRORS, Http

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
SETTINGS = """
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = {address}
HTTP_PORT = {port}
ROOT_URL = http://{host}:{port}/
LFS_START_SERVER = true
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


@dataclass
class Gitea:
    url: str
    token: str

    @property
    def repository(self) -> str:
        return f"{self.url}/ada/app.git"

    def call(self, path: str, body: object = None) -> Any:
        """With a body, it posts."""
        http = Http(f"{self.url}/api/v1", {"Authorization": f"token {self.token}"})
        response = http.get(path) if body is None else http.post(path, body)
        response.raise_for_status()
        return response.json() if response.body else None

    def push(self, branch: str, script: str) -> None:
        """Pushes what the script commits in a new clone."""
        url = self.repository.replace("://", f"://ada:{self.token}@")
        steps = f"git clone -q {url} .\n{script}\ngit push -q origin HEAD:refs/heads/{branch}"
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["sh", "-ec", steps], cwd=folder, env={"PATH": os.environ["PATH"]}, check=True)


@contextmanager
def running_gitea(folder: Path, host: str = "127.0.0.1") -> Iterator[Gitea]:
    with socket.create_server((host, 0)) as free:
        address, port = free.getsockname()
    (folder / "app.ini").write_text(SETTINGS.format(address=address, host=host, port=port))
    program = shutil.which("gitea") or CACHE / "daybook/gitea/bin/gitea"
    command = [str(program), "--config", str(folder / "app.ini"), "--work-path", str(folder)]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "USER": os.environ.get("USER", "root")}

    def run(arguments: str) -> str:
        return subprocess.check_output([*command, *arguments.split()], env=env, text=True)

    run("migrate")
    account = "--username ada --email ada@example.com"
    run(f"admin user create {account} --random-password --must-change-password=false")
    token = run("admin user generate-access-token --username ada --scopes all --raw").split()[-1]
    gitea = Gitea(f"http://{host}:{port}", token)

    def is_up() -> bool:
        with suppress(*CONNECTION_ERRORS):
            return bool(gitea.call("/version"))
        return False

    with subprocess.Popen([*command, "web"], env=env, stdout=subprocess.DEVNULL) as server:
        try:
            until("Gitea", is_up)
            gitea.call("/user/repos", {"name": "app", "private": True, "auto_init": True})
            yield gitea
        finally:
            server.kill()
