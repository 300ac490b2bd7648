//! Who is calling, and what they may do.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use daybook_api::Code;
use daybook_domain::{
    Actor, Author, DEFAULT, Email, Label, Millis, Person, Principal, PrincipalId, Requester, Scope,
    Tenant, TenantId, TokenId, name_of, sha256,
};
use daybook_store::TokenRow;
use daybook_telemetry::now;

use crate::{
    Gateway,
    failure::{Failure, Result, require},
};

/// How soon an open stream notices that its token was revoked.
pub const RECHECK: Duration = Duration::from_secs(1);

/// The name and the id of `DAYBOOK_RPC_TOKEN`.
const RPC: &str = "rpc";
/// In the audit trail: a token was known, and still refused.
const AUTHENTICATE: &str = "tokens:use";

#[derive(Clone)]
pub struct Caller {
    pub tenant: Tenant,
    pub actor: Actor,
    pub principal: Principal,
    /// The person who made its token, if that does not act as them.
    pub made_by: Option<PrincipalId>,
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

/// When each caller that has open streams was last seen to be admitted, so that a thousand viewers
/// cost one query.
#[derive(Default)]
pub struct RecentTokens(Mutex<HashMap<Holding, Instant>>);

/// A token's hash, and whom it acts as.
type Holding = (String, PrincipalId);

impl Gateway {
    /// `authorization` is the header's value.
    pub async fn authenticate(
        &self,
        authorization: Option<&str>,
        on_behalf_of: Option<&str>,
    ) -> Result<Caller> {
        let secret = bearer(authorization)?;
        let mut caller = self.holder(sha256(secret), secret).await?;
        if let Some(named) = on_behalf_of
            && let Err(failure) = self.delegate(&mut caller, named).await
        {
            return Err(self.refuse(&caller, failure).await);
        }
        Ok(caller)
    }

    /// A person that the tenant knows becomes the principal. Any other name is only a label.
    async fn delegate(&self, caller: &mut Caller, named: &str) -> Result<()> {
        const HEADER: &str = "Daybook-On-Behalf-Of";
        caller.require(Scope::Delegate, HEADER)?;
        let label: Label = named
            .parse()
            .map_err(|error| Code::Invalid.at(HEADER, error))?;
        let tenant = &caller.tenant.id;
        let person = match (Email::named_in(named), named.parse()) {
            (Some(email), _) => self.store.person_by_email(tenant, &email).await?,
            (None, Ok(id)) => self.store.person(tenant, &id).await?,
            (None, Err(_)) => None,
        };
        if let Some(person) = person {
            caller.made_by = caller.maker().cloned();
            caller.actor.on_behalf_of = Some(person.email.to_string());
            return caller.act_as(&person);
        }
        caller.actor.on_behalf_of = Some(label.to_string());
        caller.principal.name = label.to_string();
        Ok(())
    }

    /// Records the refusal of a caller whose token is known.
    async fn refuse(&self, caller: &Caller, failure: Failure) -> Failure {
        if let Failure::Public(error) = &failure {
            let (tenant, requester) = (&caller.tenant.id, caller.requester());
            self.audit_refusal(tenant, &requester, AUTHENTICATE, None, error.code)
                .await;
        }
        failure
    }

    /// Whoever has the token of this hash. `shown` is the secret that they proved it with.
    pub async fn holder(&self, hash: String, shown: &str) -> Result<Caller> {
        let proof = proof_of(shown);
        let rpc_token = self.rpc_token.as_ref();
        if self.is_rpc_token(&hash) {
            let tenant = self.store.tenant(&TenantId::known(DEFAULT)).await?;
            return Ok(Caller {
                tenant: tenant.ok_or_else(|| Failure::internal("no default tenant"))?,
                actor: Actor::named(RPC),
                principal: Principal {
                    id: PrincipalId::known(RPC),
                    name: RPC.into(),
                    person: None,
                },
                made_by: None,
                scopes: Scope::ALL.into(),
                expires_at: None,
                proof,
                hash,
                token: None,
            });
        }
        let found = self.token(&hash).await?.ok_or_else(unknown)?;
        let TokenRow {
            token,
            tenant,
            person,
            ..
        } = found;
        // A hook token owns nothing by itself.
        let mut id = found.parent.as_ref().unwrap_or(&token.id).as_str();
        if found.made_by_rpc_token {
            id = RPC;
            let is_parent = |rpc: &RpcToken| {
                hook_token_id(&token.name, token.person.as_ref(), &rpc.proof) == token.id
            };
            require(rpc_token.is_some_and(is_parent), unknown)?;
        }
        let mut caller = Caller {
            tenant,
            principal: Principal {
                id: PrincipalId::known(id),
                name: token.name.to_string(),
                person: None,
            },
            made_by: token.made_by,
            actor: Actor::named(token.name.as_str()),
            scopes: token.scopes,
            expires_at: token.expires_at,
            proof,
            hash,
            token: Some(token.id),
        };
        let mut admitted = require(!caller.has_expired(), || {
            Code::Unauthenticated.because("the token has expired")
        });
        if let Some(person) = &person {
            admitted = admitted.and(caller.keep_to_grants(person, Code::Unauthenticated));
        }
        if let Some(person) = person
            && token.person.is_some()
        {
            caller.actor = Actor::named(person.email.as_str());
            admitted = admitted.and(caller.act_as(&person));
        }
        match admitted {
            Ok(()) => Ok(caller),
            Err(failure) => Err(self.refuse(&caller, failure).await),
        }
    }

