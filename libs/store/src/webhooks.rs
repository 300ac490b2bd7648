//! Webhooks, how far each has come in each log, and their recent deliveries.
//!
//! One reader of the outbox serves them all: it only notes which logs each is behind on. So an
//! endpoint that is down holds up no other, and events are read from their logs when they are sent.

use daybook_domain::{
    Fault, Millis, Seq, Subscription, Tenant, TenantId, WebhookDelivery, WebhookName, to_json,
};
use serde::{Deserialize, Serialize};
use tokio_postgres::Row;

use crate::{
    Log, LogKey, Result, SecretKey, Store,
    columns::{bigint, json, parsed, unsigned},
};

/// Of each webhook.
const KEPT_DELIVERIES: i64 = 1_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WebhookKey(i64);

#[derive(Clone, Serialize, Deserialize)]
pub struct Endpoint {
    pub url: String,
    pub secret: String,
}

pub struct WebhookRow {
    pub key: WebhookKey,
    pub tenant: TenantId,
    pub name: WebhookName,
    pub subscription: Subscription,
    pub updated_at: Millis,
    /// Why it is disabled.
    pub fault: Option<Fault>,
    pub failing_since: Option<Millis>,
    sealed: Vec<u8>,
}

/// A log of which a webhook is due some events.
pub struct WebhookWork {
    pub webhook: WebhookRow,
    pub tenant: Tenant,
    pub log: Log,
    /// It is done with the events up to here, and due those up to `through`.
    pub position: Seq,
    pub through: Seq,
    /// At the next event that it wants.
    pub failures: u32,
}

#[derive(Default)]
pub struct WebhookProgress {
    pub position: Seq,
    pub delivery: Option<WebhookDelivery>,
    /// Set if that delivery has failed.
    pub retry_at: Option<Millis>,
    /// The endpoint wants nothing of any log until then.
    pub rest_until: Option<Millis>,
}

impl WebhookRow {
    /// `None` if it was sealed with another key.
    pub fn endpoint(&self, key: &SecretKey) -> Option<Endpoint> {
        let text = key.open(&place(&self.tenant, &self.name), &self.sealed)?;
        serde_json::from_str(&text).ok()
    }

    fn read(row: &Row) -> Result<Self> {
        let fault: Option<&str> = row.get("fault");
        Ok(Self {
            key: WebhookKey(row.get("webhook")),
            tenant: parsed(row, "tenant")?,
            name: parsed(row, "name")?,
            subscription: json(row, "subscription")?,
            updated_at: Millis(row.get("updated_at")),
            fault: fault.map(serde_json::from_str).transpose()?,
            failing_since: row.get::<_, Option<i64>>("failing_since").map(Millis),
            sealed: row.get("sealed"),
        })
    }
}

impl Store {
    /// All of the tenant's, by name.
    pub async fn webhooks(&self, tenant: &TenantId) -> Result<Vec<WebhookRow>> {
        let sql = r#"select key as webhook, * from webhooks where tenant = $1
                     order by name collate "C""#;
        let rows = self.query(sql, &[&tenant.as_str()]).await?;
        rows.iter().map(WebhookRow::read).collect()
    }

    /// The same. Until this transaction ends, none can be put or deleted, and their reader waits.
    pub async fn lock_webhooks(&self, tenant: &TenantId) -> Result<Vec<WebhookRow>> {
        let sql = "select pg_advisory_xact_lock(hashtext('webhooks'))";
        self.execute(sql, &[]).await?;
        self.webhooks(tenant).await
    }

    /// A new one gets the events from now on. One that exists is enabled, and goes on at once from
    /// where it is.
    pub async fn put_webhook(
        &self,
        key: &SecretKey,
        tenant: &TenantId,
        name: &WebhookName,
        subscription: &Subscription,
        endpoint: &Endpoint,
        now: Millis,
    ) -> Result<()> {
        let sealed = key.seal(&place(tenant, name), &to_json(endpoint));
        let sql = "
            with put as (
                insert into webhooks (tenant, name, subscription, sealed, updated_at, after_batch)
                values ($1, $2, $3, $4, $5, greatest(
                    (select max(batch) from outbox), (select max(batch) from readers)))
                on conflict (tenant, name) do update set subscription = $3, sealed = $4,
                    updated_at = $5, fault = null, failing_since = null, not_before = 0
                returning key)
            update webhook_backlog set due_at = $5
            where webhook = (select key from put) and due_at > $5";
        let subscription = to_json(subscription);
        self.execute(
            sql,
            &[
                &tenant.as_str(),
                &name.as_str(),
                &subscription,
                &sealed,
                &now.0,
            ],
        )
        .await
    }

