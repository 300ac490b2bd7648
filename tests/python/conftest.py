"""Fixtures for every Python test. The default adapter is the scripted agent, which does what each line of its
prompt says: tests/src/bin/scripted-agent/steps.rs has the steps."""

import json
import uuid
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from harness import SCRIPTED_AGENT, Api, Stack, running_stack
from harness.gitea import Gitea, running_gitea


@pytest.fixture(scope="session")
def anyio_backend() -> str:
    return "asyncio"


@pytest.fixture(scope="session")
def gates(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("gates")


@pytest.fixture
def gate(gates: Path) -> Path:
    """The step `wait NAME` holds the scripted agent until the test touches this file."""
    return gates / uuid.uuid4().hex


@pytest.fixture(scope="session")
def config(gates: Path) -> str:
    return f"""
        default_adapter = "scripted"

        [adapters.scripted]
        command = [{json.dumps(str(SCRIPTED_AGENT))}]
        env.GATES = {json.dumps(str(gates))}
        read = [{json.dumps(str(gates))}]
        state = [".scripted"]

        [adapters.capable]
        command = [{json.dumps(str(SCRIPTED_AGENT))}, "--capable"]
    """


@pytest.fixture(scope="session")
def stack(tmp_path_factory: pytest.TempPathFactory, config: str) -> Iterator[Stack]:
    """Shared by the tests that need none of their own."""
    with running_stack(tmp_path_factory.mktemp("stack"), config) as stack:
        yield stack


@pytest.fixture(scope="session")
def gitea(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Gitea]:
    with running_gitea(tmp_path_factory.mktemp("gitea")) as gitea:
        yield gitea


@pytest.fixture
def tenant_api(stack: Stack) -> Api:
    """A client in a new tenant, whose lists hold only what this test does."""
    scopes = ("read", "write", "approve", "exec", "delegate", "admin")
    return stack.api.with_token(*scopes, tenant=f"t{uuid.uuid4().hex[:12]}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Shows the services' logs with a failure."""
    report = yield
    if report.failed and (stack := getattr(item, "funcargs", {}).get("stack")):
        report.sections.append(("daybook dev", stack.logs()))
    return report
