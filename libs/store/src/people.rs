//! A tenant's people.

use std::collections::BTreeMap;

use daybook_domain::{Email, Millis, Person, PrincipalId, TenantId, to_json};

use crate::{
    Result, Store,
    columns::{bigint, parsed},
};

impl Store {
    pub async fn person(&self, tenant: &TenantId, id: &PrincipalId) -> Result<Option<Person>> {
        let sql = "select body from people where tenant = $1 and id = $2";
        let mut found = self
            .query_json(sql, &[&tenant.as_str(), &id.as_str()])
            .await?;
        Ok(found.pop())
    }

    pub async fn person_by_email(
        &self,
        tenant: &TenantId,
        email: &Email,
    ) -> Result<Option<Person>> {
        let sql = "select body from people where tenant = $1 and email = $2";
        let mut found = self
            .query_json(sql, &[&tenant.as_str(), &email.as_str()])
            .await?;
        Ok(found.pop())
    }

    /// By email.
    pub async fn people(
        &self,
        tenant: &TenantId,
        after: &str,
        limit: usize,
    ) -> Result<Vec<Person>> {
        let sql =
            "select body from people where tenant = $1 and email > $2 order by email limit $3";
        self.query_json(sql, &[&tenant.as_str(), &after, &bigint(limit)])
            .await
    }

    /// Until the transaction ends, nobody else changes the tenant's people or makes a token.
    pub async fn lock_people(&self, tenant: &TenantId) -> Result<()> {
        let sql = "select from tenants where id = $1 for no key update";
        self.execute(sql, &[&tenant.as_str()]).await
    }

    /// One who is disabled loses their tokens, and with those their cookies and streams.
    pub async fn put_person(&self, tenant: &TenantId, person: &Person) -> Result<()> {
        let id = person.id.as_str();
        let sql = "insert into people (id, tenant, email, monthly_usd, body)
                   values ($1, $2, $3, $4, $5) on conflict (id) do update
                   set email = $3, monthly_usd = $4, body = $5";
        let email = person.email.as_str();
        self.execute(
            sql,
            &[
                &id,
                &tenant.as_str(),
                &email,
                &person.monthly_usd,
                &to_json(person),
            ],
        )
        .await?;
        if person.disabled {
            self.execute("delete from tokens where person = $1", &[&id])
                .await?;
        }
        Ok(())
    }

    /// For each who has a cap: what they may still spend in the calendar month (UTC) of `now`.
    pub async fn usd_left_of_people(
        &self,
        tenant: &TenantId,
        now: Millis,
    ) -> Result<BTreeMap<PrincipalId, f64>> {
        let sql = "select id, monthly_usd - coalesce(spent, 0) as usd_left from people left join (
                       select person as id, sum(cost_usd)::float8 as spent
                       from spending_in_month($1, $2) group by person) totals using (id)
                   where tenant = $1 and monthly_usd is not null";
        let mut left = BTreeMap::new();
        for row in self.query(sql, &[&tenant.as_str(), &now.0]).await? {
            left.insert(parsed(&row, "id")?, row.get("usd_left"));
        }
        Ok(left)
    }
}
