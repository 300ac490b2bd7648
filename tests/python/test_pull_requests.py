"""The manual's guide to pull requests, on a real Gitea."""

import subprocess

from client import Session, until
from harness import DAYBOOK, REPOSITORY, TIMEOUT
from test_manual import BLOCK


def test_the_guide_leads_from_a_ticket_to_a_pull_request_that_links_to_this_console(stack, gitea):
    guide = (REPOSITORY / "docs/pull-requests.md").read_text()
    script = "".join(body for _, language, body in BLOCK.findall(guide) if language == "sh")
    env = {
        **stack.env,
        "PATH": f"{DAYBOOK.parent}:{stack.env['PATH']}",
        "FORGE_TOKEN": gitea.token,
        "REPOSITORY": gitea.repository,
        "TICKET": "Add a note\nsh echo hello > note",
    }

    subprocess.run(["bash", "-euo", "pipefail", "-c", script], env=env, check=True, timeout=TIMEOUT)

    stack.api.call("schedules:delete", "deps")
    [attempt] = stack.api.call("tasks:get", "ticket-42")["attempts"]
    session = Session(stack.api, attempt["sessionId"])
    opened = until("the pull request", lambda: session.call("session:read").get("pullRequest"))
    pull = gitea.call(f"/repos/ada/app/pulls/{opened['number']}")
    assert pull["title"] == "Add a note"
    assert f"({stack.url}/#/sessions/{session.id})" in pull["body"]
