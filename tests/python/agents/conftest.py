"""A stack whose presets start the installed agents, and the mock model that they talk to."""

import threading
from collections.abc import Iterator
from pathlib import Path

import pytest

from agents import install, settings
from agents.mock_model import MockModel
from harness import Stack, running_stack


@pytest.fixture(scope="session")
def model() -> Iterator[MockModel]:
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    if routes:
        pytest.exit("Real agents may run only where there is no network: use tests/python/agents/run.", 1)
    with MockModel(settings.MODEL_PORT) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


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
            stack.api.call(f"session/{session['id']}/session:stop")
