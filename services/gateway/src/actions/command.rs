//! Sending a command to the leader.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use daybook_api::Code;
use daybook_bus::{Applied, Change, CommandReply, CommandRequest, encode, random_id, subject};
use daybook_domain::{Accepted, Blob, Command, Refusal};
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
        let Some(blob) = blob else {
            return self.change(Change::Session(session.id, command)).await;
        };
        let upload = self.begin_upload().await?;
        let store_blob = async {
            self.store().upload_blob(&session, &upload, &blob).await?;
            Ok(command)
        };
        Ok(self.command_with_upload(&upload, store_blob).await??)
    }

    /// Returns the id under which to store a command's content.
    pub(super) async fn begin_upload(&self) -> Result<String> {
        let upload = random_id("cmd");
        self.store()
            .begin_upload(&self.session_ref()?, &upload)
            .await?;
        Ok(upload)
    }

    /// `prepare` stores the upload's content, and makes the command. The session keeps that content
    /// only if the command is carried out.
    pub(super) async fn command_with_upload(
        &self,
        upload: &str,
        prepare: impl Future<Output = Result<Command>>,
    ) -> Result<CommandReply> {
        let command = match prepare.await {
            Ok(command) => command,
            Err(failure) => {
                self.release_upload(upload).await;
                return Err(failure);
            }
        };
        let request = CommandRequest {
            id: upload.into(),
            has_upload: true,
            ..self.request(Change::Session(self.session_ref()?.id, command))
        };
        let delivery = self.deliver(&request).await;
        // A repeat is accepted too, and has no use for its upload.
        if !matches!(delivery, Delivery::Unknown) {
            self.release_upload(upload).await;
        }
        delivery.into_reply()
    }

    /// The answer that this request got before, under the same idempotency key. It is for a command
    /// that is made from reads, which may now give something else.
    pub(super) async fn earlier_answer(&self) -> Result<Option<Applied>> {
        let Some(idempotency) = &self.idempotency else {
            return Ok(None);
        };
        let stored = self.store().receipt(self.tenant(), &idempotency.key);
        let Some(receipt) = stored.await? else {
            return Ok(None);
        };
        if receipt.fingerprint != idempotency.fingerprint {
            return Err(Refusal::KeyReused.into());
        }
        let reply: CommandReply = serde_json::from_str(&receipt.answer)?;
        Ok(Some(reply?))
    }

    /// As [`Self::command`], for any log.
    pub(super) async fn change(&self, change: Change) -> Result<Applied> {
        Ok(self.deliver(&self.request(change)).await.into_reply()??)
    }

    /// The leader's housekeeping releases any that is missed here.
    async fn release_upload(&self, upload: &str) {
        if let Err(error) = self.store().release_upload(upload).await {
            tracing::warn!(%error, "cannot release an upload");
        }
    }

    fn request(&self, change: Change) -> CommandRequest {
        CommandRequest {
            id: random_id("cmd"),
            idempotency: self.idempotency.clone(),
            requester: self.caller.requester(),
            audit: self
                .intent
                .as_ref()
                .map(|intent| self.audit_entry(intent.action, &intent.subject)),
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
    fn into_reply(self) -> Result<CommandReply> {
        match self {
            Self::Answered(reply) => Ok(reply),
            Self::Unheard => Err(Failure::NoLeader),
            Self::Unknown => {
                let why =
                    "the projector did not answer in time; retry with the same Idempotency-Key";
                Err(Code::Unavailable.because(why).into())
            }
        }
    }
}
