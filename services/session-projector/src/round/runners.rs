//! What runners send: claims, reports and heartbeats. `pool` always comes from the subject, never the message.

use std::time::Duration;

use async_nats::Subject;
use daybook_bus::{Confirmation, FromRunner, HeldRun, RunReports, encode};
use daybook_domain::{
    Agenda, Fault, Json, PoolId, Report, ReportNo, RunClaimed, Runner, Seq, SessionRef, decide,
    decide::{Claim, Context},
    limit,
};
use daybook_store::Result;

use super::{Round, tolerate};

/// A runner spills what is larger than this. Its event could not be published.
const REPORT_BYTES: usize = 2 * limit::INLINE_BYTES;

impl Round<'_> {
    pub(super) async fn runner_message(
        &mut self,
        reply: Subject,
        pool: &PoolId,
        message: FromRunner,
    ) -> Result<()> {
        let lease = self.leader.projector.config.projector.lease;
        let mut confirmation = Confirmation {
            lease_ms: lease.as_millis() as u64,
            ..Confirmation::default()
        };
        match message {
            FromRunner::Claim { session, claimed } => {
                let claim = self.claim(pool, &session, claimed).await?;
                self.replies
                    .push((reply, encode(&(claim, confirmation.lease_ms))));
                return Ok(());
            }
            FromRunner::Reports(runs) => {
                for reports in runs {
                    tolerate(self.reports(pool, reports, &mut confirmation).await)?;
                }
            }
            FromRunner::Heartbeat {
                runner,
                runs,
                leaving,
            } => {
                let runner = Runner {
                    pool: pool.clone(),
                    ..runner
                };
                self.leader.watchlist.note_runner(&runner);
                self.runners
                    .push((runner, if leaving { Duration::ZERO } else { lease }));
                for held in runs {
                    tolerate(self.renew(pool, held, &mut confirmation).await)?;
                }
            }
        }
        self.replies.push((reply, encode(&confirmation)));
        Ok(())
    }

    async fn claim(
        &mut self,
        pool: &PoolId,
        session: &SessionRef,
        claimed: RunClaimed,
    ) -> Result<Claim> {
        let context = self.context(&session.tenant).await?;
        let max_runs = self
            .tenant(&session.tenant)
            .await?
            .and_then(|tenant| tenant.max_runs);
        let at_limit = max_runs.is_some_and(|max| {
            self.leader.watchlist.runs_of(&session.tenant).count() >= max as usize
        });
        let held = HeldRun {
            session: session.clone(),
            run: claimed.run_id.clone(),
            directive: Seq(0),
        };
        // If this is a repeat, the runner counts its lease from now.
        self.leader.watchlist.renew(pool, &held);
        let (events, claim) = decide::claim(
            &mut self.open(session).await?.cached.state,
            pool,
            claimed,
            at_limit,
            context,
        );
        self.record(session, events, None);
        if claim == Claim::Later {
            self.leader.watchlist.hold_back(session);
            if let Some(idle) =
                Agenda::to_make_room(self.leader.watchlist.runs_of(&session.tenant)).cloned()
            {
                self.decide(&idle, decide::make_room).await?;
            }
        }
        Ok(claim)
    }

    /// Applies only the run's next report numbers. They commit with their events, so a repeat changes nothing.
    async fn reports(
        &mut self,
        pool: &PoolId,
        batch: RunReports,
        confirmation: &mut Confirmation,
    ) -> Result<()> {
        let RunReports {
            session,
            run,
            first,
            reports,
        } = batch;
        if !self.has_time_for(&session) {
            confirmation
                .committed
                .push((run, ReportNo(first.0.saturating_sub(1))));
            return Ok(());
        }
        let open = self.open(&session).await?;
        let state = open
            .cached
            .state
            .as_ref()
            .filter(|state| state.settings.pool == *pool);
        if !state.is_some_and(|state| state.is_held_by(&run)) {
            confirmation.revoked.push(run);
            return Ok(());
        }
        let mut applied = open
            .cached
            .log
            .report
            .as_ref()
            .filter(|(by, _)| *by == run)
            .map_or(ReportNo(0), |(_, no)| *no);
        let repeated = applied
            .next()
            .0
            .checked_sub(first.0)
            .map_or(usize::MAX, |repeated| repeated as usize);
        let reports: Vec<_> = reports.iter().skip(repeated).map(read_report).collect();

        // Only a turn's start and end look at spending, and most rounds have neither.
        let mut context = Context {
            now: self.now,
            usd_left: None,
        };
        if reports.iter().any(|report| {
            matches!(
                report,
                Report::Starting(_) | Report::Finished { .. } | Report::Ended(_)
            )
        }) {
            context = self.context(&session.tenant).await?;
        }
        let open = self.open(&session).await?;
        let mut events = Vec::with_capacity(reports.len());
        for report in reports {
            events.append(&mut decide::report(
                &mut open.cached.state,
                &run,
                report,
                context,
            ));
            applied = applied.next();
        }
        open.cached.log.report = Some((run.clone(), applied));
        open.log_changed = true;
        self.record(&session, events, None);
        confirmation.committed.push((run, applied));
        Ok(())
    }

    async fn renew(
        &mut self,
        pool: &PoolId,
        held: HeldRun,
        confirmation: &mut Confirmation,
    ) -> Result<()> {
        let has_time = self.has_time_for(&held.session);
        match self.leader.watchlist.renew(pool, &held) {
            None => confirmation.revoked.push(held.run),
            Some(agenda) if has_time && agenda.directive > held.directive => {
                self.open(&held.session).await?.owes_directive = true;
            }
            Some(_) => {}
        }
        Ok(())
    }
}

fn read_report(report: &Json) -> Report {
    let invalid = |why: String| {
        Report::Fault(Fault::new(
            "report",
            format!("a report was not valid: {why}"),
        ))
    };
    match report.text().len() {
        bytes if bytes > REPORT_BYTES => invalid(format!("it has {bytes} bytes")),
        _ => serde_json::from_str(report.text()).unwrap_or_else(|error| invalid(error.to_string())),
    }
}
