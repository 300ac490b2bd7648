//! How each terminal agent takes hooks, a session and a first prompt.

use std::path::PathBuf;

use anyhow::{Context, Result};
use daybook_domain::{CLAUDE, SessionId};
use serde_json::{Map, Value, json};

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
        let moved = |variable| std::env::var_os(variable).map(PathBuf::from);
        Ok(match self {
            Self::Claude => moved("CLAUDE_CONFIG_DIR")
                .unwrap_or(home.join(".claude"))
                .join("settings.json"),
            Self::Codex => moved("CODEX_HOME")
                .unwrap_or(home.join(".codex"))
                .join("hooks.json"),
            Self::Gemini => moved("GEMINI_CLI_HOME")
                .unwrap_or(home)
                .join(".gemini/settings.json"),
        })
    }

    pub fn events(self) -> impl Iterator<Item = &'static str> {
        let names = match self {
            Self::Claude => {
                "SessionStart UserPromptSubmit PreToolUse PermissionRequest PostToolUse PostToolUseFailure Stop StopFailure SessionEnd"
            }
            Self::Codex => {
                "SessionStart UserPromptSubmit PreToolUse PermissionRequest PostToolUse Stop SessionEnd"
            }
            Self::Gemini => {
                "SessionStart BeforeAgent BeforeTool Notification AfterTool AfterAgent SessionEnd"
            }
        };
        names.split(' ')
    }

    /// How the command of each of our hooks ends, wherever the program is.
    pub fn arguments(self) -> String {
        format!(" hook --tool {}", self.name())
    }

    pub fn command(self) -> Result<String> {
        Ok(
            shlex::try_quote(&std::env::current_exe()?.to_string_lossy())?.into_owned()
                + &self.arguments(),
        )
    }

    /// The arguments that give it our hooks. None, if the hooks are installed: they would then be called twice.
    pub fn hooked(self) -> Result<Vec<String>> {
        if std::fs::read_to_string(self.settings_file()?)
            .is_ok_and(|settings| settings.contains(&self.arguments()))
        {
            return Ok(Vec::new());
        }
        let groups = json!([{"hooks": [{"type": "command", "command": self.command()?}]}]);
        let settings = json!({"hooks": self.events().map(|event| (event.into(), groups.clone())).collect::<Map<String, Value>>()});
        Ok(match self {
            Self::Claude => vec!["--settings".into(), settings.to_string()],
            Self::Codex => {
                let groups = toml::Value::try_from(groups)?;
                self.events()
                    .flat_map(|event| ["-c".into(), format!("hooks.{event}={groups}")])
                    .collect()
            }
            Self::Gemini => anyhow::bail!(
                "Gemini takes hooks only from its settings; run `daybook hook install --tool gemini` first"
            ),
        })
    }

    /// The arguments that open `session`, and give it `prompt` unless that is empty.
    pub fn opening(self, session: Option<&SessionId>, resumes: bool, prompt: &str) -> Vec<String> {
        let flag = match self {
            Self::Codex => "resume",
            Self::Claude if !resumes => "--session-id",
            Self::Claude | Self::Gemini => "--resume",
        };
        let mut args: Vec<_> = session
            .iter()
            .flat_map(|id| [flag.into(), id.to_string()])
            .collect();
        match self {
            _ if prompt.is_empty() => {}
            Self::Gemini => args.push(format!("--prompt-interactive={prompt}")),
            Self::Claude | Self::Codex => args.extend(["--".into(), prompt.into()]),
        }
        args
    }
}
