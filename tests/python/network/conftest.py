"""The servers of the private network, and a stack in it."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness import Stack

from .private import Authority, WebServer, require_isolation, serving
from .provider import Provider, Received
from .runs import LOOPBACK_MODEL, Tenant, start_stack
from .servers import Files, neighbour_on


@pytest.fixture(scope="session", autouse=True)
def authority(tmp_path_factory: pytest.TempPathFactory) -> Authority:
    require_isolation()
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session", autouse=True)
def site(tmp_path_factory: pytest.TempPathFactory, authority: Authority) -> Iterator[Path]:
    """The folder that the public sites and intranet.test serve. Its front page says `welcome`."""
    folder = tmp_path_factory.mktemp("site")
    (folder / "index.html").write_text("welcome\n")
    files = partial(Files, directory=str(folder))
    with ExitStack() as servers:
        for host in ["site.test", "v6.site.test", "intranet.test"]:
            servers.enter_context(serving(WebServer(host, 80, files)))
            servers.enter_context(serving(WebServer(host, 443, files, authority.tls)))
        yield folder


@pytest.fixture(scope="session")
def providers(authority: Authority) -> Iterator[list[Received]]:
    received: list[Received] = []
    provider = partial(Provider, received=received)
    with (
        serving(WebServer("models.test", 443, provider, authority.tls)),
        serving(WebServer("models.test", 80, provider)),
        serving(WebServer("private-models.test", 8080, provider)),
        serving(WebServer("private-models.test", 8081, provider)),
        serving(WebServer("127.0.0.1", urlsplit(LOOPBACK_MODEL).port or 0, provider)),
    ):
        yield received


@pytest.fixture(autouse=True)
def received(providers: list[Received]) -> list[Received]:
    """By any provider of models, in this test."""
    providers.clear()
    return providers


@pytest.fixture(scope="session")
def neighbour() -> Iterator[list[str]]:
    with neighbour_on(80) as contacted:
        yield contacted


@pytest.fixture
def contacted(neighbour: list[str]) -> list[str]:
    """The private neighbour's addresses that were contacted on port 80, in this test."""
    neighbour.clear()
    return neighbour


@pytest.fixture(scope="session")
def stack(tmp_path_factory: pytest.TempPathFactory, authority: Authority) -> Iterator[Stack]:
    with start_stack(tmp_path_factory.mktemp("stack"), authority, "runner.max_runs = 200") as stack:
        yield stack


@pytest.fixture
def tenant(stack: Stack) -> Tenant:
    return Tenant(stack)
