//! `daybook people`: lists a tenant's people, caps them and disables them.

use anyhow::Result;
use clap::{Args, Subcommand};
use daybook_api::{
    PersonChange,
    action::{ListPeople, PutPerson},
};
use daybook_domain::{Email, Label, Scope};

use crate::{
    args::{Limit, PageArgs, wire_name},
    remote::Remote,
};

#[derive(Subcommand)]
pub enum People {
    /// List people
    List(PageArgs),
    /// Add a person, or change what is given
    Put(Put),
    /// End their cookies, their streams, and the tokens that they have or have made
    Disable { email: Email },
    /// Let them sign in again
    Enable { email: Email },
}

#[derive(Args)]
pub struct Put {
    email: Email,
    #[arg(long)]
    name: Option<Label>,
    /// Until they sign in, when their grants decide [default: read,write]
    #[arg(long, value_delimiter = ',', value_parser = wire_name::<Scope>)]
    scopes: Option<Vec<Scope>>,
    /// Their cap in a calendar month, or `none`
    #[arg(long)]
    monthly_usd: Option<Limit<f64>>,
}

impl People {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        let switch = |email, disabled| PersonChange {
            email: Some(email),
            disabled: Some(disabled),
            ..PersonChange::default()
        };
        let change = match self {
            Self::List(page) => {
                let columns = ["id", "email", "name", "scopes", "monthlyUsd", "disabled"];
                return remote.list::<ListPeople>(&page.into(), &columns).await;
            }
            Self::Put(put) => PersonChange {
                email: Some(put.email),
                name: put.name,
                scopes: put.scopes,
                monthly_usd: put.monthly_usd.map(|limit| limit.value),
                ..PersonChange::default()
            },
            Self::Disable { email } => switch(email, true),
            Self::Enable { email } => switch(email, false),
        };
        remote.show::<PutPerson>(&change).await
    }
}
