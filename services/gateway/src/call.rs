//! One call of one action, from any surface: who makes it, on what, and its ways to the leader and the runners.

use std::{sync::Arc, time::Duration};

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
const ONE_TRY: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Call {
    pub gateway: Arc<Gateway>,
    pub caller: Caller,
    /// The session in the path, if the action has one.
    pub session: Option<SessionId>,
    pub idempotency: Option<Idempotency>,
    /// The caller's own span.
    pub traceparent: Option<String>,
}

/// What the gateway does for an action.
pub trait Handle: Action {
    /// A second scope that also opens the action, within what its handler allows.
    const OR_SCOPE: Option<Scope> = None;

    fn handle(call: &Call, arg: Self::Arg) -> impl Future<Output = Result<Self::Data>> + Send;
}

impl Call {
    /// For the holder of a bearer token. `header` looks one up by its name in lower case.
    pub async fn of_bearer(
        gateway: Arc<Gateway>,
        header: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let caller = gateway
            .authenticate(
                header("authorization").as_deref(),
                header(ON_BEHALF_OF).as_deref(),
            )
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

    #[must_use]
    pub fn on(&self, session: &SessionId) -> Self {
        Self {
            session: Some(session.clone()),
            ..self.clone()
        }
    }

    /// `request` is all that must be the same in a repeat. The key is part of the fingerprint, so that a stored one
    /// is no help in guessing a secret in the request.
    #[must_use]
    pub fn keyed(self, key: Option<&[u8]>, request: &[&[u8]]) -> Self {
        let idempotency = key.filter(|key| !key.is_empty()).map(|key| Idempotency {
            key: sha256(key),
            fingerprint: sha256([key, &request.join(&0)].join(&0)),
        });
        Self {
            idempotency,
            ..self
        }
    }

    /// For a step that can be repeated as it is, in a call whose key belongs to another step.
    #[must_use]
    pub fn unkeyed(&self) -> Self {
        Self {
            idempotency: None,
            ..self.clone()
        }
    }

    pub fn permit<A: Handle>(&self) -> Result<()> {
        match A::OR_SCOPE {
            Some(scope) if self.caller.has(scope) => Ok(()),
            _ => self.caller.require(A::INFO.scope, A::INFO.name),
        }
    }

    pub async fn perform<A: Handle>(&self, arg: A::Arg) -> Result<A::Data> {
        self.permit::<A>()?;
        let span = trace::span(
            A::INFO.name,
            self.session.as_ref().map(SessionId::as_str),
            self.traceparent.as_deref(),
        );
        A::handle(self, arg).instrument(span).await
    }

    pub fn store(&self) -> &Store {
        &self.gateway.store
    }

    pub fn tenant(&self) -> &TenantId {
        &self.caller.tenant.id
    }

    /// Every name is made with the caller's own tenant, so no lookup can reach another's.
    pub fn name(&self) -> Result<SessionRef> {
        Ok(SessionRef {
            tenant: self.tenant().clone(),
            id: self.session.clone().ok_or(Refusal::NoSession)?,
        })
    }

    pub async fn row(&self) -> Result<SessionRow> {
        let row = self.store().session(&self.name()?).await?;
        Ok(row
            .filter(|row| row.session.life != Life::Purged)
            .ok_or(Refusal::NoSession)?)
    }

    /// Has the leader decide on the session. The answer comes after the commit, so any read after it sees it.
    pub async fn command(&self, command: Command) -> Result<Accepted> {
        Ok(self
            .change(Change::Session(self.name()?.id, command))
            .await?
            .1)
    }

    /// As [`Self::command`], for any log. It also returns the id of what was changed, which in a repeat is the first's.
    pub async fn change(&self, change: Change) -> Result<(String, Accepted)> {
        let (idempotency, actor) = (self.idempotency.clone(), self.caller.actor.clone());
        let request = encode(&CommandRequest {
            id: random_id("cmd"),
            idempotency,
            actor,
            tenant: self.tenant().clone(),
            change,
            traceparent: trace::traceparent(),
        });
        let (deadline, mut maybe_heard) = (Instant::now() + COMMAND_TIMEOUT, false);
        loop {
            match self
                .gateway
                .bus
                .request::<CommandReply>(subject::COMMAND.into(), request.clone(), ONE_TRY)
                .await
            {
                Ok(reply) => return Ok(reply?),
                Err(error) => maybe_heard |= !matches!(error, daybook_bus::Error::Unheard),
            }
            if Instant::now() >= deadline {
                return Err(Code::Unavailable
                    .because(if maybe_heard {
                        UNCERTAIN
                    } else {
                        NOT_CARRIED_OUT
                    })
                    .into());
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    pub async fn inquire(
        &self,
        pool: &PoolId,
        runner: &RunnerId,
        inquiry: &RunnerRequest,
        patience: Duration,
    ) -> daybook_bus::Result<String> {
        self.gateway
            .bus
            .request(
                subject::runner_requests(pool, runner),
                encode(inquiry),
                patience,
            )
            .await
    }

    /// Makes a write to configuration, unless its idempotency key shows that it was made: then it gives that answer.
    pub async fn once<T: Serialize + DeserializeOwned>(
        &self,
        write: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let Some(Idempotency { key, fingerprint }) = self.idempotency.clone() else {
            return write.await;
        };
        let first = async || {
            self.store()
                .receipts(&[(self.tenant(), &key)])
                .await
                .map(|mut found| found.pop())
        };
        if first().await?.is_none() {
            let (answer, expires_at) = (to_json(&write.await?), now().plus(Receipt::KEYS_LAST));
            let (tenant, key, fingerprint) =
                (self.tenant().clone(), key.clone(), fingerprint.clone());
            self.store()
                .put_receipt(&Receipt {
                    tenant,
                    key,
                    fingerprint,
                    log: None,
                    answer,
                    expires_at,
                })
                .await?;
        }
        let receipt = first()
            .await?
            .ok_or_else(|| Failure::internal("a receipt is missing"))?;
        require(receipt.fingerprint == fingerprint, || {
            Refusal::KeyReused.into()
        })?;
        Ok(serde_json::from_str(&receipt.answer)?)
    }
}

pub const NOT_CARRIED_OUT: &str = "no projector is available, and nothing was changed; retry";
const UNCERTAIN: &str = "the projector did not answer in time; retry with the same Idempotency-Key";

/// For a reply of another kind than its command has.
pub fn unexpected<T>(accepted: &Accepted) -> Result<T> {
    Err(Failure::internal(format!("unexpected reply: {accepted:?}")))
}
