"""A stack whose presets start the installed agents, and the mock model that they talk to."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from agents import install, settings
from agents.mock_model import MockModel
from harness import Stack, running_stack
from network.private import Authority, require_isolation, serving


@pytest.fixture(scope="session", autouse=True)
def authority(tmp_path_factory: pytest.TempPathFactory) -> Authority:
    require_isolation()
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
def model() -> Iterator[MockModel]:
    with serving(MockModel("127.0.0.1", settings.MODEL_PORT)) as server:
        yield server


@pytest.fixture(scope="session")
def stack(tmp_path_factory: pytest.TempPathFactory, config: str, model: MockModel) -> Iterator[Stack]:
    folder = tmp_path_factory.mktemp("stack")
    config += settings.adapter_tables()
    with running_stack(folder, config, PATH=install.PATH, **settings.keys()) as stack:
        for agent in settings.AGENTS.values():
            settings.write_files(stack.home, agent.files)
        yield stack


@pytest.fixture
def user_env(stack: Stack, tmp_path: Path) -> dict[str, str]:
    """For an agent that a person starts by hand, in a HOME of this test's own."""
    home = tmp_path / "home"
    env = {**stack.env, "HOME": str(home)}
    for agent in settings.AGENTS.values():
        settings.write_files(home, agent.files)
        env |= agent.env
    return env


@pytest.fixture(autouse=True)
def stop_sessions(stack: Stack) -> Iterator[None]:
    """An idle agent keeps half a gigabyte."""
    yield
    for session in stack.api.items("sessions:list"):
        if session["attached"]:
            stack.api.client.session(session["id"]).call("session:stop")
