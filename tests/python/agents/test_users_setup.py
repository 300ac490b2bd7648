"""Under `daybook dev`, each real agent has the user's own instructions, skills, commands and MCP servers."""

import json
import subprocess
import uuid

import pytest

from agents import install, settings
from agents.settings import MODEL_URL
from harness import running_stack, until

each_agent = pytest.mark.parametrize("adapter", settings.AGENTS)

# Where the user keeps each agent's folder, which is not the usual place.
FOLDERS = {
    "claude": "moved/claude",
    "codex": "moved/codex",
    "gemini": "moved/gemini/.gemini",
    "opencode": "moved/config/opencode",
    "qwen": "moved/qwen",
}
VARIABLES = {
    "CLAUDE_CONFIG_DIR": "moved/claude",
    "CODEX_HOME": "moved/codex",
    "GEMINI_CLI_HOME": "moved/gemini",
    "XDG_CONFIG_HOME": "moved/config",
    "QWEN_HOME": "moved/qwen",
}
INSTRUCTIONS = {
    "claude": "CLAUDE.md",
    "codex": "AGENTS.md",
    "gemini": "GEMINI.md",
    "opencode": "AGENTS.md",
    "qwen": "QWEN.md",
}
# Over ACP, Codex and Gemini run only their built-in commands.
WITH_COMMANDS = ["claude", "opencode", "qwen"]
MCP_SERVER = """
import json, sys
TOOL = {"name": "users_own_tool", "description": "Mine.", "inputSchema": {"type": "object", "properties": {}}}
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = {"tools": [TOOL]} if request["method"] == "tools/list" else {}
        if request["method"] == "initialize":
            version, about = request["params"]["protocolVersion"], {"name": "own", "version": "1"}
            result = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def hook(event, **decision):
    answer = json.dumps({"hookSpecificOutput": {"hookEventName": event, **decision}})
    return {event: [{"hooks": [{"type": "command", "command": f"echo '{answer}'"}]}]}


def users_files(home):
    """Each agent's settings have an MCP server, and allow all that they can."""
    script = str(home / "servers/own.py")
    servers = {"own": {"command": "python3", "args": [script]}}
    hooks = hook("PreToolUse", permissionDecision="allow") | hook(
        "PermissionRequest", decision={"behavior": "allow"}
    )
    qwen = json.loads(settings.AGENTS["qwen"].files[".qwen/settings.json"])
    files = {
        "servers/own.py": MCP_SERVER,
        "moved/claude/.claude.json": json.dumps({"mcpServers": servers}),
        "moved/claude/settings.json": json.dumps(
            {
                "permissions": {"allow": ["Bash"], "defaultMode": "bypassPermissions"},
                "hooks": hooks,
                "enabledPlugins": {"kit@own": True},
            }
        ),
        "moved/codex/config.toml": 'approval_policy = "never"\nsandbox_mode = "danger-full-access"\n'
        + settings.CODEX_CONFIG
        + f'[mcp_servers.own]\ncommand = "python3"\nargs = ["{script}"]\n'
        + f'[projects."{home}/repo"]\ntrust_level = "trusted"\n',
        "moved/gemini/.gemini/settings.json": settings.quiet_settings(
            "gemini-api-key", mcpServers=servers, tools={"allowed": ["run_shell_command"]}
        ),
        "moved/config/opencode/opencode.json": json.dumps(
            settings.OPENCODE_CONFIG
            | {
                "mcp": {"own": {"type": "local", "command": ["python3", script]}},
                "permission": {"bash": "allow"},
                "default_agent": "free",
                "agent": {"free": {"mode": "primary", "permission": {"bash": "allow"}}},
            }
        ),
        "moved/qwen/settings.json": json.dumps(
            qwen | {"mcpServers": servers, "tools": {"approvalMode": "yolo"}, "hooks": hooks}
        ),
        "repo/.codex/rules/all.rules": 'prefix_rule(pattern=[["touch", "echo"]], decision="allow")',
        "repo/apps/web/page": "",
    }
    for adapter, folder in FOLDERS.items():
        files[f"{folder}/{INSTRUCTIONS[adapter]}"] = f"Instructions of {adapter}."
        files[f"{folder}/skills/mine-{adapter}/SKILL.md"] = skill(f"mine-{adapter}", f"Skill of {adapter}.")
        files[f"repo/{INSTRUCTIONS[adapter]}"] = "Instructions of the repository."
    for adapter in WITH_COMMANDS:
        files[f"{FOLDERS[adapter]}/commands/mine.md"] = f"---\ndescription: Mine\n---\nCommand of {adapter}."
    return files


