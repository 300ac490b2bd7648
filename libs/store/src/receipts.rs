//! The stored answers that give a repeated request one effect.

use std::time::Duration;

use daybook_domain::{Millis, TenantId};

use crate::{LimitsVersion, LogKey, Result, Store, columns::parsed};

#[derive(Clone, Debug)]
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
    pub async fn receipt(&self, tenant: &TenantId, key: &str) -> Result<Option<Receipt>> {
        Ok(self.receipts(&[(tenant, key)]).await?.0.pop())
    }

    /// With the version of the limits, which is all else that the leader must read for a command.
    pub async fn receipts(
        &self,
        keys: &[(&TenantId, &str)],
    ) -> Result<(Vec<Receipt>, LimitsVersion)> {
        let tenants: Vec<_> = keys.iter().map(|(tenant, _)| tenant.as_str()).collect();
        let keys: Vec<_> = keys.iter().map(|(_, key)| *key).collect();
        let sql = "select * from find_receipts($1, $2)";
        let mut receipts = Vec::new();
        let mut version = LimitsVersion::default();
        for row in self.query(sql, &[&tenants, &keys]).await? {
            version = LimitsVersion(row.get("version"));
            if row.get::<_, Option<&str>>("key").is_none() {
                continue;
            }
            receipts.push(Receipt {
                tenant: parsed(&row, "tenant")?,
                key: row.get("key"),
                fingerprint: row.get("fingerprint"),
                log: row.get::<_, Option<_>>("log").map(LogKey),
                answer: row.get("answer"),
                expires_at: Millis(row.get("expires_at")),
            });
        }
        Ok((receipts, version))
    }

    /// The key's receipt, if it has one. Until this transaction ends, no other gets an answer.
    pub async fn lock_receipt(&self, tenant: &TenantId, key: &str) -> Result<Option<Receipt>> {
        let sql = "select pg_advisory_xact_lock(hashtextextended($1, hashtext($2)))";
        self.execute(sql, &[&key, &tenant.as_str()]).await?;
        self.receipt(tenant, key).await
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
