//! Every decision: an input and the state go in, events come out. The functions here decide on a
//! session, and those in [`task`] and [`pane`] on the other kinds of log.
//!
//! A decision often leads to another (a run is lost, so its turn ends, so its goal pauses). Each
//! event is therefore folded into the state as it is emitted. A refusal comes before any event.

mod branch;
mod goal;
mod hook;
mod interaction;
mod job;
mod lifecycle;
mod ownership;
pub mod pane;
mod pull_request;
mod report;
mod rules;
mod run;
mod steer;
pub mod task;
mod turn;

use std::{collections::BTreeMap, sync::Arc};

pub use run::Claim;

use crate::{
    Accepted, Aggregate, Allowance, Claimant, Command, EndReason, Event, Hook, Life, Millis, Pane,
    PoolId, Principal, PrincipalId, Refusal, Report, Requester, Right, Rules, RunEnded, RunId,
    RunStopping, Session, Settings, Stop,
};

const RESTORED: &str =
    "the database was restored from a backup, and this may have run since it was taken";

/// What a decision may know of the world.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub now: Millis,
    /// What the tenant may still spend this month, if it has a cap.
    pub usd_left: Option<f64>,
    /// The same, for each of its people who has one.
    pub usd_left_of_people: Arc<BTreeMap<PrincipalId, f64>>,
    pub tenant_network_is_open: bool,
    pub tenant_rules: Arc<Rules>,
}

/// Carries out a caller's command.
pub fn command(
    log: &mut Aggregate<Session>,
    mut command: Command,
    requester: &Requester,
    context: Context,
) -> Result<Accepted, Refusal> {
    let creates = matches!(command, Command::Create { .. } | Command::Fork(_));
    match log.state.as_ref().map(|session| session.life) {
        Some(Life::Purged) if creates => return Err(Refusal::Purged),
        Some(Life::Purged) | None if !creates => return Err(Refusal::NoSession),
        _ => {}
    }
    if let Some(session) = &log.state {
        ownership::permit(session, requester, &command)?;
    }
    let sender = requester.principal.as_ref();
    if let Some(prompt) = command.prompt_mut() {
        prompt.sender = sender.cloned();
    }
    let mut draft = Draft { log, context };
    let accepted = match command {
        Command::Create {
            title,
            settings,
            chosen,
            prompt,
        } => {
            let created = draft.new_session(requester, title, settings, chosen.access)?;
            draft.create(created, &chosen, prompt)?
        }
        Command::Fork(fork) => draft.fork(*fork, requester)?,
        Command::Rewind { to, next_turn } => draft.rewind(*to, next_turn)?,
        Command::Cancel(_) | Command::Respond(..) if draft.session().settings.in_terminal() => {
            return Err(Refusal::InTerminal);
        }
        Command::SetTitle(title) => draft.set_title(&title),
        Command::Submit {
            prompt,
            origin,
            if_busy,
        } => Accepted::Turn(draft.submit(prompt, origin, if_busy)?),
        Command::Edit(turn, prompt) => draft.edit(turn, prompt)?,
        Command::Configure(change) => draft.configure(change)?,
        Command::Share(change) => draft.share(change)?,
        Command::Cancel(turn) => draft.cancel(turn)?,
        Command::Respond(id, response, remarks) => {
            draft.respond(&id, response, remarks, requester)?
        }
        Command::StartJob { job, start_by } => draft.queue_job(job, start_by)?,
        Command::OpenPullRequest {
            options,
            own_branch,
            start_by,
        } => draft.open_pull_request(options, own_branch, start_by, requester)?,
        Command::Forge(report) => draft.forge_report(report)?,
        Command::Stop => draft.stop_and_save(),
        Command::Archive => draft.archive(),
        Command::Unarchive => draft.unarchive(),
        Command::Destroy => draft.destroy(),
        Command::Purge => draft.purge_with_task(),
        Command::Recover => draft.recover(),
        Command::Expire { unchanged_since } => draft.expire(unchanged_since)?,
        Command::CreateGoal {
            objective,
            completion_criterion,
            budget,
            start,
        } => draft.create_goal(objective, completion_criterion, budget, start, sender)?,
        Command::PauseGoal => draft.pause_goal()?,
        Command::ResumeGoal { start } => draft.resume_goal(start, sender)?,
        Command::CancelGoal => draft.cancel_goal()?,
    };
    Ok(accepted)
}

