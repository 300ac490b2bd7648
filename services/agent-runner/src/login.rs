//! Lends the user's own agent logins to a run, under `daybook dev`.
//!
//! An agent that refreshes its token replaces the file, and the old refresh token stops working. So
//! each run has a copy, and whichever side refreshes, the other gets the new tokens. Anything in
//! the sandbox can write the copy, so the user's file takes only tokens that the proxy saw the
//! provider give in exchange for the user's own.

use daybook_proxy::Refresh;
use std::{
    collections::BTreeMap,
    io::Write,
    mem::discriminant,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use daybook_mask::secrets_in_environment;
use daybook_workspace::{ConfinedDir, HOME, Stamp};
use serde_json::Value;

use crate::{mask::Masker, sync::lock, uplink::Outbox};

const SECRET_NAMES: [&str; 6] = ["token", "key", "secret", "password", "access", "refresh"];

const LAST_REFRESH: &str = "last_refresh";

/// Dropping it hands back a last refresh, and takes the copies away.
pub struct Logins {
    dir: Arc<ConfinedDir>,
    masker: Masker,
    refreshes: Refreshes,
    outbox: Outbox,
    files: Mutex<Vec<Login>>,
}

/// Those that a run's proxy has seen. Clones share them.
#[derive(Clone, Default)]
pub struct Refreshes {
    newest_first: Arc<Mutex<Vec<Refresh>>>,
}

struct Login {
    /// The user's own file.
    original: PathBuf,
    /// The run's file, in its `ConfinedDir`.
    copy: PathBuf,
    /// What both files last held.
    synced: Vec<u8>,
    copy_stamp: Option<Stamp>,
    /// The user has been told that the copy has tokens of unknown origin.
    is_reported: bool,
}

impl Refreshes {
    pub fn add(&self, refresh: Refresh) {
        const KEPT: usize = 16;
        let mut refreshes = lock(&self.newest_first);
        refreshes.insert(0, refresh);
        refreshes.truncate(KEPT);
    }
}

impl Logins {
    pub fn new(
        dir: Arc<ConfinedDir>,
        masker: Masker,
        refreshes: Refreshes,
        outbox: Outbox,
    ) -> Self {
        Self {
            dir,
            masker,
            refreshes,
            outbox,
            files: Mutex::default(),
        }
    }

    /// `files` has the user's own file for each path under HOME.
    pub fn lend(&mut self, files: &BTreeMap<String, PathBuf>) -> Result<()> {
        for (file, original) in files {
            let mut login = Login {
                original: original.clone(),
                copy: Path::new(HOME).join(file),
                synced: Vec::new(),
                copy_stamp: None,
                is_reported: false,
            };
            self.copy_in(&mut login)
                .with_context(|| format!("cannot lend the login ~/{file}"))?;
            lock(&self.files).push(login);
        }
        Ok(())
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
        let tokens = tokens_in(&content);
        self.masker.add_login_tokens(tokens.clone());
        let mut merged = serde_json::from_slice(&login.synced)?;
        let copy = serde_json::from_slice(&content).unwrap_or_default();
        let mut is_refreshed = false;
        for refresh in lock(&self.refreshes.newest_first).iter().rev() {
            is_refreshed |= apply_refresh(&mut merged, &copy, refresh);
        }
        if !is_refreshed {
            let known = tokens_in(&login.synced);
            if tokens.iter().any(|token| !known.contains(token)) {
                self.report_unknown_tokens(login);
            }
            return Ok(());
        }
        let merged = serde_json::to_vec_pretty(&merged)?;
        let _guard = lock(&ONE_AT_A_TIME);
        if std::fs::read(&login.original)? == login.synced {
            let folder = login.original.parent().unwrap_or(&login.original);
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(&merged)?;
            draft.as_file().sync_all()?;
            draft.persist(&login.original)?;
            login.synced = merged;
        }
        Ok(())
    }

    fn report_unknown_tokens(&self, login: &mut Login) {
        if !std::mem::replace(&mut login.is_reported, true) {
            let reason = format!(
                "the run's copy of {} has new tokens that did not come from a refresh at the \
                 adapter's login_hosts, so your own file stays as it is",
                login.original.display()
            );
            self.outbox.push(self.masker.fault("login", &reason));
        }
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

/// Words that follow a name such as `apiKey` in a settings file, be it JSON, TOML or `.env`, and
/// the passwords in its URLs.
pub fn keys_in_settings(text: &str) -> Vec<String> {
    let words: Vec<_> = text
        .split(|c: char| !c.is_ascii_alphanumeric() && !"_-./+".contains(c))
        .filter(|word| !word.is_empty())
        .collect();
    let is_key = |word: &str| word.len() >= 16 && word.contains(|c: char| c.is_ascii_lowercase());
    let urls = text
        .split(['"', '\'', ' ', '\n'])
        .filter(|word| word.contains("://"));
    let passwords = secrets_in_environment(urls.map(|url| (String::new(), url.into())));
    words
        .windows(2)
        .filter(|pair| (is_secret_name(pair[0]) || pair[0] == "Bearer") && is_key(pair[1]))
        .map(|pair| pair[1].into())
        .chain(passwords)
        .collect()
}

/// Takes from `copy` the tokens that `refresh` gave, into the object of `own` that has the token it
/// was given for, with the times beside them and above them. Returns whether it took a token.
fn apply_refresh(own: &mut Value, copy: &Value, refresh: &Refresh) -> bool {
    let Some(members) = own.as_object_mut() else {
        return false;
    };
    let is_refreshed_object = members
        .values()
        .any(|value| *value == refresh.old_refresh_token);
    let mut took_token = false;
    for (name, value) in members.iter_mut() {
        let is_new = |token: &String| copy[name] == *token && value != token;
        if is_refreshed_object && value.is_string() && refresh.new_tokens.iter().any(is_new) {
            *value = copy[name].clone();
            took_token = true;
        }
        took_token |= apply_refresh(value, &copy[name], refresh);
    }
    for (name, value) in members {
        let is_time = name.to_lowercase().contains("expir") || name == LAST_REFRESH;
        let is_same_type = discriminant(value) == discriminant(&copy[name]);
        if took_token && is_time && is_same_type && !value.is_object() {
            *value = copy[name].clone();
        }
    }
    took_token
}

fn collect_tokens(object: &Value, tokens: &mut Vec<String>) {
    let Some(members) = object.as_object() else {
        return;
    };
    for (name, value) in members {
        let names_token = is_secret_name(name) && name != LAST_REFRESH;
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
