//! Sending a command to the leader.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use daybook_api::Code;
use daybook_bus::{Applied, Change, CommandReply, CommandRequest, encode, random_id, subject};
use daybook_domain::{Accepted, Blob, Command};
use daybook_telemetry::trace;
use tokio::time::Instant;

use super::call::Call;
use crate::failure::{Failure, Result};

/// How long a command is repeated for. It covers a change of leader.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_DELAY: Duration = Duration::from_millis(35);

enum Delivery {
    Answered(CommandReply),
    /// It certainly had no effect.
    Unheard,
    Unknown,
}

impl Call {
    /// Has the leader decide on the session. The answer comes after the commit, so any read after
    /// it sees it.
    pub(super) async fn command(&self, command: Command) -> Result<Accepted> {
        Ok(self.command_with_blob(command, None).await?.accepted)
    }

    /// The session keeps `blob` only if the command is carried out.
    pub(super) async fn command_with_blob(
        &self,
        command: Command,
        blob: Option<Blob>,
    ) -> Result<Applied> {
        let session = self.session_ref()?;
        let mut request = self.request(Change::Session(session.id.clone(), command));
        let Some(blob) = blob else {
            return self.deliver(&request).await.into_result();
        };
        request.has_upload = true;
        self.store()
            .upload_blob(&session, &request.id, &blob)
            .await?;
        let delivery = self.deliver(&request).await;
        // A repeat is accepted too, and has no use for its upload. The leader's housekeeping
        // releases any that is missed here.
        if !matches!(delivery, Delivery::Unknown)
            && let Err(error) = self.store().release_upload(&request.id).await
        {
            tracing::warn!(%error, "cannot release an upload");
        }
        delivery.into_result()
    }

    /// As [`Self::command`], for any log.
    pub(super) async fn change(&self, change: Change) -> Result<Applied> {
        self.deliver(&self.request(change)).await.into_result()
    }

    fn request(&self, change: Change) -> CommandRequest {
        CommandRequest {
            id: random_id("cmd"),
            idempotency: self.idempotency.clone(),
            actor: self.caller.actor.clone(),
            tenant: self.tenant().clone(),
            change,
            has_upload: false,
            traceparent: trace::traceparent(),
        }
    }

    async fn deliver(&self, request: &CommandRequest) -> Delivery {
        let payload = encode(request);
        let bus = &self.gateway.bus;
        let send = || bus.request(subject::COMMAND.into(), payload.clone(), ATTEMPT_TIMEOUT);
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
            Ok(reply) => Delivery::Answered(reply),
            Err(_) if may_have_arrived => Delivery::Unknown,
            Err(_) => Delivery::Unheard,
        }
    }
}

impl Delivery {
    fn into_result(self) -> Result<Applied> {
        match self {
            Self::Answered(reply) => Ok(reply?),
            Self::Unheard => Err(Failure::NoLeader),
            Self::Unknown => {
                let why =
                    "the projector did not answer in time; retry with the same Idempotency-Key";
                Err(Code::Unavailable.because(why).into())
            }
        }
    }
}
