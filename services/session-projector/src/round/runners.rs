//! What runners send: claims, reports and heartbeats. `pool` always comes from the subject, never
//! from the message.

use std::{cmp::Ordering, time::Duration};

use async_nats::Subject;
use daybook_bus::{ClaimReply, Confirmation, FromRunner, HeldRun, PROTOCOL, RunReports, encode};
use daybook_domain::{
    Agenda, Aggregate, Claimant, Fault, Json, PoolId, Report, ReportNo, Runner, Session,
    SessionRef, decide, decide::Claim, limit,
};
use daybook_store::{ReportMark, Result};

use super::{Round, skip_unreadable};
use crate::{effects::Heartbeat, waiting::Setback};

/// A runner moves what is larger than this to a blob. Its event could not be published.
const REPORT_BYTES: usize = 2 * limit::INLINE_BYTES;

const OLDER_RUNNER: &str = "it is of an older release, which cannot keep this one's promise that \
                            a finished turn is saved; replace it";
const NEWER_RUNNER: &str = "it is of a newer release than the projector; upgrade that first";

impl Round<'_> {
    pub(super) async fn runner_message(
        &mut self,
        reply: Subject,
        pool: &PoolId,
        message: FromRunner,
    ) -> Result<()> {
        let lease = self.config.projector.lease;
        let lease_ms = lease.as_millis() as u64;
        let mut confirmation = Confirmation {
            lease_ms,
            ..Confirmation::default()
        };
        match message {
            FromRunner::Claim {
                session,
                claimed,
                protocol,
            } => {
                let claim = match refusal_of(protocol) {
                    Some(_) => Claim::Later,
                    None => self.claim(pool, &session, claimed).await?,
                };
                self.effects
                    .reply(reply, encode(&ClaimReply { claim, lease_ms }));
                return Ok(());
            }
            FromRunner::Reports(runs) => {
                for reports in runs {
                    skip_unreadable(self.reports(pool, reports, &mut confirmation).await)?;
                }
            }
            FromRunner::Heartbeat {
                runner,
                mut runs,
                leaving,
                protocol,
            } => {
                let mut runner = Runner {
                    pool: pool.clone(),
                    ..runner
                };
                if let Some(why) = refusal_of(protocol) {
                    runner = runner.refused(why);
                    confirmation
                        .revoked
                        .extend(runs.drain(..).map(|held| held.run));
                }
                self.schedule.watchlist.waiting.note_runner(&runner);
                let lease = if leaving { Duration::ZERO } else { lease };
                self.effects.heartbeats.push(Heartbeat { runner, lease });
                for held in runs {
                    skip_unreadable(self.renew(pool, held, &mut confirmation).await)?;
                }
            }
        }
        self.effects.reply(reply, encode(&confirmation));
        Ok(())
    }

    async fn claim(
        &mut self,
        pool: &PoolId,
        session: &SessionRef,
        claimant: Claimant,
    ) -> Result<Claim> {
        let tenant = &session.tenant;
        let limits = self.limits.of(self.store, tenant).await?;
        let at_limit = match limits.and_then(|limits| limits.tenant.max_runs) {
            Some(max) => self.schedule.watchlist.runs_of(tenant).count() >= max as usize,
            None => false,
        };
        // If this is a repeat, the runner counts its lease from now.
        self.schedule
            .watchlist
            .renew(pool, session, &claimant.run_id);
        self.schedule.watchlist.waiting.note_moved(session);
        let claim = self
            .decide_session(session, |log, context| {
                decide::claim(log, pool, claimant, at_limit, context)
            })
            .await?;
        if claim == Claim::Unfit {
            let waiting = &mut self.schedule.watchlist.waiting;
            waiting.note_setback(session, Setback::UnfitRunner);
        }
        if claim == Claim::Later {
            let waiting = &mut self.schedule.watchlist.waiting;
            waiting.note_setback(session, Setback::TenantIsFull);
            let idle = Agenda::run_to_evict(self.schedule.watchlist.runs_of(tenant)).cloned();
            if let Some(idle) = idle {
                self.decide_session(&idle, decide::evict).await?;
            }
        }
        Ok(claim)
    }

    /// Applies only the run's next report numbers. They commit with their events, so a repeat
    /// changes nothing.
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
            let nothing_new = ReportNo(first.0.saturating_sub(1));
            confirmation.committed.push((run, nothing_new));
            return Ok(());
        }
        let name = session.log();
        let log = self.open::<Session>(&name).await?;
        let is_holder = |state: &&Session| state.settings.pool == *pool && state.is_held_by(&run);
        let Some(state) = log.state().filter(is_holder) else {
            confirmation.revoked.push(run);
            return Ok(());
        };
        let applied = log.log().reports_applied(&run);
        let bytes = reports.iter().map(|report| report.text().len()).sum();
        let reports: Vec<_> = unapplied(&reports, first, applied)
            .iter()
            .map(read_report)
            .collect();
        let number = ReportNo(applied.0 + reports.len() as u64);

        let context = if reports.iter().any(|report| report.depends_on_tenant(state)) {
            self.context(&session.tenant).await?
        } else {
            self.context_without_cap()
        };
        let apply_all = |log: &mut Aggregate<Session>| decide::reports(log, &run, reports, context);
        self.decide(&name, None, apply_all).await?;
        let mark = ReportMark {
            run: run.clone(),
            number,
        };
        self.open::<Session>(&name).await?.set_last_report(mark);
        if self.floods.should_slow(&session.tenant, bytes, self.began) {
            confirmation.slowed.push(run.clone());
        }
        confirmation.committed.push((run, number));
        Ok(())
    }

    async fn renew(
        &mut self,
        pool: &PoolId,
        held: HeldRun,
        confirmation: &mut Confirmation,
    ) -> Result<()> {
        let Some(agenda) = self
            .schedule
            .watchlist
            .renew(pool, &held.session, &held.run)
        else {
            confirmation.revoked.push(held.run);
            return Ok(());
        };
        if agenda.directive > held.directive && self.has_time_for(&held.session) {
            self.open::<Session>(&held.session.log()).await?;
            self.effects.owed_directives.insert(held.session);
        }
        Ok(())
    }
}

/// Why a runner of this protocol gets no work.
fn refusal_of(protocol: u32) -> Option<&'static str> {
    match protocol.cmp(&PROTOCOL) {
        Ordering::Less => Some(OLDER_RUNNER),
        Ordering::Equal => None,
        Ordering::Greater => Some(NEWER_RUNNER),
    }
}

/// Of `reports`, which are numbered from `first`, those that come next after `applied`.
fn unapplied(reports: &[Json], first: ReportNo, applied: ReportNo) -> &[Json] {
    let has_gap = first > applied.next();
    if has_gap {
        return &[];
    }
    let repeated = (applied.next().0 - first.0) as usize;
    reports.get(repeated..).unwrap_or_default()
}

fn read_report(report: &Json) -> Report {
    let bytes = report.text().len();
    let problem = if bytes > REPORT_BYTES {
        format!("it has {bytes} bytes")
    } else {
        match serde_json::from_str(report.text()) {
            Ok(report) => return report,
            Err(error) => error.to_string(),
        }
    };
    Report::Fault(Fault::new(
        "report",
        format!("a report was not valid: {problem}"),
    ))
}
