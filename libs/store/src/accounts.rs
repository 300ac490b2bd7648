//! Accounts at the identity provider: which people they are, and their sealed refresh tokens.

use std::time::Duration;

use daybook_domain::{
    AccountId, AddressHolder, Email, Millis, Person, PrincipalId, TenantId, to_json,
};

use crate::{
    Result, SecretKey, Store,
    columns::{bigint, json, parsed},
};

/// A refresh token as it was stored when a gateway took it.
pub struct StoredRefreshToken {
    pub account: AccountId,
    sealed: Vec<u8>,
}

impl StoredRefreshToken {
    pub fn seal(key: &SecretKey, account: &AccountId, token: &str) -> Self {
        Self {
            account: account.clone(),
            sealed: key.seal(&place(account), token),
        }
    }

    pub fn open(&self, key: &SecretKey) -> Option<String> {
        key.open(&place(&self.account), &self.sealed)
    }
}

impl Store {
    /// Those in which it has a person.
    pub async fn tenants_of(&self, account: &AccountId) -> Result<Vec<TenantId>> {
        let sql = "select tenant from people where issuer = $1 and subject = $2";
        let rows = self
            .query(sql, &[&account.issuer, &account.subject])
            .await?;
        rows.iter().map(|row| parsed(row, "tenant")).collect()
    }

    pub async fn person_of(
        &self,
        tenant: &TenantId,
        account: &AccountId,
    ) -> Result<Option<Person>> {
        let sql = "select body from people where issuer = $1 and subject = $2 and tenant = $3";
        let AccountId { issuer, subject } = account;
        let mut found = self
            .query_json(sql, &[issuer, subject, &tenant.as_str()])
            .await?;
        Ok(found.pop())
    }

    pub async fn address_holder(
        &self,
        tenant: &TenantId,
        email: &Email,
    ) -> Result<Option<AddressHolder>> {
        let sql = "select body, issuer from people where tenant = $1 and email = $2";
        let Some(row) = self
            .query_opt(sql, &[&tenant.as_str(), &email.as_str()])
            .await?
        else {
            return Ok(None);
        };
        Ok(Some(AddressHolder {
            person: json(&row, "body")?,
            issuer: row.get("issuer"),
        }))
    }

    pub async fn link_account(&self, person: &PrincipalId, account: &AccountId) -> Result<()> {
        let sql = "update people set issuer = $2, subject = $3 where id = $1";
        self.execute(sql, &[&person.as_str(), &account.issuer, &account.subject])
            .await
    }

    pub async fn put_refresh_token(&self, token: &StoredRefreshToken, now: Millis) -> Result<()> {
        let sql = "insert into refresh_tokens values ($1, $2, $3, $4, $4)
                   on conflict (issuer, subject) do update
                   set sealed = $3, checked_at = $4, not_before = $4";
        let AccountId { issuer, subject } = &token.account;
        self.execute(sql, &[issuer, subject, &token.sealed, &now.0])
            .await
    }

    /// Takes some that were last used `interval` ago. Nobody else gets them for the time of the
    /// `lease`, since a provider may end a sign-in whose token is used twice.
    pub async fn take_refresh_tokens(
        &self,
        issuer: &str,
        interval: Duration,
        lease: Duration,
        now: Millis,
        limit: usize,
    ) -> Result<Vec<StoredRefreshToken>> {
        let sql = "update refresh_tokens set not_before = $4
                   where issuer = $1 and subject = any (array(
                       select subject from refresh_tokens
                       where issuer = $1 and checked_at <= $2 and not_before <= $3
                       order by checked_at limit $5 for update skip locked))
                   returning subject, sealed";
        let due = now.0 - bigint(interval.as_millis() as u64);
        let rows = self
            .query(
                sql,
                &[&issuer, &due, &now.0, &now.plus(lease).0, &bigint(limit)],
            )
            .await?;
        let taken = rows.iter().map(|row| StoredRefreshToken {
            account: AccountId {
                issuer: issuer.into(),
                subject: row.get("subject"),
            },
            sealed: row.get("sealed"),
        });
        Ok(taken.collect())
    }

    /// This and the next three do nothing to a token that a sign-in has replaced meanwhile.
    pub async fn rotate_refresh_token(
        &self,
        old: &StoredRefreshToken,
        new: &StoredRefreshToken,
    ) -> Result<()> {
        let sql = "update refresh_tokens set sealed = $4
                   where (issuer, subject, sealed) = ($1, $2, $3)";
        let AccountId { issuer, subject } = &old.account;
        self.execute(sql, &[issuer, subject, &old.sealed, &new.sealed])
            .await
    }

    /// Returns whether it was still the account's.
    pub async fn note_refreshed(&self, token: &StoredRefreshToken, now: Millis) -> Result<bool> {
        let sql = "update refresh_tokens set checked_at = $4, not_before = $4
                   where (issuer, subject, sealed) = ($1, $2, $3) returning 1";
        let AccountId { issuer, subject } = &token.account;
        self.returns_row(sql, &[issuer, subject, &token.sealed, &now.0])
            .await
    }

    pub async fn put_off_refresh(&self, token: &StoredRefreshToken, until: Millis) -> Result<()> {
        let sql = "update refresh_tokens set not_before = $4
                   where (issuer, subject, sealed) = ($1, $2, $3)";
        let AccountId { issuer, subject } = &token.account;
        self.execute(sql, &[issuer, subject, &token.sealed, &until.0])
            .await
    }

    /// Returns whether it was still the account's.
    pub async fn delete_refresh_token(&self, token: &StoredRefreshToken) -> Result<bool> {
        let sql = "delete from refresh_tokens
                   where (issuer, subject, sealed) = ($1, $2, $3) returning 1";
        let AccountId { issuer, subject } = &token.account;
        self.returns_row(sql, &[issuer, subject, &token.sealed])
            .await
    }
}

/// No secret's place begins with a bracket.
fn place(account: &AccountId) -> String {
    to_json(&["refresh token", &account.issuer, &account.subject])
}
