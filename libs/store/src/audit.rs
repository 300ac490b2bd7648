//! The audit trail. A change adds its row in its own transaction, and the leader publishes the
//! rows.

use std::ops::Range;

use daybook_domain::{Actor, AuditActor, AuditEntry, Json, Millis, TenantId, to_json};
use serde_json::{Value, json};
use tokio_postgres::{Row, types::ToSql};

use crate::{
    Result, Store,
    columns::{bigint, parsed},
};

/// The rows that one principal's refusals can take in an hour, and one more.
const REFUSALS_APART: i64 = 100;

pub struct AuditRow {
    pub number: i64,
    pub tenant: TenantId,
    pub entry: AuditEntry,
}

pub struct AuditQuery<'a> {
    /// An id, a token's name, or whom a token acted for.
    pub actor: Option<&'a str>,
    pub action: Option<&'a str>,
    pub target: Option<&'a str>,
    pub is_refusal: Option<bool>,
    pub period: Range<Millis>,
    /// A row's time and number.
    pub before: Option<(i64, i64)>,
}

impl Store {
    pub async fn audit(&self, tenant: &TenantId, entry: &AuditEntry) -> Result<()> {
        let rows = to_json(&[columns(tenant, entry)]);
        self.execute("select add_to_audit($1)", &[&rows]).await
    }

    /// For what a caller can repeat at will: a refusal, or a read.
    pub async fn count_in_audit(&self, tenant: &TenantId, entry: &AuditEntry) -> Result<()> {
        let row = to_json(&columns(tenant, entry));
        let sql = "select count_in_audit($1, $2)";
        self.execute(sql, &[&row, &REFUSALS_APART]).await
    }

    /// Newest first.
    pub async fn audit_trail(
        &self,
        tenant: &TenantId,
        query: AuditQuery<'_>,
        limit: usize,
    ) -> Result<Vec<AuditRow>> {
        let (tenant, limit) = (tenant.as_str(), bigint(limit));
        let end = (query.period.end.0, 0);
        let (time, number) = query.before.map_or(end, |before| before.min(end));
        let mut sql = String::from(
            "select * from audit where tenant = $1 and time >= $2 and (time, number) < ($3, $4)",
        );
        let mut params: Vec<&(dyn ToSql + Sync)> =
            vec![&tenant, &query.period.start.0, &time, &number, &limit];
        for (columns, value) in [
            ("principal, token, on_behalf_of", &query.actor),
            ("action", &query.action),
            ("target", &query.target),
        ] {
            if value.is_some() {
                params.push(value);
                sql += &format!(" and ${} in ({columns})", params.len());
            }
        }
        sql += match query.is_refusal {
            Some(true) => " and code <> 0",
            Some(false) => " and code = 0",
            None => "",
        };
        sql += " order by time desc, number desc limit $5";
        self.query(&sql, &params).await?.iter().map(read).collect()
    }

    /// Oldest first, of any tenant.
    pub async fn unpublished_audit(&self, limit: usize) -> Result<Vec<AuditRow>> {
        let sql = "select * from audit where not is_published order by number limit $1";
        let rows = self.query(sql, &[&bigint(limit)]).await?;
        rows.iter().map(read).collect()
    }

    pub async fn note_audit_published(&self, numbers: &[i64]) -> Result<()> {
        let sql = "update audit set is_published = true where number = any ($1)";
        self.execute(sql, &[&numbers]).await
    }

    pub async fn publish_audit_again(&self, since: Millis) -> Result<()> {
        let sql = "update audit set is_published = false where time >= $1";
        self.execute(sql, &[&since.0]).await
    }

    /// Deletes some, so that a retention that was just cut holds no lock for long.
    pub async fn delete_audit(&self, tenant: &TenantId, before: Millis) -> Result<()> {
        let sql = "delete from audit where number = any (array(
                       select number from audit where tenant = $1 and time < $2 limit 10000))";
        self.execute(sql, &[&tenant.as_str(), &before.0]).await
    }
}

pub(crate) fn columns(tenant: &TenantId, entry: &AuditEntry) -> Value {
    let AuditActor { id, names } = &entry.actor;
    json!({
        "tenant": tenant,
        "time": entry.time,
        "principal": id.as_ref().map_or("", |id| id.as_str()),
        "token": names.token,
        "on_behalf_of": names.on_behalf_of,
        "action": entry.action,
        "target": entry.target,
        "code": entry.code,
        "details": entry.details.as_ref().map(Json::text),
    })
}

fn read(row: &Row) -> Result<AuditRow> {
    let details: Option<&str> = row.get("details");
    let entry = AuditEntry {
        time: Millis(row.get("time")),
        actor: AuditActor {
            id: row.get::<_, &str>("principal").parse().ok(),
            names: Actor {
                token: row.get("token"),
                on_behalf_of: row.get("on_behalf_of"),
            },
        },
        action: row.get("action"),
        target: row.get("target"),
        code: row.get::<_, i32>("code").cast_unsigned(),
        details: details.map(Json::from_text).transpose()?,
        count: row
            .get::<_, Option<i64>>("count")
            .map_or(1, i64::cast_unsigned),
    };
    Ok(AuditRow {
        number: row.get("number"),
        tenant: parsed(row, "tenant")?,
        entry,
    })
}
