#!/usr/bin/env python3
"""Installs real ACP agents and writes the adapter settings that point them at mock_model.py.

The commands, Node among them, are linked in DIR/bin, which belongs at the front of PATH. The settings go
to DIR/adapters.toml. They override only the model and the background traffic, so that the tests exercise
the permissions and state paths of Daybook's own presets.

The agents call home by default, so run them, the mock model and Daybook where only loopback exists:

    unshare -n sh -c 'ip link set lo up; python3 mock_model.py 18080 & ...'
"""

import argparse
import json
import platform
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

MODEL_URL = "http://127.0.0.1:18080"
ARCHITECTURE = "arm64" if platform.machine() in ("aarch64", "arm64") else "x64"


@dataclass(frozen=True)
class Package:
    """An npm package and the one command that we use from it."""

    name: str
    version: str
    command: str
    program: str  # Relative to node_modules.


@dataclass(frozen=True)
class Agent:
    package: Package
    env: Mapping[str, str]
    files: Mapping[str, str] = field(default_factory=dict)  # Path under HOME to content.


def enabled(*variables: str) -> dict[str, str]:
    return dict.fromkeys(variables, "1")


def quiet_settings(auth_type: str, **extra: object) -> str:
    """Returns a settings.json for Gemini CLI or its fork, Qwen Code."""
    return json.dumps(
        {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {"auth": {"selectedType": auth_type}},
            **extra,
        }
    )


OPENCODE_CONFIG = {
    "autoupdate": False,
    "share": "disabled",
    "model": "mock/mock",
    "enabled_providers": ["mock"],
    "provider": {
        "mock": {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{MODEL_URL}/v1", "apiKey": "dummy"},
            "models": {"mock": {"limit": {"context": 200_000, "output": 8_000}}},
        }
    },
}

CODEX_CONFIG = f"""\
model = "mock"
model_provider = "mock"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features = {{ plugins = false, remote_plugin = false, apps = false }}

[model_providers.mock]
name = "mock"
base_url = "{MODEL_URL}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
"""

# The packages `node` and `opencode-ai` only fetch these builds, from install scripts that we do not run.
NODE = Package(f"node-linux-{ARCHITECTURE}", "22.22.0", "node", f"node-linux-{ARCHITECTURE}/bin/node")
OPENCODE_BUILD = f"opencode-linux-{ARCHITECTURE}"

AGENTS = {
    "claude": Agent(
        Package(
            "@agentclientprotocol/claude-agent-acp", "0.117.1", "claude-agent-acp", ".bin/claude-agent-acp"
        ),
        env={
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": MODEL_URL,
            **enabled(
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
                "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
                "DISABLE_AUTOUPDATER",
                "DISABLE_ERROR_REPORTING",
                "DISABLE_TELEMETRY",
            ),
        },
    ),
    "codex": Agent(
        Package("@agentclientprotocol/codex-acp", "2.14.1", "codex-acp", ".bin/codex-acp"),
        env={"MOCK_KEY": "dummy"},
        files={".codex/config.toml": CODEX_CONFIG},
    ),
    "gemini": Agent(
        Package("@google/gemini-cli", "0.72.0", "gemini", ".bin/gemini"),
        env={
            "GEMINI_API_KEY": "dummy",
            "GEMINI_MODEL": "gemini-2.5-flash",
            "GOOGLE_GEMINI_BASE_URL": MODEL_URL,
        },
        files={".gemini/settings.json": quiet_settings("gemini-api-key")},
    ),
    "opencode": Agent(
        Package(OPENCODE_BUILD, "1.19.5", "opencode", f"{OPENCODE_BUILD}/bin/opencode"),
        env={
            "npm_config_offline": "true",
            **enabled(
                "OPENCODE_DISABLE_AUTOUPDATE",
                "OPENCODE_DISABLE_DEFAULT_PLUGINS",
                "OPENCODE_DISABLE_LSP_DOWNLOAD",
                "OPENCODE_DISABLE_MODELS_FETCH",
                "OPENCODE_DISABLE_SHARE",
                "OPENCODE_PURE",
            ),
        },
        files={".config/opencode/opencode.json": json.dumps(OPENCODE_CONFIG)},
    ),
    "qwen": Agent(
        Package("@qwen-code/qwen-code", "0.24.4", "qwen", ".bin/qwen"),
        env={"OPENAI_API_KEY": "dummy", "OPENAI_BASE_URL": f"{MODEL_URL}/v1", "OPENAI_MODEL": "mock"},
        # The agents that tend Qwen's memory would see the markers too, and obey them a second time.
        files={
            ".qwen/settings.json": quiet_settings(
                "openai", memory={"enableManagedAutoMemory": False, "enableManagedAutoDream": False}
            )
        },
    ),
}


def install(package: Package, root: Path) -> None:
    """Installs the package, unless that version is already there, and links its command in root/bin."""
    prefix = root / "packages" / package.command
    modules = prefix / "node_modules"
    program = modules / package.program
    manifest = modules / package.name / "package.json"
    if not program.exists() or json.loads(manifest.read_text())["version"] != package.version:
        options = ["--loglevel=error", "--ignore-scripts", "--no-audit", "--no-fund", f"--prefix={prefix}"]
        subprocess.run(["npm", "install", *options, f"{package.name}@{package.version}"], check=True)
    link = root / "bin" / package.command
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(program)


def toml_string(value: str | Path) -> str:
    return json.dumps(str(value), ensure_ascii=False)


def toml_table(header: str, entries: Mapping[str, str | Path]) -> str:
    lines = (f"{toml_string(key)} = {toml_string(value)}\n" for key, value in entries.items())
    return f"[{header}]\n{''.join(lines)}"


def write_adapter(name: str, root: Path) -> str:
    """Writes the files for the agent's HOME under root/files, and returns its part of adapters.toml."""
    agent = AGENTS[name]
    sources = {target: root / "files" / target for target in agent.files}
    for target, source in sources.items():
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text(agent.files[target])
    tables = [
        f"[adapters.{name}]\nread = [{toml_string(root)}]\n",
        toml_table(f"adapters.{name}.env", agent.env),
    ]
    if sources:
        tables.append(toml_table(f"adapters.{name}.files", sources))
    return "\n".join(tables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", metavar="DIR", type=Path)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(AGENTS)} (default: all)")
    arguments = parser.parse_args()
    root: Path = arguments.directory.resolve()
    names: list[str] = list(dict.fromkeys(arguments.names or AGENTS))
    if unknown := [name for name in names if name not in AGENTS]:
        parser.error(f"unknown agent: {', '.join(unknown)}")

    root.mkdir(parents=True, exist_ok=True)
    install(NODE, root)  # Claude and Qwen need Node 22.
    for name in names:
        install(AGENTS[name].package, root)
    adapters = root / "adapters.toml"
    adapters.write_text("\n".join(write_adapter(name, root) for name in names))
    print(adapters)


if __name__ == "__main__":
    main()
