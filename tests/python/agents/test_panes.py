"""The agents' own terminal programs, under `daybook pane start` in a tmux server of the test's own."""

import json
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from agents import settings
from harness import DAYBOOK, Session, until

# How each asks for an approval.
QUESTIONS = {"claude": "Do you want to proceed?", "codex": "Yes, proceed", "gemini": "Allow once"}


class Terminal:
    def __init__(self, api, env, project):
        self.api, self.env, self.project = api, env, project
        self.home = Path(env["HOME"])
        self.pane = None

    def run(self, *command, check=True):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
        return subprocess.run(command, env=self.env, cwd=self.project, check=check, **options).stdout

    def start(self, tool, *arguments):
        self.pane = json.loads(self.run(DAYBOOK, "--json", "pane", "start", "--tool", tool, *arguments))

    def screen(self):
        return self.run("tmux", "capture-pane", "-p", check=False)

    def until_shown(self, text):
        until(f"{text!r} on the screen", lambda: text in self.screen())

    def press(self, key):
        self.run("tmux", "send-keys", key)

    def press_until(self, key, has_worked):
        """A dialog that has just opened ignores keys, and Enter right after text counts as pasted."""
        until(f"the key {key} to work", lambda: has_worked(self.screen()) or self.press(key))

    def enter(self, text, has_worked):
        self.run("tmux", "send-keys", "-l", text)
        self.until_shown(text)
        self.press_until("Enter", has_worked)

    def held(self):
        return self.api.call("panes:get", self.pane["runId"]).get("sessionId")

    def lane(self):
        sessions = self.api.http.get(f"/api/sessions?lane={self.pane['lane']}").json()["sessions"]
        return {session["id"] for session in sessions}

    def next_session(self, *, after=None):
        """Waits until the pane holds another session, and that session has a turn."""
        session = Session(self.api, until("a session", lambda: (held := self.held()) != after and held))
        until("a turn", lambda: session.id in self.lane() and session.data_of("turn.started"))
        return session


@pytest.fixture
def terminal(stack, user_env, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as sockets:
        terminal = Terminal(stack.api, {**user_env, "TMUX_TMPDIR": sockets, "SHELL": "/bin/sh"}, project)
        get_past_first_start(terminal)
        yield terminal
        print(terminal.screen())
        terminal.run("tmux", "kill-server", check=False)


def get_past_first_start(terminal):
    """Leaves what each program saves once its user has accepted the key and trusted the project."""
    project = str(terminal.project)
    claude = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [settings.KEY[-20:]]},
        "projects": {project: {"hasTrustDialogAccepted": True}},
    }
    # Codex would take keys that come this fast for a paste, and Enter for a line in it.
    codex = f"disable_paste_burst = true\n{settings.CODEX_CONFIG}"
    codex += f'[projects."{project}"]\ntrust_level = "trusted"\n'
    files = {
        ".claude.json": json.dumps(claude),
        ".claude/settings.json": '{"permissions": {"ask": ["Bash"]}}',
        ".codex/config.toml": codex,
        ".gemini/trustedFolders.json": json.dumps({project: "TRUST_FOLDER"}),
    }
    settings.write_files(terminal.home, files)


def approve_the_tool(terminal, session, question):
    assert "made_a.txt" in json.dumps(session.pending())
    terminal.until_shown(question)
    terminal.press_until("Enter", lambda screen: question not in screen)


