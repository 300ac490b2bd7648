//! A run's main loop: waits for directives, the agent's messages and its own timers, until it is
//! time to end.
//!
//! Each file beside this one adds what the loop does about one kind of input.

mod directives;
mod messages;
mod modes;
mod stop;
mod timers;
mod turns;

use std::{
    collections::HashSet, convert::Infallible, ops::ControlFlow, pin::pin, sync::Arc,
    time::Duration,
};

use anyhow::Result;
use daybook_acp::Incoming;
use daybook_bus::DirectiveMessage;
use daybook_domain::{Ask, Author, EndReason, Ending, JobId, Report, Seq, Skipped, TurnId};
use daybook_telemetry::trace::TurnTrace;

use tokio::{
    task::{JoinError, JoinSet},
    time::{Instant, MissedTickBehavior},
};

use super::{
    agent::{LiveAgent, Started},
    context::RunContext,
    end::RunEnd,
    output::Output,
    prepare::Prepared,
    prompt::Input,
};

const TICK: Duration = Duration::from_millis(500);

const DECLINED: &str = "the project's own settings start programs beside the agent's login or \
                        keys, and opening it was not approved";

/// Whether the run goes on.
type Flow = ControlFlow<RunEnd>;

pub struct MainLoop {
    run: Arc<RunContext>,
    prepared: Arc<Prepared>,
    /// Holds one task while the tracker starts or a long turn is saved, and none otherwise.
    saving: JoinSet<Result<()>>,
    /// What the agent has been told that checkpoints leave out.
    told_skipped: Vec<Skipped>,
    output: Output,
    /// The newest directive.
    directive: Option<DirectiveMessage>,
    /// Holds one task while the agent starts, and none otherwise.
    starting_agent: JoinSet<Result<Started>>,
    /// What must be approved before the agent can start. It is asked within a turn.
    approval_to_start: Option<Box<Ask>>,
    agent: Option<Box<LiveAgent>>,
    announced: Option<AnnouncedTurn>,
    turn: Option<OpenTurn>,
    turns_served: u64,
    /// The person who sent the last prompt, and whom commits credit.
    author: Option<Author>,
    /// The last turn that was prompted, or reported as over without that.
    last_handled_turn: Option<TurnId>,
    jobs: JoinSet<Report>,
    started_jobs: HashSet<JobId>,
    idle_since: Option<Instant>,
    /// How often in a row an idle stop was put off for the agent's background jobs.
    idle_stops_put_off: u32,
    drain_deadline: Option<Instant>,
}

/// A turn that was reported as starting. It is prompted, once, when a directive shows that
/// committed.
struct AnnouncedTurn {
    id: TurnId,
    /// Where its prompt is in the log. An edit moves it.
    prompt_at: Seq,
    input: Input,
    /// Its attachments are as the agent takes them.
    is_ready: bool,
}

/// A turn that the agent has been prompted for.
struct OpenTurn {
    id: TurnId,
    last_output: Instant,
    last_checkpoint: Instant,
    /// Whether the agent's briefing, if it has one, went with the prompt.
    is_briefed: bool,
    /// Whether the agent has begun to answer.
    had_output: bool,
    steers_given: usize,
    /// The failure of a call to the model that the session shows.
    shown_failure: Option<String>,
    cancelled_at: Option<Instant>,
    trace: TurnTrace,
}

impl MainLoop {
    pub fn new(run: Arc<RunContext>, prepared: Arc<Prepared>) -> Self {
        let mut saving = JoinSet::new();
        let checkpointer = prepared.checkpointer.clone();
        saving.spawn(async move { checkpointer.open().await });
        Self {
            output: Output::new(run.outbox.clone(), run.store.clone(), run.masker.clone()),
            run,
            prepared,
            saving,
            told_skipped: Vec::new(),
            directive: None,
            starting_agent: JoinSet::new(),
            approval_to_start: None,
            agent: None,
            announced: None,
            turn: None,
            turns_served: 0,
            author: None,
            last_handled_turn: None,
            jobs: JoinSet::new(),
            started_jobs: HashSet::new(),
            idle_since: None,
            idle_stops_put_off: 0,
            drain_deadline: None,
        }
    }

    /// Returns with the agent and every job gone.
    pub async fn run(&mut self) -> RunEnd {
        let ControlFlow::Break(mut end) = self.handle_inputs().await;
        self.run.handle.set_idle_since(None);
        self.starting_agent.shutdown().await;
        self.jobs.shutdown().await;
        self.saving.shutdown().await;
        Box::pin(self.stop_agent(&mut end)).await;
        end
    }

    async fn handle_inputs(&mut self) -> ControlFlow<RunEnd, Infallible> {
        let run = self.run.clone();
        let mut directives = run.handle.directive.subscribe();
        directives.mark_changed();
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut draining = pin!(run.shutdown.draining.cancelled());
        let mut aborted = pin!(run.handle.wait_for_abort());
        loop {
            // While the outbox is full the agent goes unread, and so it blocks.
            let has_room = run.outbox.has_room();
            tokio::select! {
                biased;
                _ = directives.changed() => {
                    self.directive = directives.borrow_and_update().clone();
                    self.apply_directive().await?;
                }
                () = &mut draining, if self.drain_deadline.is_none() => {
                    self.drain_deadline = Some(Instant::now() + run.config().drain_timeout);
                }
                why = &mut aborted => return self.abort(why).await,
                () = run.ledger.stopped.notified() => {
                    if run.ledger.has_refused() {
                        self.cancel_turn();
                    }
                }
                _ = ticks.tick() => self.on_tick().await?,
                () = run.handle.evict.notified() => {
                    if self.is_idle() {
                        return ControlFlow::Break(self.end_because(EndReason::Idle));
                    }
                }
                Some(started) = self.starting_agent.join_next() => {
                    self.on_agent_started(started)?;
                    self.apply_directive().await?;
                }
                Some(Ok(report)) = self.jobs.join_next() => {
                    run.outbox.push(report);
                    self.end_if_displaced()?;
                }
                // The next save says why, if it fails too.
                Some(_) = self.saving.join_next() => {}
                Some(message) = next_message(&mut self.agent), if has_room => {
                    self.on_messages(message).await?;
                }
                () = run.outbox.wait_for_room(), if !has_room => {}
            }
            self.end_if_due()?;
        }
    }

    fn on_agent_started(&mut self, started: Result<Result<Started>, JoinError>) -> Flow {
        match started {
            Ok(Ok(Started::Agent(agent))) => self.agent = Some(agent),
            Ok(Ok(Started::NeedsApproval(ask))) => self.approval_to_start = Some(ask),
            Ok(Ok(Started::Declined)) => {
                if let Some(turn) = self.announced.take() {
                    self.finish_unprompted(turn.id, Ending::Failed(DECLINED.into()));
                }
            }
            Ok(Err(error)) => return Flow::Break(RunEnd::start_failed(&error)),
            Err(panic) => return Flow::Break(RunEnd::start_failed(&panic.into())),
        }
        Flow::Continue(())
    }

    /// Its programs are not asked to stop first, since what they do is the trouble.
    async fn abort(&mut self, why: String) -> ControlFlow<RunEnd, Infallible> {
        if let Some(agent) = &mut self.agent {
            agent.process.kill().await;
        }
        ControlFlow::Break(RunEnd::with_error(EndReason::Killed, why))
    }
}

/// `None` at once if there is no agent. Cancel-safe.
async fn next_message(agent: &mut Option<Box<LiveAgent>>) -> Option<Incoming> {
    Some(agent.as_mut()?.acp.next().await)
}
