//! One call of one action, from any surface: who makes it, on what, and its ways to Postgres, the
//! leader and the runners. Only actions can use those, so a surface cannot go around them.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use super::audit::Subject;
use crate::{
    Gateway,
    auth::Caller,
    failure::{Failure, Result},
    large_bodies::Room,
};
use daybook_api::{Action, ON_BEHALF_OF};
use daybook_bus::{Idempotency, RunnerRequest, encode, subject};
use daybook_domain::{
    Accepted, Life, Network, PoolId, Refusal, Right, RunnerId, Scope, SessionId, SessionRef,
    TenantId, sha256,
};
use daybook_store::{SessionRow, Store};
use daybook_telemetry::trace;

#[derive(Clone)]
pub struct Call {
    pub gateway: Arc<Gateway>,
    pub caller: Caller,
    /// The session in the path, if the action has one.
    pub(super) session: Option<SessionId>,
    pub(super) idempotency: Option<Idempotency>,
    /// For an action that is audited.
    pub(super) intent: Option<Intent>,
    /// The session is private, so the caller can lose sight of it at any time.
    is_on_private: Arc<AtomicBool>,
    /// The gateway's, or a transaction.
    store: Store,
    /// The caller's own span.
    pub(super) traceparent: Option<String>,
    /// Its share of the memory for large bodies.
    room_for_body: Option<Arc<Mutex<Option<Room>>>>,
}

#[derive(Clone)]
pub(super) struct Intent {
    pub action: &'static str,
    pub subject: Subject,
}

/// What the gateway does for an action.
pub trait Handle: Action {
    /// A second scope that also opens the action, within what its handler allows.
    const OR_SCOPE: Option<Scope> = None;

    /// It begins with a command, for which the leader checks the caller's right. That spares a read.
    const LEADER_CHECKS_RIGHT: bool = false;

    fn subject(_: &Self::Arg) -> Subject {
        Subject::default()
    }

    fn handle(call: &Call, arg: Self::Arg) -> impl Future<Output = Result<Self::Data>> + Send;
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
            store: gateway.store.clone(),
            gateway,
            caller,
            session: None,
            idempotency: None,
            intent: None,
            is_on_private: Arc::default(),
            traceparent: None,
            room_for_body: None,
        }
    }

    /// Waits until the gateway has room for a body of this size.
    pub async fn reserve_for_body(&mut self, bytes: usize) {
        let bodies = &self.gateway.large_bodies;
        let room = bodies.reserve(&self.caller.tenant.id, bytes).await;
        self.room_for_body = Some(Arc::new(Mutex::new(room)));
    }

    /// For a call that has stored its body, and goes on to wait.
    pub(super) fn release_body(&self) {
        if let Some(room) = &self.room_for_body {
            room.lock().unwrap_or_else(PoisonError::into_inner).take();
        }
    }

    /// The same call, on a session. An id that could name none is an unknown one.
    #[must_use]
    pub fn on(&self, session: &str) -> Self {
        Self {
            session: session.parse().ok(),
            is_on_private: Arc::default(),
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

    pub(super) fn is_on_private(&self) -> bool {
        self.is_on_private.load(Ordering::Relaxed)
    }

    pub(super) fn set_on_private(&self, is_private: bool) {
        self.is_on_private.store(is_private, Ordering::Relaxed);
    }

    pub(super) fn store(&self) -> &Store {
        &self.store
    }

    pub(super) fn with_store(&self, store: Store) -> Self {
        Self {
            store,
            ..self.clone()
        }
    }

    pub(super) fn tenant_network(&self) -> Network {
        self.caller.tenant.network_or_default(self.gateway.is_dev)
    }

    pub(super) fn tenant(&self) -> &TenantId {
        &self.caller.tenant.id
    }

    /// Every name is made with the caller's own tenant, so no lookup can reach another's.
    pub(super) fn session_ref(&self) -> Result<SessionRef> {
        let id = self.session.as_ref().ok_or(Refusal::NoSession)?;
        Ok(SessionRef::new(self.tenant(), id))
    }

    /// The session as it is now. One that is purged, or that the caller may not see, is not found.
    pub(super) async fn load_session(&self) -> Result<SessionRow> {
        match self.store().session(&self.session_ref()?).await? {
            Some(row) if row.session.life != Life::Purged => {
                row.session.permit(&self.caller.requester(), Right::Read)?;
                Ok(row)
            }
            Some(_) | None => Err(Refusal::NoSession.into()),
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
}

/// For a reply of another kind than its command has.
pub(super) fn unexpected<T>(accepted: &Accepted) -> Result<T> {
    Err(Failure::internal(format!("unexpected reply: {accepted:?}")))
}
