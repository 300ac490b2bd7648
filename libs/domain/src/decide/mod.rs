//! Every decision about a session: an input and the state go in, events come out.
//!
//! A decision often leads to another (a run is lost, so its turn ends, so its goal pauses). Each event is therefore
//! folded into the state as it is emitted, through [`evolve`] alone. A refusal comes before the first event.

mod goal;
mod hook;
mod interaction;
mod job;
mod life;
mod report;
mod run;
mod task;
mod turn;

use std::sync::Arc;

pub use run::Claim;

use crate::{
    Accepted, Actor, Command, EndReason, Event, Hook, Life, Millis, Pane, PoolId, Recorded,
    Refusal, Report, RunClaimed, RunEnded, RunId, RunStopping, Seq, Session, SessionCreated,
    Settings, Stop, evolve,
};

const RESTORED: &str =
    "the database was restored from a backup, and this may have run since it was taken";

/// What a decision may know of the world.
#[derive(Clone, Copy, Debug, Default)]
pub struct Context {
    pub now: Millis,
    /// What the tenant may still spend this month, if it has a cap.
    pub usd_left: Option<f64>,
}

/// Carries out a caller's command.
pub fn command(
    state: &mut Option<Session>,
    command: Command,
    actor: &Actor,
    context: Context,
) -> Result<(Vec<Recorded>, Accepted), Refusal> {
    let creates = matches!(command, Command::Create { .. });
    match state.as_ref().map(|session| session.life) {
        Some(Life::Purged) if creates => return Err(Refusal::Purged),
        Some(Life::Purged) | None if !creates => return Err(Refusal::NoSession),
        _ => {}
    }
    let mut draft = Draft {
        state,
        context,
        events: Vec::new(),
    };
    let accepted = match command {
        Command::Create {
            title,
            settings,
            adapter_chosen,
            prompt,
        } => {
            let created = SessionCreated {
                title,
                owner: actor.name().into(),
                settings,
            };
            draft.create(created, adapter_chosen, prompt)?
        }
        Command::Cancel(_) | Command::Respond(..) if draft.session().settings.in_terminal() => {
            return Err(Refusal::InTerminal);
        }
        Command::SetTitle(title) => draft.set_title(&title),
        Command::Submit {
            prompt,
            origin,
            if_busy,
        } => Accepted::Turn(draft.submit(prompt, origin, if_busy)?),
        Command::Cancel(turn) => draft.cancel(turn)?,
        Command::Respond(id, response) => draft.respond(&id, response, actor)?,
        Command::StartJob { job, start_by } => draft.queue_job(job, start_by)?,
        Command::Stop => draft.stop_and_save(),
        Command::Archive => draft.archive(),
        Command::Unarchive => draft.unarchive(),
        Command::Destroy => draft.destroy(),
        Command::Purge => draft.purge(),
        Command::Recover => draft.recover(),
        Command::Expire { unchanged_since } => draft.expire(unchanged_since)?,
        Command::CreateGoal {
            objective,
            completion_criterion,
            budget,
            start,
        } => draft.create_goal(objective, completion_criterion, budget, start)?,
        Command::PauseGoal => draft.pause_goal()?,
        Command::ResumeGoal { start } => draft.resume_goal(start)?,
        Command::CancelGoal => draft.cancel_goal()?,
    };
    Ok((draft.events, accepted))
}

/// Records a hook from a terminal. `settings` are for a session that it is the first sign of, and `holder` is the
/// pane that holds that session, by [`Sighting::holder`].
pub fn hook(
    state: &mut Option<Session>,
    hook: Hook,
    settings: Arc<Settings>,
    holder: Option<&Pane>,
    actor: &Actor,
    context: Context,
) -> Result<Vec<Recorded>, Refusal> {
    let mut draft = Draft {
        state,
        context,
        events: Vec::new(),
    };
    draft.hook(hook, settings, actor.name())?;
    holder
        .iter()
        .for_each(|pane| draft.stamp(&pane.workspace_id));
    Ok(draft.events)
}

/// Answers a runner that wants to hold the session. `at_run_limit` is whether the tenant has all the runs it may.
pub fn claim(
    state: &mut Option<Session>,
    pool: &PoolId,
    claimed: RunClaimed,
    at_run_limit: bool,
    context: Context,
) -> (Vec<Recorded>, Claim) {
    let mut draft = Draft {
        state,
        context,
        events: Vec::new(),
    };
    let claim = draft.claim(pool, claimed, at_run_limit);
    (draft.events, claim)
}

/// Applies a run's next report. A run that no longer holds the session changes nothing.
pub fn report(
    state: &mut Option<Session>,
    run: &RunId,
    report: Report,
    context: Context,
) -> Vec<Recorded> {
    while_held(state, run, context, |draft| draft.report(report))
}

/// Gives up on a run whose lease has expired.
pub fn lease_expired(state: &mut Option<Session>, run: &RunId, context: Context) -> Vec<Recorded> {
    while_held(state, run, context, |draft| {
        draft.end_run(RunEnded::because(EndReason::Lost));
    })
}

/// Stops a run that has nothing to do, because its tenant needs the slot. See [`Agenda::to_make_room`].
pub fn make_room(state: &mut Option<Session>, context: Context) -> Vec<Recorded> {
    let mut draft = Draft {
        state,
        context,
        events: Vec::new(),
    };
    if draft
        .state
        .as_ref()
        .and_then(Session::agenda)
        .is_some_and(|agenda| agenda.idle_since.is_some())
    {
        draft.emit(Event::RunStopping(RunStopping { files: Stop::Save }));
    }
    draft.events
}

/// Closes the interactions, jobs and terminal turns whose time is up.
pub fn deadlines(state: &mut Option<Session>, context: Context) -> Vec<Recorded> {
    let mut draft = Draft {
        state,
        context,
        events: Vec::new(),
    };
    if draft.state.is_some() {
        draft.expire_interactions();
        draft.expire_jobs();
        draft.expire_terminal_turn();
    }
    draft.events
}

fn while_held(
    state: &mut Option<Session>,
    run: &RunId,
    context: Context,
    decide: impl FnOnce(&mut Draft),
) -> Vec<Recorded> {
    let mut draft = Draft {
        state,
        context,
        events: Vec::new(),
    };
    if draft
        .state
        .as_ref()
        .is_some_and(|session| session.is_held_by(run))
    {
        decide(&mut draft);
    }
    draft.events
}

/// A decision in progress.
struct Draft<'a> {
    state: &'a mut Option<Session>,
    context: Context,
    events: Vec<Recorded>,
}

impl Draft<'_> {
    fn session(&self) -> &Session {
        self.state
            .as_ref()
            .expect("only creation runs without a session")
    }

    fn emit(&mut self, event: Event) {
        let head = self.state.as_ref().map_or(Seq(0), |session| session.head);
        let recorded = Recorded {
            seq: head.next(),
            time: self.context.now,
            event,
        };
        evolve(self.state, &recorded);
        self.events.push(recorded);
    }

    fn check_open(&self) -> Result<(), Refusal> {
        match self.session().life {
            Life::Live if self.session().archived => Err(Refusal::Archived),
            Life::Live if self.session().settings.in_terminal() => Err(Refusal::InTerminal),
            Life::Live => Ok(()),
            Life::Destroyed => Err(Refusal::Destroyed),
            Life::Purged => Err(Refusal::NoSession),
        }
    }
}

impl Context {
    fn check_spending(self) -> Result<(), Refusal> {
        if self.usd_left.is_some_and(|left| left <= 0.0) {
            Err(Refusal::SpendingCap)
        } else {
            Ok(())
        }
    }
}
