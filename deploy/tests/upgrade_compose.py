"""The changelog's steps for Compose."""

import tempfile
from functools import partial
from pathlib import Path

from harness.checkout import Checkout
from harness.stack import Stack
from harness.steps import passed
from old_store import ADAPTER_TOML, OldStore, doctor_is_content


def add_the_adapter(stack: Stack) -> None:
    with (stack.folder / "deploy/compose/daybook.toml").open("a") as config:
        config.write(ADAPTER_TOML)


def test(stack: Stack) -> None:
    add_the_adapter(stack)
    store = OldStore(stack.up())
    password = stack.credential("tenant-default")

    stack.compose("stop", "runner")
    store.queue_a_turn()
    stack.compose("stop", "gateway", "projector")
    dump = "pg_dump --username daybook --format=custom daybook"
    listing = stack.compose("exec", "-T", "postgres", "sh", "-c", f"{dump} | pg_restore --list")
    assert "TABLE DATA public events" in listing, listing

    Checkout.current().copy_to(stack.folder)
    add_the_adapter(stack)
    stack.add_to_env("DAYBOOK_RUNNERS=5")
    admin = stack.up("--build")
    assert len(stack.containers("runner")) == 5
    passed("`up --build` replaced the services, and all are healthy")

    daybook = partial(stack.compose, "exec", "-T", "gateway", "daybook")
    daybook("tenants", "put", "default", "--network", "public", "--allow", "registry.internal:443")
    doctor_is_content(daybook)
    store.has_its_events_at(admin.url)
    store.goes_on()
    store.reaches(stack.subscriber(password))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Stack(Path(folder), Checkout.old()) as old_stack:
        test(old_stack)
