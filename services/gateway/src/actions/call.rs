//! One call of one action, from any surface: who makes it, on what, and its ways to Postgres, the
//! leader and the runners. Only actions can use those, so a surface cannot go around them.

use std::{sync::Arc, time::Duration};

use backon::{ConstantBuilder, Retryable};
use daybook_api::{Action, Code, ON_BEHALF_OF};
use daybook_bus::{
    Change, CommandReply, CommandRequest, Idempotency, RunnerRequest, encode, random_id, subject,
};
use daybook_domain::{
    Accepted, Command, Life, PoolId, Refusal, RunnerId, Scope, SessionId, SessionRef, TenantId,
    sha256, to_json,
};
use daybook_store::{Receipt, SessionRow, Store};
use daybook_telemetry::{now, trace};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::Instant;
use tracing::Instrument;

use crate::{
    Gateway,
    auth::Caller,
    failure::{Failure, Result, require},
};

/// How long a command is repeated for. It covers a change of leader.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_DELAY: Duration = Duration::from_millis(35);

#[derive(Clone)]
pub struct Call {
    pub(super) gateway: Arc<Gateway>,
    pub caller: Caller,
    /// The session in the path, if the action has one.
    pub(super) session: Option<SessionId>,
    idempotency: Option<Idempotency>,
    /// The caller's own span.
    traceparent: Option<String>,
}

/// What the gateway does for an action.
pub trait Handle: Action {
    /// A second scope that also opens the action, within what its handler allows.
    const OR_SCOPE: Option<Scope> = None;

    fn handle(call: &Call, arg: Self::Arg) -> impl Future<Output = Result<Self::Data>> + Send;
}

/// The leader's answer to a command that it carried out.
pub(super) struct Applied {
    /// Of the log that was changed. A repeated create names the one that the first made.
    pub id: String,
    pub accepted: Accepted,
}

impl Call {
    /// For the holder of a bearer token. `header` looks one up by its name in lower case.
    pub async fn of_bearer(
        gateway: Arc<Gateway>,
        header: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let authorization = header("authorization");
        let on_behalf_of = header(ON_BEHALF_OF);
        let caller = gateway
            .authenticate(authorization.as_deref(), on_behalf_of.as_deref())
            .await?;
        Ok(Self {
            traceparent: header(trace::TRACEPARENT),
            ..Self::new(gateway, caller)
        })
    }

    pub fn new(gateway: Arc<Gateway>, caller: Caller) -> Self {
        Self {
            gateway,
            caller,
            session: None,
            idempotency: None,
            traceparent: None,
        }
    }

    /// The same call, on a session. An id that could name none is an unknown one.
    #[must_use]
    pub fn on(&self, session: &str) -> Self {
        Self {
            session: session.parse().ok(),
            ..self.clone()
        }
    }

    /// `request` is all that must be the same in a repeat. The key is part of the fingerprint, so
    /// that a stored one is no help in guessing a secret in the request.
    #[must_use]
    pub fn with_idempotency_key(mut self, key: Option<&[u8]>, request: &[&[u8]]) -> Self {
        if let Some(key) = key
            && !key.is_empty()
        {
            let fingerprinted = [&[key], request].concat().join(&0);
            self.idempotency = Some(Idempotency {
                key: sha256(key),
                fingerprint: sha256(fingerprinted),
            });
        }
        self
    }

    pub fn permit<A: Handle>(&self) -> Result<()> {
        match A::OR_SCOPE {
            Some(scope) if self.caller.has(scope) => Ok(()),
            _ => self.caller.require(A::INFO.scope, A::INFO.name),
        }
    }

    pub async fn perform<A: Handle>(&self, arg: A::Arg) -> Result<A::Data> {
        self.permit::<A>()?;
        let session = self.session.as_ref().map(SessionId::as_str);
        let span = trace::span(A::INFO.name, session, self.traceparent.as_deref());
        A::handle(self, arg).instrument(span).await
    }

    pub(super) fn store(&self) -> &Store {
        &self.gateway.store
    }

    pub(super) fn tenant(&self) -> &TenantId {
        &self.caller.tenant.id
    }

