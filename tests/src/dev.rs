//! A `daybook dev` of a test's own, with the settings that a user gets.

use std::{fs, path::PathBuf, process::Command};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Api, Process, binary, eventually};

pub struct Dev {
    pub process: Process,
    pub home: TempDir,
}

impl Dev {
    /// With a scratch HOME, in which the default data directory is.
    pub fn command(home: &TempDir, args: &[&str]) -> Command {
        let mut command = Command::new(binary("daybook"));
        command
            .args(args)
            .env("HOME", home.path())
            .env("XDG_DATA_HOME", home.path())
            .env_remove("XDG_CONFIG_HOME");
        command
    }

    pub fn start(home: TempDir, args: &[&str]) -> Self {
        let command = Self::command(&home, &[&["dev", "--listen", "127.0.0.1:0"], args].concat());
        Self {
            process: Process::start(command, home.path().join("dev.log")),
            home,
        }
    }

    pub fn file(&self) -> PathBuf {
        self.home.path().join("daybook/runtime.json")
    }

    /// Once it is there, and unlike `old`.
    pub async fn runtime(&self, old: &Value) -> Value {
        let read = async || {
            serde_json::from_slice(&fs::read(self.file()).ok()?)
                .ok()
                .filter(|new: &Value| new != old)
        };
        eventually("runtime.json", read).await
    }

    pub async fn api(&self) -> Api {
        let runtime = self.runtime(&Value::Null).await;
        Api::new(
            runtime["url"].as_str().unwrap(),
            runtime["token"].as_str().unwrap(),
        )
    }
}
