"""The Python programs in docs/examples, connected as a deployment's bots are: as a tenant's own NATS user."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import nats
import pytest

from harness import DAYBOOK, PYTHON_CLIENT, REPOSITORY, running_stack, until


@pytest.fixture(scope="module")
def nats_urls(tmp_path_factory):
    """Starts a NATS server with Daybook's permissions, and gives each user's URL."""
    folder = tmp_path_factory.mktemp("nats")
    users = ["--passwords", folder, "--subscriber", "default:follow-turns,relay-approvals"]
    subprocess.run([DAYBOOK, "admin", "nats-config", *users, "--output", folder / "nats.conf"], check=True)
    program = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")
    options = ["-c", "nats.conf", "-a", "127.0.0.1", "-p", "-1", "-js", "-sd", ".", "--ports_file_dir", "."]
    with subprocess.Popen([program, *options], cwd=folder) as server:
        try:
            ports = until("NATS", lambda: "".join(file.read_text() for file in folder.glob("*.ports")))
            address = json.loads(ports)["nats"][0].removeprefix("nats://")
            yield lambda user: f"nats://{user}:{(folder / user).read_text()}@{address}"
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def stack(tmp_path_factory, config, nats_urls):
    folder = tmp_path_factory.mktemp("stack")
    with running_stack(folder, config, DAYBOOK_NATS_URL=nats_urls("daybook")) as stack:
        yield stack


@pytest.fixture
def example(stack, nats_urls):
    token = stack.api.with_token("read", "approve", "delegate").token
    env = {
        **stack.env,
        "DAYBOOK_NATS_URL": nats_urls("tenant-default"),
        "DAYBOOK_TOKEN": token,
        "PYTHONPATH": str(PYTHON_CLIENT),
        "USER": "ada",
    }

    @contextmanager
    def running(name):
        command, pipe = [sys.executable, REPOSITORY / "docs/examples" / name], subprocess.PIPE
        with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True, bufsize=1) as process:
            try:
                yield process
            finally:
                process.kill()

    return running


def next_line_about(session, process):
    return (
        next(line for line in process.stdout if line.startswith(session.id)).removeprefix(session.id).strip()
    )


async def until_acknowledged(nats_url, consumer):
    async with await nats.connect(nats_url) as client:
        while (await client.jetstream().consumer_info("DAYBOOK_EVENTS", consumer)).num_ack_pending:
            pass


@pytest.mark.anyio
async def test_follow_turns_goes_on_where_it_stopped(stack, example):
    session = stack.api.create_session()
    with example("follow_turns.py") as follower:
        session.ask("say first")
        assert next_line_about(session, follower) == "turn 0 done: first"
        await until_acknowledged(stack.nats_url, "default~follow-turns")

    session.ended(session.submit("say second\nfail"))

    with example("follow_turns.py") as follower:
        assert next_line_about(session, follower) == "turn 1 failed: second"


def test_relay_approvals_passes_on_each_decision_in_the_persons_name(stack, example):
    session = stack.api.create_session(prompt="ask execute\nask edit")
    with example("relay_approvals.py") as bot:
        assert next_line_about(session, bot) == "wants: 'execute something'. Approve? [y/N]"
        bot.stdin.write("y\n")
        assert next_line_about(session, bot) == "wants: 'edit something'. Approve? [y/N]"
        bot.stdin.write("\n")
        assert session.reply(0) == "[allow-once][reject-once]"

    assert [resolved["by"] for resolved in session.data_of("interaction.resolved")] == ["ada", "ada"]


def test_relay_approvals_passes_over_what_others_have_answered(stack, example):
    session = stack.api.create_session(permissions="allow-reads", prompt="ask read\nask edit\nask execute")
    with example("relay_approvals.py") as bot:
        assert "edit something" in next_line_about(session, bot)
        session.decide(session.pending(), "rejected")
        bot.stdin.write("y\n")
        assert "execute something" in next_line_about(session, bot)
        bot.stdin.write("y\n")
        assert session.reply(0) == "[allow-once][reject-once][allow-once]"
