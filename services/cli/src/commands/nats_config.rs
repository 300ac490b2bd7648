//! `daybook admin nats-config`: the users that a NATS server needs, for Compose, the chart and servers of one's own.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use daybook_bus::{permissions::User, random_secret};
use daybook_domain::{DEFAULT, PoolId, TenantId};

use crate::{private_file, terminal};

#[derive(Args)]
pub struct NatsConfig {
    /// A folder with one file for each user, named after it; a password that is missing is generated
    #[arg(long, value_name = "DIR")]
    passwords: PathBuf,
    /// Adds the user pool-POOL, for runners
    #[arg(long = "pool", default_value = DEFAULT)]
    pools: Vec<PoolId>,
    /// Adds the user tenant-TENANT, which may have the durable consumers TENANT~NAME [default name: bot]
    #[arg(long = "subscriber", value_name = "TENANT[:NAME,...]", value_parser = subscriber)]
    subscribers: Vec<(TenantId, Vec<String>)>,
    /// Write to this file instead of stdout
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl NatsConfig {
    pub fn run(self) -> Result<()> {
        let subscribers = self
            .subscribers
            .into_iter()
            .map(|(tenant, consumers)| User::Subscriber { tenant, consumers });
        let users: Vec<_> = [User::Services]
            .into_iter()
            .chain(self.pools.into_iter().map(User::Pool))
            .chain(subscribers)
            .collect();
        let mut passwords = Vec::new();
        for file in users.iter().map(|user| self.passwords.join(user.name())) {
            if !file.exists() {
                private_file::write(&file, &random_secret())?;
            }
            let password = std::fs::read_to_string(&file)
                .with_context(|| format!("cannot read {}", file.display()))?;
            ensure!(!password.trim().is_empty(), "{} is empty", file.display());
            passwords.push(password);
        }
        let block = User::authorization(
            users
                .iter()
                .zip(passwords.iter().map(|password| password.trim())),
        );
        let text = format!("authorization: {block:#}\n");
        match self.output {
            Some(file) => private_file::write(&file, &text)?,
            None => terminal::out(&text),
        }
        Ok(())
    }
}

fn subscriber(text: &str) -> Result<(TenantId, Vec<String>)> {
    let (tenant, names) = text.split_once(':').unwrap_or((text, "bot"));
    // A name has the form of an id, so it is one token of a subject.
    let names = names
        .split(',')
        .map(|name| name.parse::<TenantId>().map(|name| name.to_string()));
    Ok((tenant.parse()?, names.collect::<Result<_, _>>()?))
}
