//! Who is calling, and what they may do.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use daybook_api::Code;
use daybook_domain::{
    Actor, DEFAULT, Label, Millis, Scope, Tenant, TenantId, TokenId, name_of, sha256,
};
use daybook_store::TokenRow;
use daybook_telemetry::now;

use crate::{
    Gateway,
    failure::{Failure, Result, require},
};

/// How soon an open stream notices that its token was revoked.
pub const RECHECK: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Caller {
    pub tenant: Tenant,
    pub actor: Actor,
    pub scopes: Vec<Scope>,
    pub expires_at: Option<Millis>,
    /// A value that only the token's holder can compute.
    pub proof: String,
    /// Of the token's secret.
    pub hash: String,
    /// `None` for `DAYBOOK_RPC_TOKEN`.
    pub token: Option<TokenId>,
}

/// What is kept of `DAYBOOK_RPC_TOKEN`.
pub struct RpcToken {
    hash: String,
    proof: String,
}

/// When each token that has open streams was last seen to exist, so that a thousand viewers cost
/// one query.
#[derive(Default)]
pub struct RecentTokens(Mutex<HashMap<TokenId, Instant>>);

impl Gateway {
    /// `authorization` is the header's value.
    pub async fn authenticate(
        &self,
        authorization: Option<&str>,
        on_behalf_of: Option<&str>,
    ) -> Result<Caller> {
        let secret = match authorization.and_then(|value| value.split_once(' ')) {
            Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => secret.trim(),
            Some(_) | None => return Err(unknown().into()),
        };
        let mut caller = self.holder(sha256(secret), secret).await?;
        if let Some(person) = on_behalf_of {
            caller.require(Scope::Delegate, "Daybook-On-Behalf-Of")?;
            let person: Label = person
                .parse()
                .map_err(|error| Code::Invalid.at("Daybook-On-Behalf-Of", error))?;
            caller.actor.on_behalf_of = Some(person.to_string());
        }
        Ok(caller)
    }

    /// Whoever has the token of this hash. `shown` is the secret that they proved it with.
    pub async fn holder(&self, hash: String, shown: &str) -> Result<Caller> {
        let proof = proof_of(shown);
        let rpc_token = self.rpc_token.as_ref();
        if rpc_token.is_some_and(|rpc| rpc.hash == hash) {
            let tenant = self.store.tenant(&TenantId::known(DEFAULT)).await?;
            return Ok(Caller {
                tenant: tenant.ok_or_else(|| Failure::internal("no default tenant"))?,
                actor: Actor::named("rpc"),
                scopes: Scope::ALL.into(),
                expires_at: None,
                proof,
                hash,
                token: None,
            });
        }
        let found = self.store.token_by_hash(&hash).await?.ok_or_else(unknown)?;
        let TokenRow { token, tenant, .. } = found;
        if found.made_by_rpc_token {
            let is_parent = |rpc: &RpcToken| hook_token_id(&token.name, &rpc.proof) == token.id;
            require(rpc_token.is_some_and(is_parent), unknown)?;
        }
        let caller = Caller {
            tenant,
            actor: Actor::named(token.name.as_str()),
            scopes: token.scopes,
            expires_at: token.expires_at,
            proof,
            hash,
            token: Some(token.id),
        };
        require(!caller.has_expired(), || {
            Code::Unauthenticated.because("the token has expired")
        })?;
        Ok(caller)
    }

    /// For a request that lasts.
    pub async fn still_admits(&self, caller: &Caller) -> bool {
        if caller.has_expired() {
            return false;
        }
        let Some(id) = &caller.token else { return true };
        if self.recent_tokens.contains(id) {
            return true;
        }
        // While Postgres is unavailable no token can be revoked, so only its "no" counts.
        if let Ok(None) = self.store.token(id).await {
            return false;
        }
        self.recent_tokens.insert(id.clone());
        true
    }
}

impl RpcToken {
    pub fn new(secret: &str) -> Self {
        Self {
            hash: sha256(secret),
            proof: proof_of(secret),
        }
    }
}

impl RecentTokens {
    fn contains(&self, id: &TokenId) -> bool {
        let tokens = self.0.lock().expect("nothing panics under this lock");
        tokens.get(id).is_some_and(|seen| seen.elapsed() < RECHECK)
    }

    fn insert(&self, id: TokenId) {
        let mut tokens = self.0.lock().expect("nothing panics under this lock");
        tokens.retain(|_, seen| seen.elapsed() < RECHECK);
        tokens.insert(id, Instant::now());
    }
}

impl Caller {
    pub fn has(&self, scope: Scope) -> bool {
        self.scopes.contains(&scope)
    }

    /// `what` is what needs the scope.
    pub fn require(&self, scope: Scope, what: &str) -> Result<()> {
        require(self.has(scope), || {
            Code::Forbidden.because(format!("{what} needs the scope `{}`", name_of(&scope)))
        })
    }

    fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| end <= now())
    }
}

/// The id of the hook token of this name that the holder of `proof` makes.
pub fn hook_token_id(name: &Label, proof: &str) -> TokenId {
    let hash = sha256(format!("hook id {name} {proof}"));
    TokenId::known(format!("tok_{}", &hash[..20]))
}

fn proof_of(secret: &str) -> String {
    sha256(format!("proof {secret}"))
}

pub fn unknown() -> daybook_api::ApiError {
    Code::Unauthenticated.because("no valid token; send `Authorization: Bearer TOKEN`")
}