# Gemini takes hooks only from its settings.
@pytest.mark.parametrize(
    ("tool", "hooks"),
    [("claude", "passed"), ("codex", "passed"), *((tool, "installed") for tool in QUESTIONS)],
)
def test_a_pane_records_a_tool_call_and_follows_clear(terminal, tool, hooks):
    if hooks == "installed":
        terminal.run(DAYBOOK, "hook", "install", "--tool", tool)
    terminal.start(tool, "@@TOOL_a")
    if tool == "codex":
        terminal.until_shown("Trust all and continue")
        terminal.press_until("2", lambda screen: "\u203a 2. Trust" in screen)
        terminal.press("Enter")
    first = terminal.next_session()
    approve_the_tool(terminal, first, QUESTIONS[tool])

    # Gemini's own hook adds spaces and repeats words.
    assert "Tool finished." in first.reply(0)
    assert (terminal.project / "made_a.txt").exists()
    [call], [result] = first.data_of("tool.called"), first.data_of("tool.updated")
    assert "made_a.txt" in call["title"]
    assert (result["toolCallId"], result["status"]) == (call["toolCallId"], "completed")
    assert [resolved["decision"] for resolved in first.data_of("interaction.resolved")] == ["approved"]

    terminal.enter("/clear", lambda screen: "Tool finished." not in screen)
    # A word that begins with @ opens a list of files, until it ends.
    terminal.enter("Now @@RECALL_b please", lambda screen: "seen:" in screen)
    second = terminal.next_session(after=first.id)

    reply = second.reply(0)
    assert reply.startswith("seen: RECALL-b")
    said = [(role, text.strip()) for role, text in second.messages()]
    assert said == [("user", "Now @@RECALL_b please"), ("assistant", reply.strip())]
    assert terminal.lane() == {first.id, second.id}
    for session in (first, second):
        assert session.call("session:read")["workspaceId"] == terminal.pane["workspaceId"]


def test_claude_resumes_a_session_in_a_new_pane(terminal):
    terminal.start("claude", "@@SAY_a")
    session = terminal.next_session()
    assert session.id == terminal.pane["sessionId"]
    session.reply(0)
    terminal.run(DAYBOOK, "pane", "stop")

    terminal.start("claude", "--resume", session.id, "@@RECALL_b")
    until("a second turn", lambda: len(session.data_of("turn.started")) == 2)

    assert session.reply(1) == "seen: SAY-a,RECALL-b"
    assert terminal.lane() == {session.id}


def test_installed_hooks_record_claude_outside_any_pane(terminal):
    session = Session(terminal.api, str(uuid.uuid4()))
    terminal.run(DAYBOOK, "hook", "install")
    terminal.run("claude", "--session-id", session.id, "--print", "@@SAY_a")

    assert session.reply(0) == "Hello from mock."
    assert "workspaceId" not in session.call("session:read")


@pytest.mark.parametrize("prompt", ["@@EXIT_a", "@@READ_gone", "@@REPLACE_there"])
def test_a_gemini_tool_that_fails_is_recorded_as_failed(terminal, prompt):
    session = Session(terminal.api, str(uuid.uuid4()))
    (terminal.project / "there.txt").write_text("one\n")
    terminal.run(DAYBOOK, "hook", "install", "--tool", "gemini")
    prompt = f"--prompt=Now{prompt} {terminal.project}"
    terminal.run("gemini", "--yolo", "--session-id", session.id, prompt)

    session.reply(0)
    assert [result["status"] for result in session.data_of("tool.updated")] == ["failed"]


def test_a_session_that_a_pane_cannot_resume_is_refused(terminal):
    def refusal(session_id, *options):
        command = [DAYBOOK, "pane", "start", "--detach", "--resume", session_id, *options]
        ran = subprocess.run(command, env=terminal.env, cwd=terminal.project, capture_output=True, text=True)
        assert (ran.returncode, ran.stdout) == (1, "")
        return ran.stderr

    of_runner = terminal.api.create_session()
    assert f"daybook send {of_runner.id}" in refusal(of_runner.id)

    terminal.start("claude", "@@SAY_a")
    own = terminal.next_session()
    assert "does not hold other" in refusal("other")
    assert "pass --tool claude" in refusal(own.id, "--slot", "2", "--tool", "codex")

    terminal.run(DAYBOOK, "pane", "stop")
    terminal.start("claude", "--resume", str(uuid.uuid4()))
    terminal.until_shown("Press Enter to close.")
