//! A `daybook dev` of a test's own, with the settings that a user gets.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Api, Process, binary, eventually, programs};

pub struct Dev {
    pub process: Process,
    pub home: TempDir,
}

impl Dev {
    /// The `daybook` command with a scratch HOME, which holds the default data directory.
    pub fn command(home: &TempDir, args: &[&str]) -> Command {
        Self::command_of(&binary("daybook"), home, args)
    }

    fn command_of(program: &Path, home: &TempDir, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .env("PATH", programs::path())
            .env("HOME", home.path())
            .env("XDG_DATA_HOME", home.path())
            .env_remove("XDG_CONFIG_HOME");
        command
    }

    pub fn start(home: TempDir, args: &[&str]) -> Self {
        Self::start_program(&binary("daybook"), home, args)
    }

    /// As [`Self::start`], with any build of `daybook`.
    pub fn start_program(program: &Path, home: TempDir, args: &[&str]) -> Self {
        let mut command = Self::command_of(program, &home, &["dev", "--listen", "127.0.0.1:0"]);
        command.args(args);
        Self {
            process: Process::start(command, home.path().join("dev.log")),
            home,
        }
    }

    pub fn file(&self) -> PathBuf {
        self.home.path().join("daybook/runtime.json")
    }

    /// The content of runtime.json, once it exists and differs from `old`.
    pub async fn runtime(&self, old: &Value) -> Value {
        eventually("runtime.json", async || {
            let bytes = fs::read(self.file()).ok()?;
            let new: Value = serde_json::from_slice(&bytes).ok()?;
            (new != *old).then_some(new)
        })
        .await
    }

    pub async fn api(&self) -> Api {
        let runtime = self.runtime(&Value::Null).await;
        Api::new(
            runtime["url"].as_str().unwrap(),
            runtime["token"].as_str().unwrap(),
        )
    }
}
