"""The changelog's steps for the chart, with its own Postgres and NATS."""

import os
import tempfile
from functools import partial
from pathlib import Path

import k8s_bundled
from client import Json, until
from harness import images
from harness.checkout import Checkout
from harness.cluster import Release
from harness.images import Images
from harness.steps import passed, run
from harness.subscriber import Subscriber
from old_store import ADAPTER, OldStore, doctor_is_content

CONFIG: Json = {"adapters": {"remembering": ADAPTER}}
OLD_VALUES: Json = {"pools": {"default": {"maxRuns": 2, "replicas": 2, "config": CONFIG}}}
# As the changelog's table changes them.
NEW_VALUES: Json = {"pools": {"default": {"replicas": 4}}, "config": CONFIG}


def scale_to_zero(release: Release, component: str, deployment: str) -> None:
    release.kubectl("scale", "deployment", deployment, "--replicas=0")
    until(f"the pods of {deployment} to exit", lambda: not release.pods(component))


def test(release: Release, new_images: Images) -> None:
    k8s_bundled.install(release, OLD_VALUES)
    token = release.secret("daybook-services", "rpc-token")
    password = release.secret("daybook-passwords", "tenant-default")
    store = OldStore(release.connect(token))

    scale_to_zero(release, "runner", "daybook-runner-default")
    store.queue_a_turn()
    scale_to_zero(release, "gateway", "daybook-gateway")
    scale_to_zero(release, "projector", "daybook-projector")
    dump = "pg_dump --username daybook --format=custom daybook"
    listing = release.kubectl("exec", "daybook-postgres-0", "--", "sh", "-c", f"{dump} | pg_restore --list")
    assert "TABLE DATA public events" in listing, listing

    release.images = new_images
    release.install(k8s_bundled.bundled_values(release) | NEW_VALUES)
    release.settle()
    counts = [len(release.pods(component)) for component in ("gateway", "projector", "runner")]
    assert counts == [2, 2, 4], counts
    passed("`helm upgrade` brought every Deployment back")

    admin = release.connect(token)
    settings = {"DAYBOOK_URL": admin.url, "DAYBOOK_TOKEN": token}
    daybook = partial(run, Checkout.current().binary, env=settings)
    daybook("tenants", "put", "default", "--network", "public", "--allow", "registry.internal:443")
    doctor_is_content(daybook)
    store.has_its_events_at(admin.url)
    store.goes_on()
    store.reaches(Subscriber(release.forward("pod/daybook-nats-0", 4222), "default", password))


def main(folder: Path) -> None:
    with (
        images.in_cluster(folder / "old", Checkout.old()) as old_images,
        images.in_cluster(folder / "new", Checkout.current()) as new_images,
    ):
        passed("the images of both releases are built")
        if "STAND_INS" in os.environ:
            k8s_bundled.add_volumes(folder)
        with Release(old_images) as release:
            test(release, new_images)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
