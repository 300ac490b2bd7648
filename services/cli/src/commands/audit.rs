//! `daybook audit`: shows the audit trail, or exports all of it.

use anyhow::Result;
use chrono::NaiveDate;
use clap::Args;
use daybook_api::{AuditFilter, action::ListAudit};
use daybook_domain::{Label, TenantId, to_json};

use crate::{
    args::{PageArgs, end_of_day, start_of_day},
    remote::Remote,
    terminal,
};

const EXPORT_PAGE: usize = 1_000;

#[derive(Args)]
pub struct Audit {
    /// An email, a token's name, or an id
    #[arg(long)]
    actor: Option<Label>,
    /// Such as tokens:create
    #[arg(long)]
    action: Option<Label>,
    /// Such as a session's id or a secret's name
    #[arg(long)]
    target: Option<Label>,
    /// Only refusals
    #[arg(long)]
    refused: bool,
    /// The first day, such as 2027-01-01
    #[arg(long)]
    from: Option<NaiveDate>,
    /// The last day
    #[arg(long)]
    to: Option<NaiveDate>,
    /// Another tenant's, for an operator
    #[arg(long)]
    tenant: Option<TenantId>,
    /// Print every entry that matches, as JSON Lines
    #[arg(long, conflicts_with = "limit")]
    export: bool,
    #[command(flatten)]
    page: PageArgs,
}

impl Audit {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        let filter = AuditFilter {
            actor: self.actor,
            action: self.action,
            target: self.target,
            refused: self.refused.then_some(true),
            from: self.from.map(start_of_day),
            to: self.to.and_then(end_of_day),
            tenant: self.tenant,
            cursor: self.page.cursor,
            limit: self.page.limit,
        };
        if self.export {
            return export(remote, filter).await;
        }
        let columns = [
            "time",
            "actor/token",
            "actor/onBehalfOf",
            "action",
            "target",
            "code",
            "count",
        ];
        remote.list::<ListAudit>(&filter, &columns).await
    }
}

async fn export(remote: &Remote, mut filter: AuditFilter) -> Result<()> {
    filter.limit = Some(EXPORT_PAGE);
    loop {
        let page = remote.client.call::<ListAudit>(&filter).await?;
        for entry in &page.items {
            terminal::line(to_json(entry));
        }
        if page.cursor.is_none() {
            return Ok(());
        }
        filter.cursor = page.cursor;
    }
}
