"""The changelog's steps for `daybook dev`, and the way back by the backup."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from client import TIMEOUT, Api, Json, Session, until
from harness.checkout import Checkout
from harness.sessions import new_session, output_of
from harness.steps import passed, run
from old_store import ADAPTER_TOML, OldStore, doctor_is_content

COMMIT = "git -c user.name=Test -c user.email=test@example.com commit --quiet --message"
DESCRIBE_CLONE = "git log --format='%H %s' && git branch && git status --short && cat committed new"


def environment(folder: Path) -> dict[str, str]:
    """With a home of its own, so that the data is in its default place and nothing of the user's is lent."""
    return {"PATH": os.environ["PATH"], "HOME": str(folder / "home"), "LANG": "C.UTF-8"}


def data_directory(folder: Path) -> Path:
    return folder / "home/.local/share/daybook"


@contextmanager
def running(checkout: Checkout, folder: Path) -> Iterator[Api]:
    """Ends with one Ctrl-C, and waits for the exit."""
    command = [str(checkout.binary), "dev", "--listen=127.0.0.1:0", f"--config={folder / 'daybook.toml'}"]
    dev = subprocess.Popen(
        command, env=environment(folder), stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    )

    def runtime() -> Json | None:
        assert dev.poll() is None, "`daybook dev` exited"
        file = data_directory(folder) / "runtime.json"
        return json.loads(file.read_text()) if file.exists() else None

    try:
        started = until("`daybook dev`", runtime)
        yield Api(started["url"], started["token"])
    except Exception:
        print(run("tail", "--lines=25", *data_directory(folder).glob("logs/*")), file=sys.stderr)
        raise
    finally:
        dev.send_signal(signal.SIGINT)
        dev.wait(TIMEOUT)
    assert dev.returncode == 0


def work_in_a_clone(api: Api, origin: Path) -> Session:
    run("git", "init", "--quiet", origin)
    run("sh", "-c", f"cd '{origin}' && {COMMIT} first --allow-empty")
    workspace = api.call("workspaces:createOrTouch", {"git": {"url": origin.as_uri()}})
    session = new_session(api, adapter="remembering", workspaceId=workspace["id"])
    commit = f"git switch --create work && echo one >committed && git add . && {COMMIT} second"
    output_of(session, f"{commit} && echo two >>committed && echo three >new")
    session.ask("red")
    return session


def test(folder: Path) -> None:
    old, new = Checkout.old(), Checkout.current()
    (folder / "home").mkdir()
    (folder / "daybook.toml").write_text(ADAPTER_TOML)
    with running(old, folder) as admin:
        store = OldStore(admin)
        clone = work_in_a_clone(admin, folder / "home/origin")
        described = output_of(clone, DESCRIBE_CLONE)
        # The runner stops only with the rest, so the tenant's limit holds the turn back.
        admin.call("tenants:put", {"id": "default", "maxRuns": 0})
        store.waiting.call("session:stop")
        store.queue_a_turn()
    run("cp", "-a", data_directory(folder), folder / "backup")

    with running(new, folder) as admin:
        store.has_its_events_at(admin.url)
        admin.call("tenants:put", {"id": "default", "maxRuns": None})
        store.goes_on()
        clone.api = store.api
        assert output_of(clone, DESCRIBE_CLONE) == described
        passed("a clone has its branch, its commit, its edit and its new file")
        doctor_is_content(partial(run, new.binary, env=environment(folder)))

    data_directory(folder).rename(folder / "upgraded")
    (folder / "backup").rename(data_directory(folder))
    with running(old, folder) as admin:
        store.has_its_events_at(admin.url)
        admin.call("tenants:put", {"id": "default", "maxRuns": None})
        assert store.waiting.reply(store.queued).startswith("red green blue ")
        passed("0.1.0 goes on from the backup")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        test(Path(temporary))
