//! `daybook admin nats-config`: the users that a NATS server needs, for Compose, the chart and
//! servers of one's own.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use daybook_bus::{permissions::User, random_secret};
use daybook_domain::{DEFAULT, PoolId, TenantId};

use crate::{private_file, terminal};

#[derive(Args)]
pub struct NatsConfig {
    /// A folder with one file for each user, named after it; a password that is missing is
    /// generated
    #[arg(long, value_name = "DIR")]
    passwords: PathBuf,
    /// Adds the user pool-POOL, for runners
    #[arg(long = "pool", default_value = DEFAULT)]
    pools: Vec<PoolId>,
    /// Adds the user tenant-TENANT, which may have the durable consumers TENANT~NAME
    /// [default name: bot]
    #[arg(long = "subscriber", value_name = "TENANT[:NAME,...]", value_parser = subscriber)]
    subscribers: Vec<Subscriber>,
    /// Write to this file instead of stdout
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone)]
struct Subscriber {
    tenant: TenantId,
    consumers: Vec<String>,
}

impl NatsConfig {
    pub fn run(self) -> Result<()> {
        let mut users = vec![User::Services];
        users.extend(self.pools.into_iter().map(User::Pool));
        for Subscriber { tenant, consumers } in self.subscribers {
            users.push(User::Subscriber { tenant, consumers });
        }
        let mut passwords = Vec::new();
        for user in &users {
            passwords.push(read_or_generate_password(
                &self.passwords.join(user.name()),
            )?);
        }
        let logins = users.iter().zip(passwords.iter().map(String::as_str));
        let mut authorization = User::authorization(logins);
        authorization.sort_all_objects();
        let text = format!("authorization: {authorization:#}\n");
        match self.output {
            Some(file) => private_file::write(&file, &text)?,
            None => terminal::out(&text),
        }
        Ok(())
    }
}

fn read_or_generate_password(file: &Path) -> Result<String> {
    if !file.exists() {
        private_file::write(file, &random_secret())?;
    }
    let content =
        std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let password = content.trim();
    ensure!(!password.is_empty(), "{} is empty", file.display());
    Ok(password.into())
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
