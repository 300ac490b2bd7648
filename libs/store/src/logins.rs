//! Answers to `daybook login`, and the tokens that people get by signing in. A login has no row
//! until a person answers it, so strangers can add none.

use daybook_domain::{AccountId, Millis, PrincipalId, TenantId, to_json};
use serde::{Deserialize, Serialize};

use crate::{Result, Store, columns::bigint};

#[derive(Serialize, Deserialize)]
pub enum LoginAnswer {
    Confirmed {
        account: AccountId,
        tenant: TenantId,
    },
    Declined,
}

impl Store {
    /// The first answer stays. Returns whether this was it.
    pub async fn answer_login(
        &self,
        code: &str,
        answer: &LoginAnswer,
        expires_at: Millis,
    ) -> Result<bool> {
        let sql = "insert into logins values ($1, $2, $3) on conflict do nothing returning 1";
        self.returns_row(sql, &[&code, &to_json(answer), &expires_at.0])
            .await
    }

    pub async fn take_login_answer(&self, code: &str) -> Result<Option<LoginAnswer>> {
        let sql = "delete from logins where code = $1 returning answer";
        Ok(self.query_json(sql, &[&code]).await?.pop())
    }

    /// Of the tokens that a person has from signing in, keeps the `most` newest that still work.
    pub async fn prune_sign_in_tokens(
        &self,
        person: &PrincipalId,
        most: usize,
        now: Millis,
    ) -> Result<()> {
        let sql = "with own as (
                       select id, (body::json ->> 'createdAt')::bigint as created_at,
                           coalesce((body::json ->> 'expiresAt')::bigint <= $3, false) as has_expired
                       from tokens
                       where person = $1 and body::json ->> 'person' = $1
                           and parent is null and not made_by_rpc_token)
                   delete from tokens where id in (
                       select id from own except (
                           select id from own where not has_expired
                           order by created_at desc limit $2))";
        self.execute(sql, &[&person.as_str(), &bigint(most), &now.0])
            .await
    }
}
