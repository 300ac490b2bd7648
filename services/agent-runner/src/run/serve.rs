//! A run's main loop: follows its directives, prompts the agent, and passes on what the agent says.

use std::{collections::HashSet, ops::ControlFlow, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use daybook_acp::{Error, Incoming, Tokens, TurnEnd};
use daybook_bus::{Order, Shelf};
use daybook_domain::*;
use daybook_telemetry::trace::TurnTrace;
use futures::future::OptionFuture;
use tokio::{
    task::JoinSet,
    time::{Instant, MissedTickBehavior, timeout},
};

use super::{
    Checkpointer, Leaving,
    agent::{self, LiveAgent, STOP_STEP},
    jobs,
    output::Output,
    place::Place,
};
use crate::{goal_tool::DECLARATION_FILE, lock};

const CANCEL_PATIENCE: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(500);

/// Whether the run goes on.
type Flow = ControlFlow<Leaving>;

pub struct Server {
    place: Arc<Place>,
    checkpointer: Arc<Checkpointer>,
    output: Output,
    order: Option<Order>,
    starting: JoinSet<Result<LiveAgent>>,
    agent: Option<LiveAgent>,
    /// The turn that was reported as starting. It is prompted, once, when a directive shows that committed.
    announced: Option<(TurnId, Input)>,
    turn: Option<Turn>,
    turns_served: u64,
    /// The last turn that was prompted, or reported as over without that.
    answered: Option<TurnId>,
    jobs: JoinSet<Report>,
    begun_jobs: HashSet<JobId>,
    idle_since: Option<Instant>,
    drain_deadline: Option<Instant>,
}

/// A prompt as it goes to the agent.
struct Input {
    blocks: Vec<Fields>,
    traceparent: Option<String>,
}

struct Turn {
    id: TurnId,
    last_output: Instant,
    last_checkpoint: Instant,
    said_something: bool,
    cancelled_at: Option<Instant>,
    trace: TurnTrace,
}

impl Server {
    pub fn new(place: Arc<Place>, checkpointer: Arc<Checkpointer>) -> Self {
        Self {
            output: Output::new(place.clone()),
            place,
            checkpointer,
            order: None,
            starting: JoinSet::new(),
            agent: None,
            announced: None,
            turn: None,
            turns_served: 0,
            answered: None,
            jobs: JoinSet::new(),
            begun_jobs: HashSet::new(),
            idle_since: None,
            drain_deadline: None,
        }
    }

    /// Returns with the agent and every job gone.
    pub async fn serve(mut self) -> Leaving {
        let ControlFlow::Break(leaving) = self.work().await;
        *lock(&self.place.supplier.run.idle_since) = None;
        self.starting.shutdown().await;
        self.jobs.shutdown().await;
        Box::pin(self.stop_agent(leaving.reason)).await;
        leaving
    }

    async fn work(&mut self) -> ControlFlow<Leaving, std::convert::Infallible> {
        let place = self.place.clone();
        let (runner, run, outbox) = (&place.supplier.runner, &place.supplier.run, &place.outbox);
        let mut orders = run.orders.subscribe();
        orders.mark_changed();
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut draining = std::pin::pin!(runner.draining.cancelled());
        loop {
            let has_room = outbox.has_room();
            let heard: OptionFuture<_> = self.agent.as_mut().filter(|_| has_room).map(|agent| agent.acp.next()).into();
            tokio::select! {
                biased;
                _ = orders.changed() => {
                    self.order = orders.borrow_and_update().clone();
                    self.obey().await?;
                }
                () = &mut draining, if self.drain_deadline.is_none() => {
                    self.drain_deadline = Some(Instant::now() + runner.config.runner.drain_timeout);
                }
                _ = ticks.tick() => self.watch_clocks().await?,
                () = run.evict.notified() => {
                    if self.is_idle() {
                        return ControlFlow::Break(EndReason::Idle.into());
                    }
                }
                Some(started) = self.starting.join_next() => {
                    match started.map_err(anyhow::Error::from).flatten() {
                        Ok(agent) => self.agent = Some(agent),
                        Err(error) => return ControlFlow::Break(Leaving::after(EndReason::StartFailed, format!("{error:#}"))),
                    }
                    self.obey().await?;
                }
                Some(Ok(report)) = self.jobs.join_next() => {
                    outbox.push(report);
                    self.checkpointer.request();
                }
                Some(incoming) = heard => self.hear_all(incoming).await?,
                () = outbox.room(), if !has_room => {}
            }
            self.leave_if_due()?;
        }
    }

    /// Brings about what the newest directive states.
    async fn obey(&mut self) -> Flow {
        let Some(Order { directive, prompt }) = self.order.clone() else { return Flow::Continue(()) };
        if let Some(agent) = &mut self.agent {
            directive.answers.iter().for_each(|(request, answer)| agent.acp.answer(*request, answer));
        }
        self.begun_jobs.retain(|id| directive.jobs.iter().any(|job| job.id == *id));
        for OpenJob { id, job, started, .. } in directive.jobs {
            if !started && self.drain_deadline.is_none() {
                self.place.outbox.push(Report::JobStarting(id));
            } else if started && self.begun_jobs.insert(id) {
                self.jobs.spawn(jobs::run(self.place.clone(), id, job));
            }
        }

        let announced = self.announced.take().filter(|(id, _)| directive.turn.is_some_and(|(turn, _)| turn == *id));
        match (directive.turn, announced) {
            (Some((id, Stage::Offered(_))), announced) => return self.announce(id, announced, prompt).await,
            (Some((id, Stage::Started)), Some((_, input))) => self.prompt(id, input),
            // It was cancelled, or overtaken and then let start after all, when its prompt was no longer here.
            (Some((id, Stage::Started | Stage::Cancelling)), _) if self.answered != Some(id) => {
                self.answered = Some(id);
                let ending = Ending::Interrupted("it never reached the agent".into());
                self.place.outbox.push(Report::Finished { turn: id, ending, usage: Usage::default() });
            }
            (Some((id, Stage::Cancelling)), None) if self.output.turn == Some(id) => self.cancel(),
            (Some((_, Stage::Started | Stage::Cancelling)), _) | (None, _) => {}
        }
        Flow::Continue(())
    }

    /// Says that the turn could start. It is said again for each directive that still offers it, in case another
    /// turn was ahead of it when the first report arrived.
    async fn announce(&mut self, id: TurnId, announced: Option<(TurnId, Input)>, prompt: Option<Prompt>) -> Flow {
        if announced.is_none() && self.drain_deadline.is_some() {
            return Flow::Continue(());
        }
        if self.agent.is_none() {
            if self.starting.is_empty() {
                self.starting.spawn(agent::start(self.place.clone()));
            }
            return Flow::Continue(());
        }
        self.announced = match announced {
            Some(announced) => Some(announced),
            None => match read_prompt(&self.place, prompt).await {
                Ok(input) => Some((id, input)),
                Err(error) => {
                    return Flow::Break(Leaving::after(
                        EndReason::StartFailed,
                        format!("cannot read the prompt: {error:#}"),
                    ));
                }
            },
        };
        self.place.outbox.push(Report::Starting(id));
        Flow::Continue(())
    }

    fn prompt(&mut self, id: TurnId, Input { blocks, traceparent }: Input) {
        let Some(agent) = &mut self.agent else { return };
        let (history, instructions) = agent.briefing.clone().unwrap_or_default();
        let has_caught_up = history.is_none();
        self.output.end_message();
        (self.output.turn, self.answered) = (Some(id), Some(id));
        self.place.inside.remove(Path::new(DECLARATION_FILE));
        agent.acp.prompt(&history.into_iter().chain(blocks).chain(instructions).collect::<Vec<_>>());
        if has_caught_up {
            self.note_agent_session();
        }
        let now = Instant::now();
        let (adapter, session) = (&self.place.assignment.settings.adapter, &self.place.supplier.run.session.id);
        let trace = TurnTrace::start(adapter, session, id, traceparent.as_deref());
        self.turn =
            Some(Turn { id, trace, last_output: now, last_checkpoint: now, said_something: false, cancelled_at: None });
    }

    /// The agent has shown that it took a prompt, and the briefing with it.
    fn note_briefed(&mut self) {
        if self.agent.as_mut().and_then(|agent| agent.briefing.take()).is_some() {
            self.note_agent_session();
        }
    }

    /// Until the agent's session holds the conversation, checkpoints keep the old one.
    fn note_agent_session(&self) {
        let Some(agent) = &self.agent else { return };
        self.checkpointer.note(|progress| {
            progress.notes.session_id = Some(agent.acp.session_id().into());
            progress.notes.cwd = Some(self.place.jail.cwd.to_string_lossy().into());
        });
    }

    /// A state that loads and then cannot be prompted would fail every turn from now on, so the next run goes without.
    fn distrust_state(&self, error: &Error) -> bool {
        let is_suspect = self.turns_served == 0
            && !error.is_about_access()
            && self.agent.as_ref().is_some_and(|agent| agent.resumed)
            && self.turn.as_ref().is_some_and(|turn| !turn.said_something && turn.cancelled_at.is_none());
        if is_suspect {
            self.checkpointer.note(|progress| progress.notes.session_id = None);
        }
        is_suspect
    }

    fn cancel(&mut self) {
        if let Some((turn, agent)) =
            self.turn.as_mut().filter(|turn| turn.cancelled_at.is_none()).zip(self.agent.as_mut())
        {
            turn.cancelled_at = Some(Instant::now());
            agent.acp.cancel();
        }
    }

    /// Hears `first`, and all that was read along with it.
    async fn hear_all(&mut self, first: Incoming) -> Flow {
        self.agent.iter().for_each(|agent| agent.logins.take_refreshes());
        self.turn.iter_mut().for_each(|turn| turn.last_output = Instant::now());
        let mut next = Some(first);
        while let Some(incoming) = next {
            match incoming {
                Incoming::TurnEnd(end) => self.end_turn(end).await?,
                Incoming::Gone(error) => return self.give_up(error).await,
                other => self.pass_on(other).await,
            }
            next = self.agent.as_mut().and_then(|agent| agent.acp.buffered());
        }
        Flow::Continue(())
    }

    async fn pass_on(&mut self, incoming: Incoming) {
        let is_substance = !matches!(incoming, Incoming::Update(UpdateKind::Other | UpdateKind::Usage, _));
        if is_substance && self.turn.is_some() {
            self.note_briefed();
        }
        if let Some(turn) = &mut self.turn {
            turn.said_something |= is_substance;
            match &incoming {
                Incoming::Update(UpdateKind::ToolCall, call) => turn.trace.tool_called(call),
                Incoming::Update(UpdateKind::ToolUpdate, update) => turn.trace.tool_updated(update),
                _ => {}
            }
        }
        match incoming {
            Incoming::Text(chunk) => self.output.text(chunk),
            Incoming::Reasoning(chunk) => self.output.reasoning(chunk),
            Incoming::Update(kind, fields) => self.output.update(kind, fields).await,
            Incoming::Ask(request, ask) => {
                let others =
                    self.agent.iter().flat_map(|agent| agent.acp.open_asks()).filter(|open| *open != request).collect();
                self.output.ask(request, others, ask).await;
            }
            Incoming::Withdrawn(request) => self.place.outbox.push(Report::Withdrawn(request)),
            Incoming::Fault(reason) => self.place.fault("acp", &reason),
            Incoming::TurnEnd(_) | Incoming::Reply(..) | Incoming::Gone(_) => {}
        }
    }

    async fn end_turn(&mut self, TurnEnd { stop_reason, tokens }: TurnEnd) -> Flow {
        let error = match stop_reason {
            Ok(reason) => {
                if reason != "cancelled" {
                    self.note_briefed();
                }
                self.finish(Ending::Stopped(self.place.masker().text(&reason)), tokens);
                return Flow::Continue(());
            }
            Err(error) => error,
        };
        let state_is_bad = self.distrust_state(&error);
        let Some(agent) = &mut self.agent else { return Flow::Continue(()) };
        let explanation = agent.explain(&self.place, &error).await;
        self.finish(Ending::Failed(self.place.supplier.run.stderr.brief(&explanation)), tokens);
        if !state_is_bad {
            return Flow::Continue(());
        }
        Flow::Break(Leaving::after(
            EndReason::Killed,
            "the agent failed its first prompt after a restore; the next gets a transcript",
        ))
    }

    /// Fails the turn at once, and ends the run.
    async fn give_up(&mut self, error: Error) -> Flow {
        self.distrust_state(&error);
        let Some(agent) = &mut self.agent else { return Flow::Continue(()) };
        let (explanation, tokens) = (agent.explain(&self.place, &error).await, agent.acp.tokens());
        agent.process.kill().await;
        let reason = match error {
            // Counted, or an agent that always exits just after it starts would be started for ever.
            _ if self.turns_served == 0 && self.turn.is_none() => EndReason::StartFailed,
            Error::Closed => EndReason::Exited,
            Error::Broke(_) | Error::Refused { .. } => EndReason::Killed,
        };
        self.finish(Ending::Failed(self.place.supplier.run.stderr.brief(&explanation)), tokens);
        Flow::Break(Leaving::after(reason, explanation))
    }

    fn finish(&mut self, ending: Ending, tokens: Tokens) {
        let Some(Turn { id, trace, .. }) = self.close_turn() else { return };
        let declared = self.place.inside.read(Path::new(DECLARATION_FILE));
        if let Some(Declaration { status, reason }) = declared.and_then(|file| serde_json::from_slice(&file).ok()) {
            self.place.inside.remove(Path::new(DECLARATION_FILE));
            self.place
                .outbox
                .push(Report::Declared(Declaration { status, reason: self.place.supplier.run.stderr.brief(&reason) }));
        }
        let usage = tokens.priced(self.agent.as_ref().and_then(|agent| agent.price.as_ref()));
        trace.end(usage, matches!(ending, Ending::Failed(_)));
        self.place.outbox.push(Report::Finished { turn: id, ending, usage });
        self.checkpointer.request();
    }

    /// From here on, checkpoints cover the turn.
    fn close_turn(&mut self) -> Option<Turn> {
        self.output.end_message();
        let turn = self.turn.take()?;
        self.output.turn = None;
        self.turns_served += 1;
        let cost = self.agent.as_ref().and_then(|agent| agent.acp.session_cost());
        self.checkpointer.note(|progress| (progress.covers, progress.notes.cost_usd) = (Some(turn.id), cost));
        Some(turn)
    }

    async fn watch_clocks(&mut self) -> Flow {
        let (config, now) = (&self.place.supplier.runner.config.runner, Instant::now());
        let Some(agent) = &self.agent else { return Flow::Continue(()) };
        agent.logins.exchange();
        let Some(turn) = &mut self.turn else {
            self.output.end_message();
            return Flow::Continue(());
        };
        // The agent is not to blame while it is suspended or unread, or waits for a person.
        let held_up = self.place.supplier.run.is_suspended() || !self.place.outbox.has_room();
        if held_up || agent.acp.open_asks().next().is_some() {
            turn.last_output = now;
        }
        if self.place.supplier.run.is_suspended() {
            turn.cancelled_at = turn.cancelled_at.map(|_| now);
        }
        if now - turn.last_checkpoint >= config.checkpoint_interval {
            turn.last_checkpoint = now;
            self.checkpointer.request();
        }
        let offence = if turn.cancelled_at.is_some_and(|cancelled| now - cancelled >= CANCEL_PATIENCE) {
            format!("ignored the cancel for {CANCEL_PATIENCE:?}, and was killed")
        } else if now - turn.last_output >= config.silence_timeout {
            format!("was silent for {:?} (runner.silence_timeout), and was killed", config.silence_timeout)
        } else {
            return Flow::Continue(());
        };
        self.give_up(Error::Broke(offence)).await
    }

    /// Ends the run if it has been told to and can, or has been idle for too long.
    fn leave_if_due(&mut self) -> Flow {
        let (now, idle) = (Instant::now(), self.is_idle());
        if idle != self.idle_since.is_some() {
            self.idle_since = idle.then_some(now);
            *lock(&self.place.supplier.run.idle_since) = self.idle_since;
        }
        let in_turn = self.turn.is_some() || self.announced.is_some();
        let stopped = self.order.as_ref().is_some_and(|order| order.directive.stop.is_some());
        let runner = &self.place.supplier.runner;
        let reason = match self.drain_deadline {
            _ if stopped && !in_turn => EndReason::Stopped,
            Some(deadline) if now >= deadline || runner.hurry.is_cancelled() || !in_turn && self.jobs.is_empty() => {
                EndReason::Drained
            }
            _ if self.idle_since.is_some_and(|since| now - since >= runner.config.runner.idle_timeout) => {
                EndReason::Idle
            }
            _ => return Flow::Continue(()),
        };
        Flow::Break(Leaving::from(reason))
    }

    fn is_idle(&self) -> bool {
        let nothing_ordered =
            self.order.as_ref().is_some_and(|order| order.directive.turn.is_none() && order.directive.jobs.is_empty());
        nothing_ordered && self.turn.is_none() && self.agent.iter().all(|agent| agent.acp.open_asks().next().is_none())
    }

    /// Politely first: a cancel, `session/close`, the end of its input, SIGTERM, and then SIGKILL. What the agent
    /// says meanwhile is kept. A turn that is still open ends with the run, after the last checkpoint.
    async fn stop_agent(&mut self, reason: EndReason) {
        if !matches!(reason, EndReason::Exited | EndReason::StartFailed) {
            if self.turn.is_some() {
                self.cancel();
                self.listen_until(|incoming| matches!(incoming, Incoming::TurnEnd(_))).await;
            }
            if let Some(request) = self.agent.as_mut().and_then(|agent| agent.acp.close_session()) {
                self.listen_until(|incoming| matches!(incoming, Incoming::Reply(id, _) if *id == request)).await;
            }
            self.agent.iter_mut().for_each(|agent| agent.acp.close_stdin());
            if !self.listen_until(|_| false).await {
                self.agent.iter().for_each(|agent| agent.process.terminate());
                self.listen_until(|_| false).await;
            }
        }
        if let Some(agent) = &mut self.agent {
            agent.process.kill().await;
        }
        self.close_turn();
        self.agent = None;
    }

    /// Returns whether that, or the agent's end, came in time.
    async fn listen_until(&mut self, awaited: impl Fn(&Incoming) -> bool) -> bool {
        let outbox = self.place.outbox.clone();
        let listen = async {
            while let Some(agent) = &mut self.agent {
                outbox.room().await;
                match agent.acp.next().await {
                    Incoming::Gone(_) => return,
                    incoming if awaited(&incoming) => return,
                    incoming => self.pass_on(incoming).await,
                }
            }
        };
        timeout(STOP_STEP, listen).await.is_ok()
    }
}

async fn read_prompt(place: &Place, prompt: Option<Prompt>) -> Result<Input> {
    let Prompt { input, blob, traceparent } = prompt.context("it did not come with its turn")?;
    let Some(blob) = blob else { return Ok(Input { blocks: serde_json::from_str(input.text())?, traceparent }) };
    let mut payload = Vec::new();
    place.supplier.download(Shelf::Payload, &blob, &mut payload).await?;
    Ok(Input {
        blocks: serde_json::from_slice::<Fields>(&payload)?.get("input").context("its blob has no input")?,
        traceparent,
    })
}
