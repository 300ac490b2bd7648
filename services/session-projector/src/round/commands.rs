//! Commands, each with one effect however often it arrives.

use std::time::Duration;

use async_nats::Subject;
use daybook_bus::{Change, CommandReply, CommandRequest, encode};
use daybook_domain::{Refusal, SessionRef, decide, to_json};
use daybook_store::{Receipt, Result};

use super::Round;
use crate::inbox::Input;

/// Far longer than a gateway repeats a command for.
const REPEATS_LAST: Duration = Duration::from_mins(30);

impl Round<'_> {
    pub(super) async fn load_receipts(&mut self, inputs: &[Input]) -> Result<()> {
        let mut wanted = Vec::new();
        for input in inputs {
            if let Input::Command(_, request) = input {
                wanted.extend(keys(request).map(|key| (&request.tenant, key)));
            }
        }
        for receipt in self.leader.projector.store.receipts(&wanted).await? {
            self.receipts.insert(
                (receipt.tenant.clone(), receipt.key.clone()),
                (receipt, false),
            );
        }
        Ok(())
    }

    pub(super) async fn command(&mut self, reply: Subject, request: CommandRequest) -> Result<()> {
        let tenant = request.tenant.clone();
        let fingerprint = request
            .idempotency
            .as_ref()
            .map(|given| given.fingerprint.clone())
            .unwrap_or_default();
        if let Some((receipt, _)) =
            keys(&request).find_map(|key| self.receipts.get(&(tenant.clone(), key.into())))
        {
            let same_request = receipt.fingerprint == fingerprint;
            let answer = if same_request {
                receipt.answer.clone().into()
            } else {
                encode(&CommandReply::Err(Refusal::KeyReused))
            };
            self.replies.push((reply, answer));
            return Ok(());
        }

        let CommandRequest {
            id,
            idempotency,
            actor,
            change,
            traceparent,
            ..
        } = request;
        self.spans.extend(
            traceparent.map(|parent| {
                daybook_telemetry::trace::span("commit command", None, Some(&parent))
            }),
        );
        let mut log = None;
        let (changed, decided) = match change {
            Change::Session(id, command) => {
                let (session, context) = (
                    SessionRef {
                        tenant: tenant.clone(),
                        id,
                    },
                    self.context(&tenant).await?,
                );
                if !self.has_time_for(&session) {
                    return Ok(());
                }
                let cached = &mut self.open(&session).await?.cached;
                log = Some(cached.log.key);
                let decided = decide::command(&mut cached.state, command, &actor, context).map(
                    |(events, accepted)| {
                        self.record(&session, events, Some(&actor));
                        accepted
                    },
                );
                (session.id.to_string(), decided)
            }
            Change::Task(id, command) => (
                id.to_string(),
                self.task_command(&tenant, &id, command, &actor).await?,
            ),
            Change::Pane(id, command) => (
                id.to_string(),
                self.pane_command(&tenant, &id, command, &actor).await?,
            ),
            Change::Hook(sighting, hook, settings) => (
                sighting.session.to_string(),
                self.hook(&tenant, sighting, hook, settings, &actor).await?,
            ),
        };
        let answer: CommandReply = decided.map(|accepted| (changed, accepted));

        // A refusal binds only this request's own repeats: the caller may try the same key again later.
        let (key, lasts) = match idempotency {
            Some(given) if answer.is_ok() => (given.key, Receipt::KEYS_LAST),
            _ => (id, REPEATS_LAST),
        };
        let receipt = Receipt {
            tenant,
            key,
            fingerprint,
            log,
            answer: to_json(&answer),
            expires_at: self.now.plus(lasts),
        };
        self.replies.push((reply, receipt.answer.clone().into()));
        self.receipts.insert(
            (receipt.tenant.clone(), receipt.key.clone()),
            (receipt, true),
        );
        Ok(())
    }
}

fn keys(request: &CommandRequest) -> impl Iterator<Item = &str> {
    request
        .idempotency
        .iter()
        .map(|given| given.key.as_str())
        .chain([request.id.as_str()])
}
