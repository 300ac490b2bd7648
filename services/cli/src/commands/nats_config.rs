//! `daybook admin nats-config`: the users that a NATS server needs, for Compose, the chart and
//! servers of one's own.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use daybook_bus::{
    permissions::{Login, User},
    random_secret, subject,
};
use daybook_domain::{DEFAULT, PoolId, TenantId};
use nkeys::KeyPair;
use serde_json::json;

use crate::{private_file, terminal};

#[derive(Args)]
pub struct NatsConfig {
    /// A folder with one file for each user, named after it; a password or seed that is missing is
    /// generated
    #[arg(long, value_name = "DIR")]
    passwords: Option<PathBuf>,
    /// Where in the server's configuration the result goes
    #[arg(long, default_value = "authorization")]
    format: Format,
    /// How the users log in
    #[arg(long, default_value = "password")]
    login: LoginKind,
    /// Adds the user pool-POOL, for runners
    #[arg(long = "pool", default_value = DEFAULT)]
    pools: Vec<PoolId>,
    /// Adds the user tenant-TENANT, which may have the durable consumers TENANT~NAME
    /// [default name: bot]
    #[arg(long = "subscriber", value_name = "TENANT[:NAME,...]", value_parser = subscriber)]
    subscribers: Vec<Subscriber>,
    /// Also lets this tenant's subscriber follow its private sessions
    #[arg(long, value_name = "TENANT")]
    private: Vec<TenantId>,
    /// Also lets this tenant's subscriber follow its audit trail
    #[arg(long, value_name = "TENANT")]
    audit: Vec<TenantId>,
    /// Write to this file instead of stdout
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone)]
struct Subscriber {
    tenant: TenantId,
    consumers: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// The whole `authorization` block, for a server that has no other users
    Authorization,
    /// The account DAYBOOK, to include inside a server's `accounts` block
    Account,
    /// A variable DAYBOOK_USER_NAME for each user, to add to a list of `users`
    Variables,
}

#[derive(Clone, Copy, ValueEnum)]
enum LoginKind {
    Password,
    /// Each user's file holds a seed
    Nkey,
    /// A client certificate in the user's name, for `verify_and_map`
    Certificate,
}

impl NatsConfig {
    pub fn run(self) -> Result<()> {
        let mut users = vec![User::Services];
        users.extend(self.pools.iter().cloned().map(User::Pool));
        for Subscriber { tenant, consumers } in self.subscribers.iter().cloned() {
            let mut feeds = subject::OPEN_FEEDS.to_vec();
            if self.private.contains(&tenant) {
                feeds.push(subject::PRIVATE_FEED);
            }
            if self.audit.contains(&tenant) {
                feeds.push(subject::AUDIT_FEED);
            }
            users.push(User::Subscriber {
                tenant,
                consumers,
                feeds,
            });
        }
        for tenant in self.private.iter().chain(&self.audit) {
            let has_user = self.subscribers.iter().any(|one| one.tenant == *tenant);
            ensure!(
                has_user,
                "{tenant} has no subscriber; add --subscriber {tenant}"
            );
        }
        let mut entries = Vec::new();
        for user in &users {
            let mut entry = user.entry(&self.login_of(user)?);
            entry.sort_all_objects();
            entries.push(entry);
        }
        let text = match self.format {
            Format::Authorization => format!("authorization: {:#}\n", json!({"users": entries})),
            Format::Account => {
                let account = json!({"jetstream": "enabled", "users": entries});
                format!("DAYBOOK: {account:#}\n")
            }
            Format::Variables => {
                let mut text = String::new();
                for (user, entry) in users.iter().zip(entries) {
                    text += &format!("DAYBOOK_USER_{}: {entry:#}\n", user.name());
                }
                text
            }
        };
        match self.output {
            Some(file) => private_file::write(&file, &text)?,
            None => terminal::out(&text),
        }
        Ok(())
    }

    fn login_of(&self, user: &User) -> Result<Login> {
        let file = || {
            let folder = self.passwords.as_ref().context("pass --passwords DIR")?;
            anyhow::Ok(folder.join(user.name()))
        };
        match self.login {
            LoginKind::Password => Ok(Login::Password(read_or_write(&file()?, &random_secret())?)),
            LoginKind::Nkey => {
                let file = file()?;
                let seed = read_or_write(&file, &KeyPair::new_user().seed()?)?;
                let key = KeyPair::from_seed(&seed)
                    .with_context(|| format!("{} is not an nkey's seed", file.display()))?;
                Ok(Login::Nkey(key.public_key()))
            }
            LoginKind::Certificate => Ok(Login::Certificate),
        }
    }
}

/// The secret in the file, which is `new` if there was no file.
fn read_or_write(file: &Path, new: &str) -> Result<String> {
    if !file.exists() {
        private_file::write(file, new)?;
    }
    let content =
        std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let secret = content.trim_start_matches('\u{feff}').trim();
    ensure!(!secret.is_empty(), "{} is empty", file.display());
    Ok(secret.into())
}

fn subscriber(text: &str) -> Result<Subscriber> {
    let (tenant, names) = text.split_once(':').unwrap_or((text, "bot"));
    let tenant = tenant.parse()?;
    let mut consumers = Vec::new();
    for name in names.split(',') {
        // A name must have the form of an id, so that it is one token of a subject.
        name.parse::<TenantId>()?;
        consumers.push(name.into());
    }
    Ok(Subscriber { tenant, consumers })
}
