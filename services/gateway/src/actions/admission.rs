//! What every call passes before its handler: its scope, and its right to the session that it
//! names.

use daybook_api::{ApiError, Code, action::Access};
use daybook_domain::{Life, Permit, Refusal, Right, Scope, SessionId};
use daybook_telemetry::trace;
use tracing::Instrument;

use super::{
    audit::Subject,
    call::{Call, Handle, Intent},
};
use crate::failure::{Failure, Result, require};

impl Call {
    pub async fn perform<A: Handle>(&self, arg: A::Arg) -> Result<A::Data> {
        let action = A::INFO.name;
        let configures = A::INFO.access == Access::Configures;
        let subject = A::subject(&arg);
        let session = self.session.as_ref().map(SessionId::as_str);
        let span = trace::span(action, session, self.traceparent.as_deref());
        let admit_and_handle = async {
            self.check_scope::<A>()?;
            if let Some(right) = A::INFO.right {
                if A::LEADER_CHECKS_RIGHT {
                    return self
                        .audit_if_hidden(action, right, A::handle(self, arg).await)
                        .await;
                }
                self.check_right(action, right, configures).await?;
            }
            if configures {
                A::handle(&self.intending(action, subject.clone()), arg).await
            } else {
                A::handle(self, arg).await
            }
        };
        let result = admit_and_handle.instrument(span).await;
        self.audit_if_refused(action, &subject, configures, result)
            .await
    }

    /// For an argument that cannot be read. A caller without the scope learns nothing of why.
    pub(super) async fn refuse_unreadable<A: Handle, T>(&self, invalid: ApiError) -> Result<T> {
        let failure = self.check_scope::<A>().err().unwrap_or(invalid.into());
        let configures = A::INFO.access == Access::Configures;
        self.audit_if_refused(A::INFO.name, &Subject::default(), configures, Err(failure))
            .await
    }

    /// For a route that is no action. `name` stands for it in the audit trail.
    pub async fn admit(
        &self,
        name: &'static str,
        scope: Scope,
        right: Option<Right>,
    ) -> Result<()> {
        let mut result = self.caller.require(scope, name);
        if let Some(right) = right
            && result.is_ok()
        {
            result = self.check_right(name, right, false).await;
        }
        self.audit_if_refused(name, &Subject::default(), false, result)
            .await
    }

    /// For what is made of an action's reads.
    pub(super) async fn admit_like<A: Handle>(&self) -> Result<()> {
        self.admit(A::INFO.name, A::INFO.scope, A::INFO.right).await
    }

    /// For a request that lasts. While Postgres is unavailable nothing can be taken away.
    pub async fn check_still_admitted(&self) -> Result<()> {
        require(self.gateway.still_admits(&self.caller).await, || {
            Code::Unauthenticated.because("the token is no longer valid")
        })?;
        if self.is_on_private()
            && let Ok(Some(row)) = self.store().session(&self.session_ref()?).await
        {
            row.session.permit(&self.caller.requester(), Right::Read)?;
        }
        Ok(())
    }

    fn check_scope<A: Handle>(&self) -> Result<()> {
        match A::OR_SCOPE {
            Some(scope) if self.caller.has(scope) => Ok(()),
            _ => self.caller.require(A::INFO.scope, A::INFO.name),
        }
    }

    /// The same call, whose write the audit trail is to tell so.
    #[must_use]
    pub(super) fn intending(&self, action: &'static str, subject: Subject) -> Self {
        let mut call = self.clone();
        call.intent = Some(Intent { action, subject });
        call
    }

    /// The leader does not say whether a session is missing or private.
    async fn audit_if_hidden<T>(&self, action: &str, right: Right, result: Result<T>) -> Result<T> {
        if matches!(&result, Err(Failure::Public(error)) if error.code == Code::NoSession) {
            self.check_right(action, right, false).await?;
        }
        result
    }

    /// A purged session is left to the handler, which may have a receipt for it.
    async fn check_right(&self, action: &str, right: Right, configures: bool) -> Result<()> {
        let row = self.store().session(&self.session_ref()?).await?;
        let session = row.ok_or(Refusal::NoSession)?.session;
        if session.life == Life::Purged {
            return Ok(());
        }
        let is_private = session.sharing.is_private();
        self.set_on_private(is_private);
        match session.permit(&self.caller.requester(), right) {
            // A change has its own entry.
            Ok(_) if configures => {}
            Ok(Permit::AsAdmin) => self.audit_repeatable(action).await?,
            // Or an admin who can delegate would only have to name the owner.
            Ok(Permit::Plain) if is_private && self.caller.is_bot_for_person() => {
                self.audit_repeatable(action).await?;
            }
            Ok(Permit::Plain) => {}
            Err(refusal) => {
                if refusal == Refusal::NoSession && !configures {
                    self.audit_refusal(action, &Subject::default(), Code::NoSession)
                        .await;
                }
                return Err(refusal.into());
            }
        }

        Ok(())
    }
}
