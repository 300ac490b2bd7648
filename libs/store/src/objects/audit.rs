//! Comparing the rows with the object store, which may differ once either is restored.

use std::collections::HashSet;

use daybook_domain::TenantId;

use crate::{Result, Store};

const OBJECTS_AT_ONCE: usize = 1_000;

#[derive(Debug, Default)]
pub struct Audit {
    /// Rows refer to these, and the object store lacks them.
    pub missing: Vec<String>,
    /// The object store has these, and Postgres knows nothing of them.
    pub strays: Vec<String>,
}

impl Store {
    /// It is exact while the service runs.
    pub async fn audit_objects(&self) -> Result<Audit> {
        let used = self.used_objects().await?;
        let listed = self.bucket()?.list().await?;
        let mut audit = Audit::default();
        let unlisted: Vec<_> = used.difference(&listed).collect();
        for objects in unlisted.chunks(OBJECTS_AT_ONCE) {
            let sql = "select object from unnest($1::text[]) as object where is_in_use(object)";
            let rows = self.query(sql, &[&objects]).await?;
            audit.missing.extend(rows.iter().map(|row| row.get(0)));
        }
        let unused: Vec<_> = listed.difference(&used).filter(|key| is_own(key)).collect();
        for objects in unused.chunks(OBJECTS_AT_ONCE) {
            let sql = "select key from unnest($1::text[]) as key where not is_in_use(key)
                       and not exists (select from loose_objects where object = key)";
            let rows = self.query(sql, &[&objects]).await?;
            audit.strays.extend(rows.iter().map(|row| row.get(0)));
        }
        if !audit.strays.is_empty() {
            // Others were erased since they were listed.
            let listed = self.bucket()?.list().await?;
            audit.strays.retain(|object| listed.contains(object));
        }
        audit.missing.sort();
        audit.strays.sort();
        Ok(audit)
    }

    pub async fn erase_strays(&self, audit: &Audit) -> Result<()> {
        for objects in audit.strays.chunks(OBJECTS_AT_ONCE / 10) {
            self.bucket()?.delete(objects).await?;
        }
        Ok(())
    }

    async fn used_objects(&self) -> Result<HashSet<String>> {
        let mut objects = HashSet::new();
        for table in ["chunks", "blobs"] {
            let sql = format!(
                "select distinct object from {table} where object > $1 order by object limit 1000"
            );
            let mut after = String::new();
            loop {
                let rows = self.query(&sql, &[&after]).await?;
                let Some(last) = rows.last() else { break };
                after = last.get(0);
                objects.extend(rows.iter().map(|row| row.get(0)));
            }
        }
        Ok(objects)
    }
}

/// Whether it has the form of Daybook's keys. Other programs' objects are left alone.
fn is_own(key: &str) -> bool {
    let Some((tenant, name)) = key.split_once('/') else {
        return false;
    };
    let is_hex = name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hex && tenant.parse::<TenantId>().is_ok()
}
