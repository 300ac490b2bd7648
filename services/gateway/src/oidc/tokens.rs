//! The tokens that people get by signing in, and lose by signing out.

use daybook_api::{Action, Code, action::RevokeToken};
use daybook_bus::random_id;
use daybook_domain::{
    AccountId, Actor, AuditEntry, Json, Label, Millis, Person, Requester, TenantId, Token, TokenId,
};
use daybook_store::{Store, TokenRow};
use daybook_telemetry::now;

use crate::failure::Result;

/// Actions in the audit trail. The target is how: `oidc`, `token` or `link`.
pub const CONSOLE_SIGN_IN: &str = "console:signIn";
pub const CLI_SIGN_IN: &str = "cli:signIn";
pub const BY_OIDC: &str = "oidc";

const TOKENS_OF_A_PERSON: usize = 100;

/// A token to make for an account's person in one tenant.
pub struct SignInToken<'a> {
    pub account: &'a AccountId,
    pub tenant: &'a TenantId,
    /// For the audit trail.
    pub action: &'static str,
    pub name: Label,
    pub secret: &'a str,
    pub expires_at: Option<Millis>,
}

impl SignInToken<'_> {
    /// `store` must be in a transaction.
    pub async fn mint(self, store: &Store) -> Result<()> {
        let person = admitted_person(store, self.tenant, self.account).await?;
        let token = Token {
            id: TokenId::known(random_id("tok")),
            tenant: self.tenant.clone(),
            name: self.name,
            scopes: person.scopes.clone(),
            created_at: now(),
            expires_at: self.expires_at,
            person: Some(person.id.clone()),
            made_by: None,
        };
        store
            .prune_sign_in_tokens(&person.id, TOKENS_OF_A_PERSON - 1, now())
            .await?;
        store.put_token(&token, self.secret, None).await?;
        let entry = AuditEntry {
            details: Some(Json::of(&token)),
            ..AuditEntry::new(
                &requester(&person),
                self.action,
                Some(BY_OIDC.into()),
                now(),
            )
        };
        Ok(store.audit(self.tenant, &entry).await?)
    }
}

/// Until the transaction ends, nobody can disable them.
pub async fn admitted_person(
    store: &Store,
    tenant: &TenantId,
    account: &AccountId,
) -> Result<Person> {
    store.lock_people(tenant).await?;
    match store.person_of(tenant, account).await? {
        Some(person) if !person.disabled && !person.has_lapsed(now()) => Ok(person),
        Some(_) | None => {
            let why = format!("you have no access to the tenant {tenant}");
            Err(Code::Forbidden.because(why).into())
        }
    }
}

/// Revokes a token that acts as a person, and returns whether it is one. It need not work: one
/// that has lapsed would otherwise come back at their next sign-in.
pub async fn sign_out(store: &Store, row: &TokenRow) -> Result<bool> {
    let (Some(person), Some(_)) = (&row.person, &row.token.person) else {
        return Ok(false);
    };
    let target = Some(row.token.id.to_string());
    let entry = AuditEntry::new(&requester(person), RevokeToken::INFO.name, target, now());
    let revoke = async |store: Store| {
        store.delete_token(&row.token.id).await?;
        store.audit(&row.tenant.id, &entry).await
    };
    store.transaction(revoke).await?;
    Ok(true)
}

pub fn requester(person: &Person) -> Requester {
    Requester {
        actor: Actor::named(person.email.as_str()),
        principal: Some(person.principal()),
        scopes: person.scopes.clone(),
    }
}
