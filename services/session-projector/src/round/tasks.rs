//! Tasks: their commands, starting those that their role has room for, and settling those whose turn has ended.
//! A task's events commit with those of its attempt's session, so neither is ever ahead of the other.

use daybook_bus::random_id;
use daybook_domain::{
    Accepted, Actor, Command, Ledger, LogName, SessionId, SessionRef, Task, TaskCommand, TaskId,
    TenantId, TurnEnded, decide,
};
use daybook_store::Result;

use super::{Decided, Round, Short, tolerate};
use crate::board::{RoleRef, role_of};

/// The rest start at the next tick.
const STARTS_AT_ONCE: usize = 64;

/// An attempt whose turn has ended in this round.
pub(super) struct Ended {
    pub task: TaskId,
    pub session: SessionRef,
    pub turn: TurnEnded,
    pub refused: u32,
}

impl Round<'_> {
    pub(super) async fn task_command(
        &mut self,
        tenant: &TenantId,
        id: &TaskId,
        command: TaskCommand,
        actor: &Actor,
    ) -> Result<Decided> {
        let context = self.context(tenant).await?;
        let line = match &command {
            TaskCommand::Submit(work) | TaskCommand::Retry(work) => {
                self.leader.board.line(&(tenant.clone(), work.role.clone()))
            }
            TaskCommand::Cancel
            | TaskCommand::Recover
            | TaskCommand::Purge
            | TaskCommand::Expire { .. } => None,
        };
        let waiting = line.map_or(0, |line| line.waiting());
        let decided = self
            .decide_task(tenant, id, Some(actor), |task| {
                task.command(command, waiting, context)
            })
            .await?;
        if let Ok(Some(id)) = &decided {
            self.stop(&SessionRef {
                tenant: tenant.clone(),
                id: id.clone(),
            })
            .await?;
        }
        Ok(decided.map(|_| Accepted::Done))
    }

    /// Follows up on what the round's inputs did.
    pub(super) async fn advance_tasks(&mut self) -> Result<()> {
        for ended in std::mem::take(&mut self.ended_attempts) {
            tolerate(self.settle(ended).await)?;
        }
        for role in std::mem::take(&mut self.stirred_roles) {
            tolerate(self.start_waiting(&role).await)?;
        }
        Ok(())
    }

    async fn settle(
        &mut self,
        Ended {
            task,
            session,
            turn,
            refused,
        }: Ended,
    ) -> Result<()> {
        let now = self.now;
        self.stop(&session).await?;
        self.decide_task(&session.tenant, &task, None, |task| {
            task.settle(&session.id, &turn, refused, now);
        })
        .await
    }

    async fn start_waiting(&mut self, role @ (tenant, name): &RoleRef) -> Result<()> {
        let Some(line) = self
            .leader
            .board
            .line(role)
            .filter(|line| line.waiting() > 0)
        else {
            return Ok(());
        };
        // Read afresh, so that raising the limit helps the tasks that already wait.
        let limit = self
            .leader
            .projector
            .store
            .role(tenant, name)
            .await?
            .map_or(line.max_sessions, |role| role.max_sessions);
        for id in line
            .next(limit)
            .take(STARTS_AT_ONCE)
            .cloned()
            .collect::<Vec<_>>()
        {
            let session = SessionRef {
                tenant: tenant.clone(),
                id: SessionId::known(random_id("ses")),
            };
            let (context, mut state) = (self.context(tenant).await?, None);
            let attempt = |task: &mut Ledger<Task>| {
                (
                    task.attempt(&session.id, &mut state, context),
                    task.state.as_ref().map(|task| task.work.owner.clone()),
                )
            };
            let (events, owner) = self.decide_task(tenant, &id, None, attempt).await?;
            self.open(&session).await?.cached.state = state;
            self.record(&session, events, owner.as_ref());
        }
        Ok(())
    }

    async fn stop(&mut self, session: &SessionRef) -> Result<()> {
        let stop = |state: &mut _, context| {
            decide::command(state, Command::Stop, &Actor::named("task"), context)
        };
        self.decide(session, |state, context| {
            stop(state, context)
                .map(|(events, _)| events)
                .unwrap_or_default()
        })
        .await
    }

    /// Makes a decision, and keeps the board in step with it.
    async fn decide_task<T>(
        &mut self,
        tenant: &TenantId,
        id: &TaskId,
        actor: Option<&Actor>,
        decide: impl FnOnce(&mut Ledger<Task>) -> T,
    ) -> Result<T> {
        let name = LogName::Task(tenant.clone(), id.clone());
        if !self.tasks.contains_key(&name) {
            let found = self
                .leader
                .projector
                .store
                .task(tenant, id)
                .await?
                .map(|row| (row.log, Some(row.task)));
            self.tasks.insert(
                name.clone(),
                Short::new(found.unwrap_or_else(|| (self.leader.new_log(name.clone()), None))),
            );
        }
        let (open, board) = (
            self.tasks.get_mut(&name).expect("just opened"),
            &mut self.leader.board,
        );
        open.ledger
            .state
            .iter()
            .for_each(|task| board.remove(id, &open.log, task));
        let decided = open.decide(actor, decide);
        if let Some(task) = &open.ledger.state {
            board.add(id, &open.log, task);
            self.stirred_roles.insert(role_of(&open.log, task));
        }
        Ok(decided)
    }
}
