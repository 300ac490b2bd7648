"""One stack, provider and browser for these tests. Each test has accounts of its own."""

import json
import socket
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pytest
from playwright.sync_api import Browser

from client.transport import CONNECTION_ERRORS, Http
from harness import DAYBOOK, Stack, running_stack, until
from harness.browser import running_browser

from .provider import CLIENT_SECRET, Provider, running_provider
from .site import Site, configuration


@pytest.fixture(scope="package")
def browser() -> Iterator[Browser]:
    with running_browser() as browser:
        yield browser


@pytest.fixture(scope="package")
def provider(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Provider]:
    with running_provider(tmp_path_factory.mktemp("provider")) as provider:
        yield provider


@pytest.fixture(scope="package")
def stack(tmp_path_factory: pytest.TempPathFactory, provider: Provider) -> Iterator[Stack]:
    folder = tmp_path_factory.mktemp("stack")
    (folder / "client-secret").write_text(f"{CLIENT_SECRET}\n")
    variables = {
        "DAYBOOK_OIDC_CLIENT_SECRET_FILE": str(folder / "client-secret"),
        "SSL_CERT_FILE": str(provider.authority),
    }
    with running_stack(folder, configuration(provider), **variables) as stack:
        provider.set(gateways=[stack.url])
        yield stack


@pytest.fixture
def site(stack: Stack, provider: Provider, browser: Browser, tmp_path: Path) -> Iterator[Site]:
    site = Site(stack, provider, browser, tmp_path)
    with site.cleanup:
        yield site
    provider.reset()
    site.configure()


@pytest.fixture
def proxied_site(site: Site, stack: Stack, provider: Provider) -> Iterator[Site]:
    """Behind the TLS proxy, with a second gateway."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    credentials = json.loads((stack.folder / "data/credentials.json").read_text())
    nats_address = f"127.0.0.1:{credentials['natsPort']}"
    env = stack.env | {
        "DAYBOOK_CONFIG": str(stack.folder / "daybook.toml"),
        "DAYBOOK_DATABASE_URL": stack.database_url,
        "DAYBOOK_NATS_URL": f"nats://daybook:{credentials['natsPassword']}@{nats_address}",
        "DAYBOOK_SECRET_KEY": credentials["secretKey"],
    }
    with subprocess.Popen([DAYBOOK, "gateway", "--listen", address], env=env) as gateway:

        def is_ready() -> bool:
            assert gateway.poll() is None, "the second gateway exited"
            with suppress(*CONNECTION_ERRORS):
                return Http(f"http://{address}", {}).get("/readyz").is_success
            return False

        try:
            until("the second gateway", is_ready)
            provider.set(gateways=[stack.url, f"http://{address}"])
            site.url = provider.proxy_url
            yield site
        finally:
            gateway.kill()
