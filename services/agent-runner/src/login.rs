//! Lends the user's own agent logins to a run, under `daybook dev`.
//!
//! An agent that refreshes its token replaces the file, and the old refresh token stops working. So each run has a
//! copy, and whichever side refreshes, the other gets the new file.

use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{
    folder::HOME,
    inside::{Inside, Stamp},
    lock,
    mask::Masker,
};

const SECRET_NAMES: [&str; 6] = ["token", "key", "secret", "password", "access", "refresh"];

/// Dropping it hands back a last refresh, and takes the copies away.
pub struct Logins {
    inside: Arc<Inside>,
    /// Each is told every token: one masks all secrets, and one only logins.
    maskers: [Masker; 2],
    files: Mutex<Vec<Login>>,
}

struct Login {
    users: PathBuf,
    copy: PathBuf,
    /// What both files last held.
    agreed: Vec<u8>,
    copy_stamp: Stamp,
}

impl Logins {
    /// Lends those of `files` that exist under `user_home`.
    pub fn lend(
        inside: Arc<Inside>,
        user_home: Option<&Path>,
        files: &[String],
        maskers: [Masker; 2],
    ) -> Result<Self> {
        let logins = Self {
            inside,
            maskers,
            files: Mutex::default(),
        };
        for file in files {
            let Some(users) = user_home.and_then(|home| home.join(file).canonicalize().ok()) else {
                continue;
            };
            let mut login = Login {
                copy: Path::new(HOME).join(file),
                agreed: Vec::new(),
                copy_stamp: None,
                users,
            };
            logins
                .copy_in(&mut login)
                .with_context(|| format!("cannot lend the login ~/{file}"))?;
            lock(&logins.files).push(login);
        }
        Ok(logins)
    }

    /// Cheap enough to call before each piece of output, which may show a token that is a moment old.
    pub fn take_refreshes(&self) {
        for login in lock(&self.files).iter_mut() {
            let stamp = self.inside.stamp(&login.copy);
            if std::mem::replace(&mut login.copy_stamp, stamp) != stamp
                && let Err(error) = self.copy_back(login)
            {
                tracing::error!(file = %login.users.display(), %error, "cannot hand a refreshed login back");
            }
        }
    }

    /// Also brings in what the user, or another run, has refreshed.
    pub fn exchange(&self) {
        self.take_refreshes();
        for login in lock(&self.files).iter_mut() {
            self.copy_in(login).ok();
        }
    }

    fn copy_in(&self, login: &mut Login) -> Result<()> {
        let content = std::fs::read(&login.users)?;
        if content != login.agreed {
            self.mask(&content);
            self.inside.write(&login.copy, &content)?;
            (login.agreed, login.copy_stamp) = (content, self.inside.stamp(&login.copy));
        }
        Ok(())
    }

    fn copy_back(&self, login: &mut Login) -> Result<()> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let Some(content) = self
            .inside
            .read(&login.copy)
            .filter(|content| *content != login.agreed)
        else {
            return Ok(());
        };
        let new = serde_json::from_slice(&content).unwrap_or_default();
        self.mask(&content);
        let _turn = lock(&ONE_AT_A_TIME);
        if is_refresh(&serde_json::from_slice(&login.agreed)?, &new)
            && std::fs::read(&login.users)? == login.agreed
        {
            let mut draft =
                tempfile::NamedTempFile::new_in(login.users.parent().unwrap_or(&login.users))?;
            draft.write_all(&content)?;
            draft.as_file().sync_all()?;
            draft.persist(&login.users)?;
            login.agreed = content;
        }
        Ok(())
    }

    fn mask(&self, login: &[u8]) {
        let tokens = tokens_in(login);
        self.maskers
            .iter()
            .for_each(|masker| masker.add(tokens.clone()));
    }
}

impl Drop for Logins {
    fn drop(&mut self) {
        self.take_refreshes();
        lock(&self.files)
            .iter()
            .for_each(|login| self.inside.remove(&login.copy));
    }
}

pub fn tokens_in(login: &[u8]) -> Vec<String> {
    tokens(&serde_json::from_slice(login).unwrap_or_default(), false)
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

/// A logout, a file half written, or a switch to another kind of login must not reach the user's own file.
fn is_refresh(old: &Value, new: &Value) -> bool {
    fn keeps_tokens(old: &Value, new: &Value) -> bool {
        old.as_object()
            .into_iter()
            .flatten()
            .all(|(name, old)| match old {
                Value::String(token) if is_secret_name(name) && !token.is_empty() => {
                    new[name].as_str().is_some_and(|new| !new.is_empty())
                }
                nested => keeps_tokens(nested, &new[name]),
            })
    }
    new.is_object() && keeps_tokens(old, new) && old["auth_mode"] == new["auth_mode"]
}

fn tokens(value: &Value, secret: bool) -> Vec<String> {
    match value {
        Value::String(text) if secret && text.len() >= 8 => vec![text.clone()],
        Value::Object(members) => members
            .iter()
            .flat_map(|(name, value)| tokens(value, is_secret_name(name) && name != "last_refresh"))
            .collect(),
        _ => Vec::new(),
    }
}

fn is_secret_name(name: &str) -> bool {
    SECRET_NAMES
        .iter()
        .any(|part| name.to_lowercase().contains(part))
}
