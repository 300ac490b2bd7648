//! Commands, each with one effect however often it arrives.

use std::{collections::HashMap, time::Duration};

use async_nats::Subject;
use daybook_bus::{Applied, Change, CommandReply, CommandRequest, encode};
use daybook_domain::{
    Accepted, Actor, Command, Fork, LogName, Refusal, Requester, Right, Session, SessionRef,
    TaskCommand, TenantId, decide, to_json,
};
use daybook_store::{Batch, LogKey, Receipt, Result, Store};
use daybook_telemetry::trace;

use super::Round;
use crate::{inbox::Input, limits::Limits, task_queues::RoleRef};

/// Far longer than a gateway repeats a command for.
const REQUEST_ID_LIFETIME: Duration = Duration::from_mins(30);

pub(super) type Decided = std::result::Result<Accepted, Refusal>;

/// The receipts of a round's commands, by tenant and key.
pub(super) struct Receipts {
    stored: HashMap<(TenantId, String), Receipt>,
    new: HashMap<(TenantId, String), Receipt>,
}

impl Round<'_> {
    pub(super) async fn command(&mut self, reply: Subject, request: CommandRequest) -> Result<()> {
        let fingerprint = match &request.idempotency {
            Some(idempotency) => idempotency.fingerprint.clone(),
            None => String::new(),
        };
        if let Some(receipt) = self.receipts.find(&request) {
            let answer = if receipt.fingerprint == fingerprint {
                receipt.answer.clone().into()
            } else {
                encode(&CommandReply::Err(Refusal::KeyReused))
            };
            self.effects.reply(reply, answer);
            return Ok(());
        }
        let name = request.change.log(&request.tenant);
        if let Change::Session(id, _) = &request.change
            && !self.has_time_for(&SessionRef::new(&request.tenant, id))
        {
            return Ok(());
        }
        if let Some(parent) = &request.traceparent {
            self.effects
                .spans
                .push(trace::span("commit command", None, Some(parent)));
        }

        let decided = self
            .apply(&name, request.change, &request.requester)
            .await?;
        if let Some(entry) = request.audit
            && decided.is_ok()
        {
            self.audit.push((request.tenant.clone(), entry));
        }

        if request.has_upload && decided.is_ok() {
            self.effects.kept_uploads.push(request.id.clone());
        }

        // A refusal binds only this request's own repeats: the caller may try the same key again.
        let (key, lifetime) = match request.idempotency {
            Some(idempotency) if decided.is_ok() => (idempotency.key, Receipt::KEY_LIFETIME),
            Some(_) | None => (request.id, REQUEST_ID_LIFETIME),
        };
        let log = self.log_to_erase_with(&name, &decided).await?;
        let answer: CommandReply = decided.map(|accepted| Applied {
            id: name.id().into(),
            accepted,
        });
        let receipt = Receipt {
            tenant: request.tenant,
            key,
            fingerprint,
            log,
            answer: to_json(&answer),
            expires_at: self.now.plus(lifetime),
        };
        self.effects.reply(reply, receipt.answer.clone().into());
        self.receipts.add(receipt);
        Ok(())
    }

    /// Decides on the command, and on all that follows from it in other logs.
    async fn apply(
        &mut self,
        name: &LogName,
        change: Change,
        requester: &Requester,
    ) -> Result<Decided> {
        let actor = &requester.actor;
        let tenant = name.tenant();
        let now = self.now;
        let decided = match change {
            Change::Session(_, command) => {
                if let Command::Fork(fork) = &command
                    && let Err(refusal) = self.check_parent(tenant, fork, requester).await?
                {
                    return Ok(Err(refusal));
                }
                let context = self.context(tenant).await?;
                self.decide(name, Some(actor), |log| {
                    decide::command(log, command, requester, context)
                })
                .await?
            }
            Change::Task(_, command) => self.task_command(name, command, actor).await?,
            Change::Pane(_, command) => {
                let decided = self
                    .decide(name, Some(actor), |log| {
                        decide::pane::command(log, command, now)
                    })
                    .await?;
                decided.map(|()| Accepted::Done)
            }
            Change::Hook(source, hook, settings) => {
                self.hook(tenant, &source, hook, settings, requester)
                    .await?
            }
        };
        self.run_follow_ups(Some(actor)).await?;
        let purged = std::mem::take(&mut self.effects.purged);
        if purged.is_empty() {
            Ok(decided)
        } else {
            Ok(Ok(Accepted::Purged(purged)))
        }
    }

    /// A parent that was purged or destroyed meanwhile may have been copied only in part, and its
    /// purge has not named this fork.
    async fn check_parent(
        &mut self,
        tenant: &TenantId,
        fork: &Fork,
        requester: &Requester,
    ) -> Result<std::result::Result<(), Refusal>> {
        let parent = SessionRef::new(tenant, &fork.forked.forked_from.session_id);
        Ok(match self.open::<Session>(&parent.log()).await?.state() {
            Some(parent) => parent
                .permit(requester, Right::Fork)
                .and(parent.check_forkable()),
            None => Err(Refusal::NoSession),
        })
    }

    async fn task_command(
        &mut self,
        name: &LogName,
        command: TaskCommand,
        actor: &Actor,
    ) -> Result<Decided> {
        let context = self.context(name.tenant()).await?;
        let waiting = match &command {
            TaskCommand::Submit(work)
            | TaskCommand::SubmitOnce { work, .. }
            | TaskCommand::Retry(work) => self.schedule.tasks.waiting(&RoleRef {
                tenant: name.tenant().clone(),
                name: work.role.clone(),
            }),
            TaskCommand::Cancel
            | TaskCommand::Recover
            | TaskCommand::Purge
            | TaskCommand::Expire { .. } => 0,
        };
        let decided = self
            .decide(name, Some(actor), |log| {
                let head = log.head;
                let is_submit = matches!(command, TaskCommand::Submit(_));
                decide::task::command(log, command, waiting, context)?;
                Ok(if is_submit && log.head == head {
                    Accepted::Unchanged
                } else {
                    Accepted::Done
                })
            })
            .await?;
        Ok(decided)
    }

    /// The session whose purge must erase this answer, if it repeats a user's words.
    async fn log_to_erase_with(
        &mut self,
        name: &LogName,
        decided: &Decided,
    ) -> Result<Option<LogKey>> {
        match decided {
            Ok(accepted) if accepted.holds_content() => {
                Ok(Some(self.open::<Session>(name).await?.log().key))
            }
            Ok(_) | Err(_) => Ok(None),
        }
    }
}

