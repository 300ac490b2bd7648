"""A real agent hands work to a Daybook session through /mcp."""

import subprocess

from harness import Session


def test_claude_delegates_to_a_session(stack, tenant_api, user_env, tmp_path):
    # Claude shows MCP tools only to a model that searches for them, and the mock does not.
    env = user_env | {"ENABLE_TOOL_SEARCH": "false"}

    def claude(*arguments):
        subprocess.run(["claude", *arguments], env=env, cwd=tmp_path, stdin=subprocess.DEVNULL, check=True)

    header = f"Authorization: Bearer {tenant_api.token}"
    claude("mcp", "add", "--transport", "http", "daybook", f"{stack.url}/mcp", "--header", header)
    claude("--print", "@@DELEGATE_plums", "--allowedTools", "mcp__daybook")

    [session] = tenant_api.items("sessions:list")
    assert session["title"] == "plums"
    assert Session(tenant_api, session["id"]).reply(0) == "plums"
