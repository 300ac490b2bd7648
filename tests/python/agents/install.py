"""Installs the real agents at pinned versions, with a Node for them, in target/agents."""

import json
import platform
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3] / "target/agents"
PLATFORM = "linux-arm64" if platform.machine() in ("aarch64", "arm64") else "linux-x64"
# Every agent's command is in the first folder, so none that the user has installed can be started.
PATH = f"{ROOT}/bin:{ROOT}/packages/node/node_modules/node-{PLATFORM}/bin:/usr/local/bin:/usr/bin:/bin"


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    # Each command, and its program under node_modules.
    commands: dict[str, str]


# The packages `node` and `opencode-ai` only fetch these builds, from install scripts that we do not run.
PACKAGES = {
    # The agents need Node 22.
    "node": Package(f"node-{PLATFORM}", "22.22.0", {}),
    "claude-agent-acp": Package(
        "@agentclientprotocol/claude-agent-acp",
        "0.117.1",
        {
            "claude-agent-acp": ".bin/claude-agent-acp",
            "claude": f"@anthropic-ai/claude-agent-sdk-{PLATFORM}/claude",
        },
    ),
    "codex-acp": Package(
        "@agentclientprotocol/codex-acp", "2.14.1", {"codex-acp": ".bin/codex-acp", "codex": ".bin/codex"}
    ),
    "gemini": Package("@google/gemini-cli", "0.72.0", {"gemini": ".bin/gemini"}),
    "opencode": Package(f"opencode-{PLATFORM}", "1.19.5", {"opencode": f"opencode-{PLATFORM}/bin/opencode"}),
    "qwen": Package("@qwen-code/qwen-code", "0.24.4", {"qwen": ".bin/qwen"}),
}


def install(package: Package, prefix: Path) -> None:
    modules = prefix / "node_modules"
    manifest = modules / package.name / "package.json"
    programs = {command: modules / program for command, program in package.commands.items()}
    is_whole = all(file.exists() for file in [manifest, *programs.values()])
    if not is_whole or json.loads(manifest.read_text())["version"] != package.version:
        print(f"Installing {package.name} {package.version}", flush=True)
        options = ["--loglevel=error", "--ignore-scripts", "--no-audit", "--no-fund", f"--prefix={prefix}"]
        subprocess.run(["npm", "install", *options, f"{package.name}@{package.version}"], check=True)
    for command, program in programs.items():
        link = ROOT / "bin" / command
        link.unlink(missing_ok=True)
        link.symlink_to(program.resolve(strict=True))


if __name__ == "__main__":
    (ROOT / "bin").mkdir(parents=True, exist_ok=True)
    for folder, package in PACKAGES.items():
        install(package, ROOT / "packages" / folder)
