//! The stored answers that give a repeated request one effect.

use std::time::Duration;

use daybook_domain::{Millis, TenantId};
use serde::Serialize;

use crate::{LogKey, Result, Store, columns::parsed};

#[derive(Clone, Debug, Serialize)]
pub struct Receipt {
    pub tenant: TenantId,
    pub key: String,
    /// A hash of the request, to tell a repeat from another request with the same key.
    pub fingerprint: String,
    /// For an answer that repeats a user's words: the log whose purge also erases this.
    pub log: Option<LogKey>,
    pub answer: String,
    pub expires_at: Millis,
}

impl Receipt {
    /// How long a caller's idempotency key is remembered.
    pub const KEY_LIFETIME: Duration = Duration::from_hours(24);
}

impl Store {
    pub async fn receipts(&self, keys: &[(&TenantId, &str)]) -> Result<Vec<Receipt>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let tenants: Vec<_> = keys.iter().map(|(tenant, _)| tenant.as_str()).collect();
        let keys: Vec<_> = keys.iter().map(|(_, key)| *key).collect();
        // `offset 0` keeps each lookup on the index, however small the table was when the plan was
        // made.
        let sql = "
            select found.* from unnest($1::text[], $2::text[]) as wanted (tenant, key),
            lateral (
                select * from receipts where tenant = wanted.tenant and key = wanted.key offset 0
            ) found";
        let mut receipts = Vec::new();
        for row in self.query(sql, &[&tenants, &keys]).await? {
            receipts.push(Receipt {
                tenant: parsed(&row, "tenant")?,
                key: row.get("key"),
                fingerprint: row.get("fingerprint"),
                log: row.get::<_, Option<_>>("log").map(LogKey),
                answer: row.get("answer"),
                expires_at: Millis(row.get("expires_at")),
            });
        }
        Ok(receipts)
    }

    /// The key's receipt, if it has one. Until this transaction ends, no other gets an answer.
    pub async fn lock_receipt(&self, tenant: &TenantId, key: &str) -> Result<Option<Receipt>> {
        let sql = "select pg_advisory_xact_lock(hashtextextended($1, hashtext($2)))";
        self.execute(sql, &[&key, &tenant.as_str()]).await?;
        Ok(self.receipts(&[(tenant, key)]).await?.pop())
    }

    /// For a write to configuration: a command's receipt commits with its events. Returns false if
    /// a command has just used the key.
    pub async fn put_receipt(&self, receipt: &Receipt) -> Result<bool> {
        let Receipt {
            tenant,
            key,
            fingerprint,
            answer,
            expires_at,
            ..
        } = receipt;
        let sql = "insert into receipts values ($1, $2, $3, null, $4, $5)
                   on conflict do nothing returning 1";
        self.returns_row(
            sql,
            &[&tenant.as_str(), key, fingerprint, answer, &expires_at.0],
        )
        .await
    }
}
