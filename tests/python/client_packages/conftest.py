"""A test that takes `project` or `driver` runs once for each language."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import REPOSITORY, Session, Stack

from .installed import Driver, Project, install_python, install_typescript
from .relay import Relay, running_relay


@pytest.fixture(scope="session")
def packages(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("packages")
    subprocess.run([REPOSITORY / "scripts/pack-clients", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def python(packages: Path, tmp_path_factory: pytest.TempPathFactory) -> Project:
    return install_python(packages, tmp_path_factory.mktemp("python"))


@pytest.fixture(scope="session")
def typescript(packages: Path, tmp_path_factory: pytest.TempPathFactory) -> Project:
    return install_typescript(packages, tmp_path_factory.mktemp("typescript"))


@pytest.fixture(params=["python", "typescript"])
def project(request: pytest.FixtureRequest) -> Project:
    project: Project = request.getfixturevalue(request.param)
    return project


@pytest.fixture
def relay(stack: Stack) -> Iterator[Relay]:
    with running_relay(stack.url) as relay:
        yield relay


@pytest.fixture
def driver(project: Project, stack: Stack, relay: Relay, tmp_path: Path) -> Driver:
    """It reaches the gateway through the relay."""
    return Driver(project, {**stack.env, "DAYBOOK_URL": relay.url}, tmp_path)


@pytest.fixture
def session(stack: Stack) -> Iterator[Session]:
    session = stack.api.create_session()
    yield session
    session.call("session:stop")
