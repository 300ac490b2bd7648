//! Commands, each with one effect however often it arrives.

use std::time::Duration;

use async_nats::Subject;
use daybook_bus::{CommandReply, CommandRequest, encode};
use daybook_domain::{Refusal, decide, to_json};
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
                wanted.extend(keys(request).map(|key| (&request.session.tenant, key)));
            }
        }
        for receipt in self.leader.projector.store.receipts(&wanted).await? {
            self.receipts.insert((receipt.tenant.clone(), receipt.key.clone()), (receipt, false));
        }
        Ok(())
    }

    pub(super) async fn command(&mut self, reply: Subject, request: CommandRequest) -> Result<()> {
        let tenant = request.session.tenant.clone();
        let fingerprint = request.idempotency.as_ref().map(|given| given.fingerprint.clone()).unwrap_or_default();
        if let Some((receipt, _)) = keys(&request).find_map(|key| self.receipts.get(&(tenant.clone(), key.into()))) {
            let same_request = receipt.fingerprint == fingerprint;
            let answer = if same_request {
                receipt.answer.clone().into()
            } else {
                encode(&CommandReply::Err(Refusal::KeyReused))
            };
            self.replies.push((reply, answer));
            return Ok(());
        }

        let CommandRequest { id, idempotency, actor, session, command } = request;
        let context = self.context(&tenant).await?;
        let cached = &mut self.open(&session).await?.cached;
        let log = Some(cached.log.key);
        let answer: CommandReply =
            decide::command(&mut cached.state, command, &actor, context).map(|(events, accepted)| {
                self.record(&session, events, Some(&actor));
                (session.id, accepted)
            });

        // A refusal binds only this request's own repeats: the caller may try the same key again later.
        let (key, lasts) = match idempotency {
            Some(given) if answer.is_ok() => (given.key, Receipt::KEYS_LAST),
            _ => (id, REPEATS_LAST),
        };
        let receipt =
            Receipt { tenant, key, fingerprint, log, answer: to_json(&answer), expires_at: self.now.plus(lasts) };
        self.replies.push((reply, receipt.answer.clone().into()));
        self.receipts.insert((receipt.tenant.clone(), receipt.key.clone()), (receipt, true));
        Ok(())
    }
}

fn keys(request: &CommandRequest) -> impl Iterator<Item = &str> {
    request.idempotency.iter().map(|given| given.key.as_str()).chain([request.id.as_str()])
}