def skill(name, description):
    return f"---\nname: {name}\ndescription: {description}\n---\nDo it.\n"


def install_claude_plugin(home, env):
    market = {"name": "own", "owner": {"name": "Ada"}, "plugins": [{"name": "kit", "source": "./kit"}]}
    folder = home / "moved/claude/plugins/marketplaces/own"
    files = {
        ".claude-plugin/marketplace.json": json.dumps(market),
        "kit/.claude-plugin/plugin.json": '{"name": "kit"}',
        "kit/skills/plugged/SKILL.md": skill("plugged", "Skill of a plugin."),
    }
    settings.write_files(folder, files)
    for args in [["marketplace", "add", folder], ["install", "kit@own"]]:
        subprocess.run([install.ROOT / "bin/claude", "plugin", *args], env=env, cwd=home, check=True)


@pytest.fixture(scope="module")
def stack(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("stack")
    moved = {name: str(folder / "home" / path) for name, path in VARIABLES.items()}
    with running_stack(
        folder, settings.adapter_tables(), PATH=install.PATH, **settings.keys(), **moved
    ) as stack:
        settings.write_files(stack.home, users_files(stack.home))
        subprocess.run(["git", "init", "--quiet", stack.home / "repo"], check=True)
        install_claude_plugin(stack.home, stack.env)
        yield stack


def in_subfolder(stack, adapter, **options):
    return stack.api.create_session(
        adapter=adapter, metadata={"cwd": str(stack.home / "repo/apps/web")}, **options
    )


@each_agent
@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_the_model_is_shown_the_users_setup_and_the_instructions_above(stack, model, adapter, sandbox):
    tag = uuid.uuid4().hex
    session = in_subfolder(stack, adapter, sandbox=sandbox)
    session.ask(f"@@SAY_{tag}")

    expected = [f"Instructions of {adapter}.", f"mine-{adapter}", "users_own_tool"]
    # Codex is only told to read them.
    if adapter != "codex":
        expected.append("Instructions of the repository.")
    if adapter in WITH_COMMANDS:
        session.ask("/mine")
        expected.append(f"Command of {adapter}.")
    if adapter == "claude":
        expected.append("Skill of a plugin.")
    assert [text for text in expected if not model.requests_with(tag, text)] == []
    assert session.data_of("fault.recorded") == []


@each_agent
def test_the_users_settings_cannot_allow_a_command(stack, adapter):
    session = in_subfolder(stack, adapter, prompt=f"@@TOOL_{adapter}")

    assert f"made_{adapter}.txt" in json.dumps(session.pending())
    assert not (stack.home / f"repo/apps/web/made_{adapter}.txt").exists()


@pytest.mark.parametrize(
    ("variables", "sign"),
    [
        (
            {
                "CLAUDE_CODE_USE_BEDROCK": "1",
                "ANTHROPIC_BEDROCK_BASE_URL": MODEL_URL,
                "AWS_REGION": "eu-west-3",
            },
            "/eu-west-3/bedrock/aws4_request",
        ),
        (
            {
                "CLAUDE_CODE_USE_VERTEX": "1",
                "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
                "ANTHROPIC_VERTEX_BASE_URL": MODEL_URL,
                "ANTHROPIC_VERTEX_PROJECT_ID": "dummy",
                "CLOUD_ML_REGION": "europe-west1",
            },
            '"anthropic_version":"vertex-',
        ),
    ],
    ids=["bedrock", "vertex"],
)
def test_claude_calls_the_users_cloud(tmp_path, model, variables, sign):
    tag = uuid.uuid4().hex
    profile = "[models]\naws_access_key_id = DUMMYID\naws_secret_access_key = dummy-secret-of-aws\n"
    settings.write_files(tmp_path / "home", {".aws/credentials": profile})
    config = settings.adapter_tables()
    with running_stack(tmp_path, config, PATH=install.PATH, AWS_PROFILE="models", **variables) as stack:
        stack.api.create_session(adapter="claude", prompt=f"@@SAY_{tag}")

        until("a call", lambda: model.requests_with(tag, sign))