    async fn token(&self, hash: &str) -> daybook_store::Result<Option<TokenRow>> {
        self.tokens.read(hash, self.store.token_by_hash(hash)).await
    }

    pub fn is_rpc_token(&self, hash: &str) -> bool {
        self.rpc_token.as_ref().is_some_and(|rpc| rpc.hash == hash)
    }

    /// For a request that lasts.
    pub async fn still_admits(&self, caller: &Caller) -> bool {
        if caller.has_expired() {
            return false;
        }
        let holding = (caller.hash.clone(), caller.principal.id.clone());
        if self.recent_tokens.contains(&holding) {
            return true;
        }
        // While Postgres is unavailable nothing can be taken away, so only its "no" counts.
        let mut now = caller.clone();
        if caller.token.is_some()
            && let Ok(found) = self.token(&caller.hash).await
        {
            let Some(row) = found else {
                return false;
            };
            if let Some(person) = row.person
                && now.keep_to_grants(&person, Code::Unauthenticated).is_err()
            {
                return false;
            }
        }
        if let Some(id) = caller.principal.person_id()
            && let Ok(Some(person)) = self.store.person(&caller.tenant.id, id).await
            && now.act_as(&person).is_err()
        {
            return false;
        }
        if now.scopes != caller.scopes {
            return false;
        }
        self.recent_tokens.insert(holding);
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
    fn contains(&self, id: &Holding) -> bool {
        let tokens = self.0.lock().expect("nothing panics under this lock");
        tokens.get(id).is_some_and(|seen| seen.elapsed() < RECHECK)
    }

    fn insert(&self, id: Holding) {
        let mut tokens = self.0.lock().expect("nothing panics under this lock");
        tokens.retain(|_, seen| seen.elapsed() < RECHECK);
        tokens.insert(id, Instant::now());
    }
}

impl Caller {
    pub fn requester(&self) -> Requester {
        Requester {
            actor: self.actor.clone(),
            principal: Some(self.principal.clone()),
            scopes: self.scopes.clone(),
        }
    }

    /// Whom its commits credit. `None` for a token that acts for nobody.
    pub fn author(&self) -> Option<Author> {
        self.principal
            .person
            .clone()
            .or_else(|| self.actor.author())
    }

    pub fn is_bot_for_person(&self) -> bool {
        self.actor.on_behalf_of.is_some() && self.principal.person.is_some()
    }

    /// A cookie stands for the token, which can do more than the person.
    pub fn check_can_sign_in(&self) -> Result<()> {
        require(!self.is_bot_for_person(), || {
            Code::Forbidden.because("a bot cannot sign a person in; they sign in by themselves")
        })
    }

    /// The person whom the tokens that it makes end with.
    pub fn maker(&self) -> Option<&PrincipalId> {
        self.principal.person_id().or(self.made_by.as_ref())
    }

    fn act_as(&mut self, person: &Person) -> Result<()> {
        self.principal = person.principal();
        person.limit(&mut self.scopes);
        require(!person.disabled, || {
            Code::Forbidden.because(format!("{} is disabled", person.email))
        })?;
        self.keep_to_grants(person, Code::Forbidden)
    }

    /// Whatever acts as a person who signs in, or was made by one, has only what they are granted
    /// now. Otherwise they could keep their access by making a token.
    fn keep_to_grants(&mut self, person: &Person, refusal: Code) -> Result<()> {
        if person.granted_until.is_some() {
            person.limit(&mut self.scopes);
        }
        require(!person.has_lapsed(now()), || {
            let email = &person.email;
            refusal.because(format!(
                "the access of {email} has lapsed; they must sign in again"
            ))
        })
    }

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
pub fn hook_token_id(name: &Label, person: Option<&PrincipalId>, proof: &str) -> TokenId {
    let person = person.map_or("", PrincipalId::as_str);
    let hash = sha256(format!("hook id {name} {proof}{person}"));
    TokenId::known(format!("tok_{}", &hash[..20]))
}

/// The secret in the value of an `Authorization` header.
pub fn bearer(authorization: Option<&str>) -> Result<&str> {
    match authorization.and_then(|value| value.split_once(' ')) {
        Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => Ok(secret.trim()),
        Some(_) | None => Err(unknown().into()),
    }
}

fn proof_of(secret: &str) -> String {
    sha256(format!("proof {secret}"))
}

pub fn unknown() -> daybook_api::ApiError {
    Code::Unauthenticated.because("no valid token; send `Authorization: Bearer TOKEN`")
}
