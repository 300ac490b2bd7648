//! Lends the user's own agent logins to a run, under `daybook dev`.
//!
//! An agent that refreshes its token replaces the file, and the old refresh token stops working. So
//! each run has a copy, and whichever side refreshes, the other gets the new file.

use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use daybook_workspace::{ConfinedDir, HOME, Stamp};
use serde_json::Value;

use crate::{mask::Masker, sync::lock};

const SECRET_NAMES: [&str; 6] = ["token", "key", "secret", "password", "access", "refresh"];

/// Dropping it hands back a last refresh, and takes the copies away.
pub struct Logins {
    dir: Arc<ConfinedDir>,
    masker: Masker,
    files: Mutex<Vec<Login>>,
}

struct Login {
    /// The user's own file.
    original: PathBuf,
    /// The run's file, in its `ConfinedDir`.
    copy: PathBuf,
    /// What both files last held.
    synced: Vec<u8>,
    copy_stamp: Option<Stamp>,
}

impl Logins {
    /// Lends those of `files` that exist under `user_home`.
    pub fn lend(
        dir: Arc<ConfinedDir>,
        user_home: Option<&Path>,
        files: &[String],
        masker: Masker,
    ) -> Result<Self> {
        let logins = Self {
            dir,
            masker,
            files: Mutex::default(),
        };
        let Some(user_home) = user_home else {
            return Ok(logins);
        };
        for file in files {
            let Ok(original) = user_home.join(file).canonicalize() else {
                continue;
            };
            let mut login = Login {
                original,
                copy: Path::new(HOME).join(file),
                synced: Vec::new(),
                copy_stamp: None,
            };
            logins
                .copy_in(&mut login)
                .with_context(|| format!("cannot lend the login ~/{file}"))?;
            lock(&logins.files).push(login);
        }
        Ok(logins)
    }

    /// Masks the tokens that the agent has refreshed, and hands them back to the user. It is cheap
    /// enough to call before each piece of output, which may show a token that is a moment old.
    pub fn take_refreshes(&self) {
        for login in lock(&self.files).iter_mut() {
            let stamp = self.dir.stamp(&login.copy);
            if stamp == login.copy_stamp {
                continue;
            }
            login.copy_stamp = stamp;
            if let Err(error) = self.copy_back(login) {
                let file = login.original.display();
                tracing::error!(%file, %error, "cannot hand a refreshed login back");
            }
        }
    }

    /// Takes the agent's refreshes, and also brings in those of the user or of another run.
    pub fn sync(&self) {
        self.take_refreshes();
        for login in lock(&self.files).iter_mut() {
            self.copy_in(login).ok();
        }
    }

    fn copy_in(&self, login: &mut Login) -> Result<()> {
        let content = std::fs::read(&login.original)?;
        if content != login.synced {
            self.masker.add_login_tokens(tokens_in(&content));
            self.dir.write(&login.copy, &content)?;
            login.synced = content;
            login.copy_stamp = self.dir.stamp(&login.copy);
        }
        Ok(())
    }

    fn copy_back(&self, login: &mut Login) -> Result<()> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let Some(content) = self.dir.read(&login.copy) else {
            return Ok(());
        };
        if content == login.synced {
            return Ok(());
        }
        self.masker.add_login_tokens(tokens_in(&content));
        let old = serde_json::from_slice(&login.synced)?;
        let new = serde_json::from_slice(&content).unwrap_or_default();
        let _guard = lock(&ONE_AT_A_TIME);
        if is_refresh(&old, &new) && std::fs::read(&login.original)? == login.synced {
            let folder = login.original.parent().unwrap_or(&login.original);
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(&content)?;
            draft.as_file().sync_all()?;
            draft.persist(&login.original)?;
            login.synced = content;
        }
        Ok(())
    }
}

impl Drop for Logins {
    fn drop(&mut self) {
        self.take_refreshes();
        for login in lock(&self.files).iter() {
            self.dir.remove(&login.copy);
        }
    }
}

pub fn tokens_in(login: &[u8]) -> Vec<String> {
    let mut tokens = Vec::new();
    collect_tokens(
        &serde_json::from_slice(login).unwrap_or_default(),
        &mut tokens,
    );
    tokens
}

/// Words that follow a name such as `apiKey` in a settings file, be it JSON, TOML or `.env`.
pub fn keys_in_settings(text: &str) -> Vec<String> {
    let words: Vec<_> = text
        .split(|c: char| !c.is_ascii_alphanumeric() && !"_-./+".contains(c))
        .filter(|word| !word.is_empty())
        .collect();
    let is_key = |word: &str| word.len() >= 16 && word.contains(|c: char| c.is_ascii_lowercase());
    words
        .windows(2)
        .filter(|pair| is_secret_name(pair[0]) && is_key(pair[1]))
        .map(|pair| pair[1].into())
        .collect()
}

/// A logout, a file half written, or a switch to another kind of login must not reach the user's
/// own file.
fn is_refresh(old: &Value, new: &Value) -> bool {
    new.is_object() && keeps_tokens(old, new) && old["auth_mode"] == new["auth_mode"]
}

/// Whether `new` has a token wherever `old` has one.
fn keeps_tokens(old: &Value, new: &Value) -> bool {
    let Some(members) = old.as_object() else {
        return true;
    };
    members.iter().all(|(name, old)| match old {
        Value::String(token) if is_secret_name(name) && !token.is_empty() => {
            new[name].as_str().is_some_and(|new| !new.is_empty())
        }
        nested => keeps_tokens(nested, &new[name]),
    })
}

fn collect_tokens(object: &Value, tokens: &mut Vec<String>) {
    let Some(members) = object.as_object() else {
        return;
    };
    for (name, value) in members {
        let names_token = is_secret_name(name) && name != "last_refresh";
        match value {
            Value::String(text) if names_token && text.len() >= 8 => tokens.push(text.clone()),
            nested => collect_tokens(nested, tokens),
        }
    }
}

fn is_secret_name(name: &str) -> bool {
    SECRET_NAMES
        .iter()
        .any(|part| name.to_lowercase().contains(part))
}
