//! `daybook webhooks`: has events posted to a URL.

use anyhow::Result;
use clap::{Args, Subcommand};
use daybook_api::{
    DeliveryArg, DeliveryQuery, NewWebhook,
    action::{DeleteWebhook, ListDeliveries, ListWebhooks, PutWebhook},
};
use daybook_domain::{WebhookFormat, WebhookName};

use crate::{
    args::{PageArgs, wire_name},
    remote::Remote,
    terminal,
};

#[derive(Subcommand)]
pub enum Webhooks {
    /// Create a webhook and print its secret, or replace and enable one
    Put(Put),
    /// List webhooks
    List(PageArgs),
    /// List a webhook's recent tries, newest first
    Deliveries {
        name: WebhookName,
        #[command(flatten)]
        page: PageArgs,
    },
    /// Delete a webhook, with what it has yet to deliver
    Delete { name: WebhookName },
}

#[derive(Args)]
pub struct Put {
    name: WebhookName,
    url: String,
    /// Such as turn.ended,pullRequest.*
    #[arg(long, required = true, value_delimiter = ',')]
    types: Vec<String>,
    /// cloudevents, or slack for a short text that Mattermost takes too
    #[arg(long, value_parser = wire_name::<WebhookFormat>)]
    format: Option<WebhookFormat>,
    /// Give one that exists a new secret
    #[arg(long)]
    rotate_secret: bool,
}

impl Webhooks {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Put(put) => put.run(remote).await,
            Self::List(page) => {
                let columns = [
                    "name",
                    "types",
                    "format",
                    "disabled",
                    "url",
                    "fault/reason?",
                ];
                remote.list::<ListWebhooks>(&page.into(), &columns).await
            }
            Self::Deliveries { name, page } => {
                let query = DeliveryArg::Query(DeliveryQuery {
                    name,
                    cursor: page.cursor,
                    limit: page.limit,
                });
                let columns = ["time", "event", "type", "attempt", "status", "error?"];
                remote.list::<ListDeliveries>(&query, &columns).await
            }
            Self::Delete { name } => remote.show::<DeleteWebhook>(&name).await,
        }
    }
}

impl Put {
    async fn run(self, remote: &Remote) -> Result<()> {
        let new = NewWebhook {
            name: self.name,
            url: self.url,
            types: self.types,
            format: self.format,
            rotate_secret: Some(self.rotate_secret),
        };
        let stored = remote.client.call::<PutWebhook>(&new).await?;
        remote.print(&stored, || match &stored.secret {
            Some(secret) => {
                terminal::line(secret);
                terminal::note("This secret signs its deliveries, and is not shown again.");
            }
            None => terminal::note("It keeps its secret."),
        });
        Ok(())
    }
}
