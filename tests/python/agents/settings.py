"""Points each real agent at the mock model, as a user would: by variables, and by files in their own HOME.

Only the model and the background traffic change, so the tests exercise the permissions, `user_files` and
state paths of Daybook's own presets.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

# Always free, since the tests have a network of their own.
MODEL_PORT = 18080
MODEL_URL = f"http://127.0.0.1:{MODEL_PORT}"
KEY = "dummy-key-for-the-mock-model"


@dataclass(frozen=True)
class Settings:
    # In the user's environment. The preset's `pass_env` or `plain_env` must name them.
    keys: dict[str, str] = field(default_factory=dict)
    # Added to the preset's `env`.
    env: dict[str, str] = field(default_factory=dict)
    # In the user's HOME. The preset's `user_files` must name them.
    files: dict[str, str] = field(default_factory=dict)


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
            "options": {"baseURL": f"{MODEL_URL}/v1", "apiKey": KEY},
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
env_key = "OPENAI_API_KEY"
wire_api = "responses"
"""

AGENTS = {
    "claude": Settings(
        keys={"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": MODEL_URL},
        env=enabled(
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
            "DISABLE_AUTOUPDATER",
            "DISABLE_ERROR_REPORTING",
            "DISABLE_TELEMETRY",
        ),
    ),
    "codex": Settings(keys={"OPENAI_API_KEY": KEY}, files={".codex/config.toml": CODEX_CONFIG}),
    "gemini": Settings(
        keys={"GEMINI_API_KEY": KEY},
        env={"GEMINI_MODEL": "gemini-2.5-flash", "GOOGLE_GEMINI_BASE_URL": MODEL_URL},
        files={".gemini/settings.json": quiet_settings("gemini-api-key")},
    ),
    "opencode": Settings(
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
    "qwen": Settings(
        keys={"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{MODEL_URL}/v1", "OPENAI_MODEL": "mock"},
        # The agents that tend Qwen's memory would see the markers too, and obey them a second time.
        files={
            ".qwen/settings.json": quiet_settings(
                "openai", memory={"enableManagedAutoMemory": False, "enableManagedAutoDream": False}
            )
        },
    ),
}


def keys() -> dict[str, str]:
    return {name: value for agent in AGENTS.values() for name, value in agent.keys.items()}


def adapter_tables() -> str:
    return "".join(
        f"[adapters.{name}.env]\n"
        + "".join(f"{key} = {json.dumps(text)}\n" for key, text in agent.env.items())
        for name, agent in AGENTS.items()
    )


def write_files(folder: Path, files: dict[str, str]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