    /// Every name is made with the caller's own tenant, so no lookup can reach another's.
    pub(super) fn session_ref(&self) -> Result<SessionRef> {
        let id = self.session.as_ref().ok_or(Refusal::NoSession)?;
        Ok(SessionRef::new(self.tenant(), id))
    }

    /// The session as it is now. A purged one is not found.
    pub(super) async fn load_session(&self) -> Result<SessionRow> {
        match self.store().session(&self.session_ref()?).await? {
            Some(row) if row.session.life != Life::Purged => Ok(row),
            Some(_) | None => Err(Refusal::NoSession.into()),
        }
    }

    /// Has the leader decide on the session. The answer comes after the commit, so any read after
    /// it sees it.
    pub(super) async fn command(&self, command: Command) -> Result<Accepted> {
        let change = Change::Session(self.session_ref()?.id, command);
        Ok(self.change(change).await?.accepted)
    }

    /// As [`Self::command`], for any log.
    pub(super) async fn change(&self, change: Change) -> Result<Applied> {
        let request = encode(&CommandRequest {
            id: random_id("cmd"),
            idempotency: self.idempotency.clone(),
            actor: self.caller.actor.clone(),
            tenant: self.tenant().clone(),
            change,
            traceparent: trace::traceparent(),
        });
        let bus = &self.gateway.bus;
        let send = || {
            bus.request::<CommandReply>(subject::COMMAND.into(), request.clone(), ATTEMPT_TIMEOUT)
        };
        let backoff = ConstantBuilder::new()
            .with_delay(RETRY_DELAY)
            .with_jitter()
            .without_max_times();
        let deadline = Instant::now() + COMMAND_TIMEOUT;
        let mut may_have_arrived = false;
        let reply = send
            .retry(backoff)
            .when(|error| {
                may_have_arrived |= !matches!(error, daybook_bus::Error::Unheard);
                Instant::now() < deadline
            })
            .await;
        match reply {
            Ok(reply) => {
                let (id, accepted) = reply?;
                Ok(Applied { id, accepted })
            }
            Err(_) if may_have_arrived => Err(Code::Unavailable
                .because(
                    "the projector did not answer in time; retry with the same Idempotency-Key",
                )
                .into()),
            Err(_) => Err(Failure::NoLeader),
        }
    }

    pub(super) async fn ask_runner(
        &self,
        pool: &PoolId,
        runner: &RunnerId,
        request: &RunnerRequest,
        timeout: Duration,
    ) -> daybook_bus::Result<String> {
        let subject = subject::runner_requests(pool, runner);
        self.gateway
            .bus
            .request(subject, encode(request), timeout)
            .await
    }

    /// Makes a write to configuration, unless its idempotency key shows that it was made: then it
    /// gives that answer.
    pub(super) async fn once<T: Serialize + DeserializeOwned>(
        &self,
        write: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let Some(idempotency) = &self.idempotency else {
            return write.await;
        };
        if self.receipt(idempotency).await?.is_none() {
            let receipt = Receipt {
                tenant: self.tenant().clone(),
                key: idempotency.key.clone(),
                fingerprint: idempotency.fingerprint.clone(),
                log: None,
                answer: to_json(&write.await?),
                expires_at: now().plus(Receipt::KEY_LIFETIME),
            };
            self.store().put_receipt(&receipt).await?;
        }
        // Of two requests at once with one key, the first receipt answers both.
        let receipt = self
            .receipt(idempotency)
            .await?
            .ok_or_else(|| Failure::internal("a receipt is missing"))?;
        require(receipt.fingerprint == idempotency.fingerprint, || {
            Refusal::KeyReused.into()
        })?;
        Ok(serde_json::from_str(&receipt.answer)?)
    }

    async fn receipt(&self, idempotency: &Idempotency) -> Result<Option<Receipt>> {
        let wanted = [(self.tenant(), idempotency.key.as_str())];
        Ok(self.store().receipts(&wanted).await?.pop())
    }
}

/// For a reply of another kind than its command has.
pub(super) fn unexpected<T>(accepted: &Accepted) -> Result<T> {
    Err(Failure::internal(format!("unexpected reply: {accepted:?}")))
}
