//! `daybook secrets`: stores keys for agents and git.

use anyhow::Result;
use clap::Subcommand;
use daybook_api::{
    NewSecret,
    action::{DeleteSecret, ListSecrets, PutSecret},
};
use daybook_domain::SecretName;

use crate::{args::PageArgs, remote::Remote, stdin};

#[derive(Subcommand)]
pub enum Secrets {
    /// Store the value that is read from stdin
    Put { name: SecretName },
    /// List their names
    List(PageArgs),
    /// Delete one
    Delete { name: SecretName },
}

impl Secrets {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Put { name } => {
                let value = stdin::read_secret("Value")?;
                remote.show::<PutSecret>(&NewSecret { name, value }).await
            }
            Self::List(page) => {
                let columns = ["name", "updatedAt"];
                remote.list::<ListSecrets>(&page.into(), &columns).await
            }
            Self::Delete { name } => remote.show::<DeleteSecret>(&name).await,
        }
    }
}