impl Receipts {
    /// Reads any that these inputs already have. The same query checks `limits`.
    pub(super) async fn load(store: &Store, inputs: &[Input], limits: &mut Limits) -> Result<Self> {
        let mut wanted = Vec::new();
        for input in inputs {
            if let Input::Command { request, .. } = input {
                wanted.extend(keys(request).map(|key| (&request.tenant, key)));
            }
        }
        let mut stored = HashMap::new();
        if !wanted.is_empty() {
            let (receipts, version) = store.receipts(&wanted).await?;
            limits.note_version(version);
            for receipt in receipts {
                stored.insert((receipt.tenant.clone(), receipt.key.clone()), receipt);
            }
        }
        Ok(Self {
            stored,
            new: HashMap::new(),
        })
    }

    pub(super) fn write_to(&mut self, batch: &mut Batch) {
        for (_, receipt) in self.new.drain() {
            batch.add_receipt(receipt);
        }
    }

    fn find(&self, request: &CommandRequest) -> Option<&Receipt> {
        keys(request).find_map(|key| {
            let key = (request.tenant.clone(), key.to_owned());
            self.stored.get(&key).or_else(|| self.new.get(&key))
        })
    }

    fn add(&mut self, receipt: Receipt) {
        self.new
            .insert((receipt.tenant.clone(), receipt.key.clone()), receipt);
    }
}

/// The caller's idempotency key if there is one, and the gateway's id of the request.
fn keys(request: &CommandRequest) -> impl Iterator<Item = &str> {
    let callers = request
        .idempotency
        .as_ref()
        .map(|idempotency| idempotency.key.as_str());
    callers.into_iter().chain([request.id.as_str()])
}
