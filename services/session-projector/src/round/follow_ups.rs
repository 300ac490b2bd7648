//! Carries out what one log's decision requires of another. Both commit together, so a crash cannot
//! leave a task ahead of its attempt, or a purge half done.

use daybook_domain::{
    Actor, Aggregate, Command, FollowUp, LogName, Requester, Session, SessionRef, TaskCommand,
    decide,
};
use daybook_store::Result;

use super::{Round, skip_unreadable};

impl Round<'_> {
    /// `caller` is who asked for the decision that these follow from, if anyone did.
    pub(super) async fn run_follow_ups(&mut self, caller: Option<&Actor>) -> Result<()> {
        while let Some((origin, follow_up)) = self.follow_ups.pop_front() {
            skip_unreadable(self.follow_up(&origin, follow_up, caller).await)?;
        }
        Ok(())
    }

    /// A refusal here means that the other log is purged already, so it is dropped.
    async fn follow_up(
        &mut self,
        origin: &LogName,
        follow_up: FollowUp,
        caller: Option<&Actor>,
    ) -> Result<()> {
        let tenant = origin.tenant();
        let context = self.context(tenant).await?;
        let session_command = |command| {
            let context = context.clone();
            move |log: &mut Aggregate<Session>| {
                decide::command(log, command, &Requester::internal("task"), context).ok()
            }
        };
        match follow_up {
            FollowUp::SettleAttempt(task, result) => {
                let LogName::Session(session) = origin else {
                    return Ok(());
                };
                let task = LogName::Task(tenant.clone(), task);
                self.decide(&task, None, |log| {
                    decide::task::settle(log, &session.id, &result, context.now);
                })
                .await?;
            }
            FollowUp::AddFault(task, fault) => {
                let task = LogName::Task(tenant.clone(), task);
                self.decide(&task, None, |log| {
                    decide::task::add_fault(log, fault, context.now);
                })
                .await?;
            }
            FollowUp::StopSession(id) => {
                let session = SessionRef::new(tenant, &id).log();
                self.decide(&session, None, session_command(Command::Stop))
                    .await?;
            }
            FollowUp::PurgeSession(id) => {
                let session = SessionRef::new(tenant, &id).log();
                self.decide(&session, caller, session_command(Command::Purge))
                    .await?;
            }
            FollowUp::PurgeTask(id) => {
                let task = LogName::Task(tenant.clone(), id);
                self.decide(&task, caller, |log| {
                    decide::task::command(log, TaskCommand::Purge, 0, context).ok()
                })
                .await?;
            }
        }
        Ok(())
    }
}
