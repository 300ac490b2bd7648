//! `daybook tokens`: creates, lists and revokes API tokens.

use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use daybook_api::{
    NewToken, TokenFilter,
    action::{CreateToken, ListTokens, RevokeToken},
};
use daybook_domain::{Label, Scope, TenantId, TokenId};
use daybook_telemetry::now;

use crate::{
    args::{PageArgs, millis, wire_name},
    remote::Remote,
    terminal,
};

#[derive(Subcommand)]
pub enum Tokens {
    /// Create a token, and print it once
    Create(Create),
    /// List tokens
    List {
        /// For operators
        #[arg(long)]
        tenant: Option<TenantId>,
        #[command(flatten)]
        page: PageArgs,
    },
    /// Revoke one
    Revoke { id: TokenId },
}

#[derive(Args)]
pub struct Create {
    name: Label,
    /// Of read, write, approve, exec, delegate, hook, admin and operator
    #[arg(long, required = true, value_delimiter = ',', value_parser = wire_name::<Scope>)]
    scopes: Vec<Scope>,
    /// For operators; a new tenant is created
    #[arg(long)]
    tenant: Option<TenantId>,
    /// Such as 90days
    #[arg(long, value_parser = millis, value_name = "TIME")]
    expires_in: Option<u64>,
}

impl Tokens {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Create(create) => create.run(remote).await,
            Self::List { tenant, page } => {
                let filter = TokenFilter {
                    tenant,
                    cursor: page.cursor,
                    limit: page.limit,
                };
                let columns = ["id", "name", "scopes", "createdAt", "expiresAt"];
                remote.list::<ListTokens>(&filter, &columns).await
            }
            Self::Revoke { id } => remote.show::<RevokeToken>(&id).await,
        }
    }
}

impl Create {
    async fn run(self, remote: &Remote) -> Result<()> {
        let lifetime = self.expires_in.map(Duration::from_millis);
        let new = NewToken {
            name: self.name,
            scopes: self.scopes,
            tenant: self.tenant,
            expires_at: lifetime.map(|lifetime| now().plus(lifetime)),
        };
        let created = remote.client.call::<CreateToken>(&new).await?;
        remote.print(&created, || {
            let id = &created.details.id;
            terminal::note(&format!("Created {id}. It will not be shown again:"));
            terminal::line(&created.token);
        });
        Ok(())
    }
}