    pub async fn delete_webhook(&self, tenant: &TenantId, name: &WebhookName) -> Result<bool> {
        let sql = "delete from webhooks where tenant = $1 and name = $2 returning 1";
        self.returns_row(sql, &[&tenant.as_str(), &name.as_str()])
            .await
    }

    /// Newest first, each with its number.
    pub async fn webhook_deliveries(
        &self,
        webhook: WebhookKey,
        before: u64,
        limit: usize,
    ) -> Result<Vec<(u64, WebhookDelivery)>> {
        let sql = "select number, body from webhook_deliveries where webhook = $1 and number < $2
                   order by number desc limit $3";
        let mut deliveries = Vec::new();
        for row in self
            .query(sql, &[&webhook.0, &bigint(before), &bigint(limit)])
            .await?
        {
            deliveries.push((unsigned(&row, "number"), json(&row, "body")?));
        }
        Ok(deliveries)
    }

    /// Reads on in the outbox. Returns whether there may be more.
    pub async fn feed_webhooks(&self, now: Millis) -> Result<bool> {
        let row = self
            .query_one("select feed_webhooks($1)", &[&now.0])
            .await?;
        Ok(row.get(0))
    }

    /// What is due, the longest first. With those that are `under_way`, no webhook has more than
    /// `at_once`.
    pub async fn webhook_work(
        &self,
        now: Millis,
        under_way: &[(WebhookKey, LogKey)],
        at_once: usize,
    ) -> Result<Vec<WebhookWork>> {
        let webhooks: Vec<_> = under_way.iter().map(|(webhook, _)| webhook.0).collect();
        let logs: Vec<_> = under_way.iter().map(|(_, log)| log.0).collect();
        let sql = "
            select logs.*, webhook, position, through, failures, name, subscription, sealed,
                updated_at, fault, failing_since, tenants.body as tenant_body
            from webhooks
                join tenants on tenants.id = webhooks.tenant,
                lateral (select array(
                    select log from unnest($2::bigint[], $3::bigint[]) as busy (webhook, log)
                    where webhook = webhooks.key) as logs) under_way,
                lateral (
                    select * from webhook_backlog
                    where webhook = webhooks.key and due_at <= $1 and log <> all (under_way.logs)
                    order by due_at limit greatest($4::bigint - cardinality(under_way.logs), 0)) due,
                lateral (select * from logs where key = due.log offset 0) logs
            where fault is null and not_before <= $1";
        let mut work = Vec::new();
        for row in self
            .query(sql, &[&now.0, &webhooks, &logs, &bigint(at_once)])
            .await?
        {
            work.push(WebhookWork {
                webhook: WebhookRow::read(&row)?,
                tenant: json(&row, "tenant_body")?,
                log: Log::from_row(&row)?,
                position: Seq(unsigned(&row, "position")),
                through: Seq(unsigned(&row, "through")),
                failures: row.get::<_, i32>("failures").cast_unsigned(),
            });
        }
        Ok(work)
    }

    pub async fn note_webhook_progress(
        &self,
        work: &WebhookWork,
        progress: &WebhookProgress,
        now: Millis,
    ) -> Result<()> {
        self.execute(
            "select note_webhook_progress($1, $2, $3, $4, $5, $6, $7, $8)",
            &[
                &work.webhook.key.0,
                &work.log.key.0,
                &bigint(progress.position.0),
                &now.0,
                &progress.delivery.as_ref().map(to_json),
                &progress.retry_at.map(|time| time.0),
                &progress.rest_until.map(|time| time.0),
                &KEPT_DELIVERIES,
            ],
        )
        .await
    }

    /// Returns false if it was put again since it was read, or is disabled already.
    pub async fn disable_webhook(&self, webhook: &WebhookRow, fault: &Fault) -> Result<bool> {
        let sql = "update webhooks set fault = $3
                   where key = $1 and updated_at = $2 and fault is null returning 1";
        self.returns_row(
            sql,
            &[&webhook.key.0, &webhook.updated_at.0, &to_json(fault)],
        )
        .await
    }
}

/// No secret's name has a space.
fn place(tenant: &TenantId, name: &WebhookName) -> String {
    format!("{tenant}/webhook {name}")
}
