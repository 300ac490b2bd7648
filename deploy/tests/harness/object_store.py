"""The settings of fixtures/object-store, and a check that a deployment uses it."""

from collections.abc import Callable

from client import Api, until

from .sessions import new_session
from .steps import passed

URL = "s3://sessions/tests"
KEYS = {"AWS_ACCESS_KEY_ID": "key-of-the-tests", "AWS_SECRET_ACCESS_KEY": "secret-of-the-tests"}


def holds_checkpoints(api: Api, in_its_container: Callable[..., str]) -> None:
    session = new_session(api)
    assert session.shell("head -c 100000 /dev/urandom >file")["exitCode"] == 0
    until("a checkpoint", lambda: session.data_of("checkpoint.saved"))
    tenants_objects = "http://127.0.0.1:8888/buckets/sessions/tests/default/"
    listed = in_its_container("curl", "--fail", "-sS", "-H", "Accept: application/json", tenants_objects)
    assert '"FullPath"' in listed, listed
    passed("checkpoints go to the object store")