/// Records a hook from a terminal. `settings` are for a session that it is the first sign of, and
/// `holder` is the pane that holds that session, by [`HookSource::holder`].
pub fn hook(
    log: &mut Aggregate<Session>,
    hook: Hook,
    settings: Arc<Settings>,
    holder: Option<&Pane>,
    requester: &Requester,
    context: Context,
) -> Result<(), Refusal> {
    if let Some(session) = &log.state {
        session.permit_reuse(requester, Right::Change)?;
    }
    let mut draft = Draft { log, context };
    draft.open_terminal_session(settings, requester)?;
    draft.hook(hook);
    if let Some(pane) = holder {
        draft.assign_workspace(&pane.workspace_id);
    }
    Ok(())
}

/// Answers a runner that wants to hold the session. `at_run_limit` is whether the tenant has all
/// the runs that it may.
pub fn claim(
    log: &mut Aggregate<Session>,
    pool: &PoolId,
    claimant: Claimant,
    at_run_limit: bool,
    context: Context,
) -> Claim {
    Draft { log, context }.claim(pool, claimant, at_run_limit)
}

/// Applies a run's next reports. A run that no longer holds the session changes nothing.
pub fn reports(
    log: &mut Aggregate<Session>,
    run: &RunId,
    reports: impl IntoIterator<Item = Report>,
    context: Context,
) {
    let mut draft = Draft { log, context };
    for report in reports {
        if is_held_by(draft.log, run) {
            draft.report(report);
        }
    }
}

/// Gives up on a run whose lease has expired.
pub fn lease_expired(log: &mut Aggregate<Session>, run: &RunId, context: Context) {
    if is_held_by(log, run) {
        Draft { log, context }.end_run(RunEnded::because(EndReason::Lost), None);
    }
}

/// Stops a run that has nothing to do, because its tenant needs the slot. See
/// [`Agenda::run_to_evict`](crate::Agenda::run_to_evict).
pub fn evict(log: &mut Aggregate<Session>, context: Context) {
    if log.state.as_ref().is_some_and(Session::has_idle_run) {
        log.emit(
            context.now,
            Event::RunStopping(RunStopping { files: Stop::Save }),
        );
    }
}

/// Closes the interactions, jobs and terminal turns whose time is up.
pub fn deadlines(log: &mut Aggregate<Session>, context: Context) {
    if log.state.is_some() {
        let mut draft = Draft { log, context };
        draft.expire_interactions();
        draft.expire_jobs();
        draft.expire_terminal_turn();
    }
}

fn is_held_by(log: &Aggregate<Session>, run: &RunId) -> bool {
    log.state
        .as_ref()
        .is_some_and(|session| session.is_held_by(run))
}

/// A decision on a session, in progress.
struct Draft<'a> {
    log: &'a mut Aggregate<Session>,
    context: Context,
}

impl Draft<'_> {
    fn session(&self) -> &Session {
        self.log
            .state
            .as_ref()
            .expect("only creation runs without a session")
    }

    fn emit(&mut self, event: Event) {
        if let Some(left) = &mut self.context.usd_left {
            *left -= event.new_usage().cost_usd.unwrap_or(0.0);
        }
        self.log.emit(self.context.now, event);
    }

    /// With no `sender`, the session's owner would pay.
    fn check_spending(&self, sender: Option<&Principal>) -> Result<(), Refusal> {
        match &self.log.state {
            Some(session) if session.life == Life::Live => {
                session.allowance(self.context.usd_left).check()?;
                self.context
                    .check_spending(sender.or(session.sharing.owner.as_ref()))
            }
            Some(_) | None => self.context.check_spending(sender),
        }
    }

    fn check_open(&self) -> Result<(), Refusal> {
        self.session().check_open()
    }
}

impl Context {
    fn check_spending(&self, payer: Option<&Principal>) -> Result<(), Refusal> {
        let mut allowance = Allowance::of_tenant(self.usd_left);
        if let Some(payer) = payer {
            let usd_left = self.usd_left_of_people.get(&payer.id);
            allowance = allowance.within_cap_of(payer, usd_left.copied());
        }
        allowance.check()
    }
}
