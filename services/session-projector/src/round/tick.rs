//! What the leader does as time passes: leases, deadlines, and offering work again.

use daybook_domain::{RunId, Session, SessionRef, decide};
use daybook_store::Result;

use super::{Round, skip_unreadable};

impl Round<'_> {
    pub(super) async fn tick(&mut self) -> Result<()> {
        let lease = self.config.projector.lease;
        let due = self.schedule.watchlist.tick(lease, self.now);
        for (session, run) in due.expired_leases {
            if self.has_time_for(&session) {
                skip_unreadable(self.expire_lease(&session, &run).await)?;
            }
        }
        for session in due.deadlines {
            if self.has_time_for(&session) {
                skip_unreadable(self.pass_deadline(&session).await)?;
            }
        }
        let roles = self.schedule.tasks.roles_to_check();
        self.effects.changed_roles.extend(roles);
        Ok(())
    }

    async fn expire_lease(&mut self, session: &SessionRef, run: &RunId) -> Result<()> {
        tracing::warn!(%session, %run, "a run's lease has expired");
        self.decide_session(session, |log, context| {
            decide::lease_expired(log, run, context);
        })
        .await
    }

    async fn pass_deadline(&mut self, session: &SessionRef) -> Result<()> {
        self.decide_session(session, decide::deadlines).await?;
        // The agent's output can put a deadline off, and does not update the watchlist by itself.
        let log = self.open::<Session>(&session.log()).await?;
        let agenda = log.state().and_then(Session::agenda);
        self.schedule.watchlist.set(session, agenda);
        Ok(())
    }
}
