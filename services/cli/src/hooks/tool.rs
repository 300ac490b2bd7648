//! How each terminal agent takes hooks, a session and a first prompt.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use daybook_domain::{CLAUDE, SessionId};
use serde_json::{Map, json};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Tool {
    Claude,
    Codex,
    Gemini,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => CLAUDE,
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }

    pub fn settings_file(self) -> Result<PathBuf> {
        let home = dirs::home_dir().context("there is no home directory")?;
        let folder = |variable, default| std::env::var_os(variable).map_or(default, PathBuf::from);
        Ok(match self {
            Self::Claude => folder("CLAUDE_CONFIG_DIR", home.join(".claude")).join("settings.json"),
            Self::Codex => folder("CODEX_HOME", home.join(".codex")).join("hooks.json"),
            Self::Gemini => folder("GEMINI_CLI_HOME", home).join(".gemini/settings.json"),
        })
    }

    /// The tool's own names for the events that we hook.
    pub fn events(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &[
                "SessionStart",
                "UserPromptSubmit",
                "PreToolUse",
                "PermissionRequest",
                "PostToolUse",
                "PostToolUseFailure",
                "Stop",
                "StopFailure",
                "SessionEnd",
            ],
            Self::Codex => &[
                "SessionStart",
                "UserPromptSubmit",
                "PreToolUse",
                "PermissionRequest",
                "PostToolUse",
                "Stop",
                "SessionEnd",
            ],
            Self::Gemini => &[
                "SessionStart",
                "BeforeAgent",
                "BeforeTool",
                "Notification",
                "AfterTool",
                "AfterAgent",
                "SessionEnd",
            ],
        }
    }

    /// The shell command that each of our hooks runs.
    pub fn hook_command(self) -> Result<String> {
        let program = std::env::current_exe()?;
        let program = program.to_string_lossy();
        let quoted = shlex::try_quote(&program)?;
        Ok(format!("{quoted}{}", self.hook_command_suffix()))
    }

    /// How that command ends, wherever the program is. Our hooks are recognised by it.
    pub fn hook_command_suffix(self) -> String {
        format!(" hook --tool {}", self.name())
    }

    /// The arguments that give the tool our hooks. There are none if the hooks are installed, since
    /// they would then be called twice.
    pub fn hook_args(self) -> Result<Vec<String>> {
        let settings = std::fs::read_to_string(self.settings_file()?).unwrap_or_default();
        if settings.contains(&self.hook_command_suffix()) {
            return Ok(Vec::new());
        }
        let groups = json!([{"hooks": [{"type": "command", "command": self.hook_command()?}]}]);
        match self {
            Self::Claude => {
                let mut hooks = Map::new();
                for event in self.events() {
                    hooks.insert(event.to_string(), groups.clone());
                }
                Ok(vec![
                    "--settings".into(),
                    json!({"hooks": hooks}).to_string(),
                ])
            }
            Self::Codex => {
                let groups = toml::Value::try_from(groups)?;
                let mut args = Vec::new();
                for event in self.events() {
                    args.extend(["-c".into(), format!("hooks.{event}={groups}")]);
                }
                Ok(args)
            }
            Self::Gemini => bail!(
                "Gemini takes hooks only from its settings; \
                 run `daybook hook install --tool gemini` first"
            ),
        }
    }

    /// The arguments that start or resume a session with this id.
    pub fn session_args(self, session: &SessionId, is_resume: bool) -> [String; 2] {
        let option = match self {
            Self::Claude if !is_resume => "--session-id",
            Self::Claude | Self::Gemini => "--resume",
            Self::Codex => "resume",
        };
        [option.into(), session.to_string()]
    }

    /// The arguments that give a first prompt. They must come last.
    pub fn prompt_args(self, prompt: &str) -> Vec<String> {
        if prompt.is_empty() {
            return Vec::new();
        }
        match self {
            Self::Gemini => vec![format!("--prompt-interactive={prompt}")],
            Self::Claude | Self::Codex => vec!["--".into(), prompt.into()],
        }
    }
}
