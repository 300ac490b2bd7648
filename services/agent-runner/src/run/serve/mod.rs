//! A run's main loop: waits for directives, output and its own clocks, until it is time to leave.

mod directives;
mod replies;

use std::{collections::HashSet, ops::ControlFlow, sync::Arc, time::Duration};

use anyhow::Result;
use daybook_acp::{Error, Incoming};
use daybook_bus::DirectiveMessage;
use daybook_domain::{EndReason, JobId, Report, TurnId};
use daybook_telemetry::trace::TurnTrace;
use futures::future::OptionFuture;
use tokio::{
    task::JoinSet,
    time::{Instant, MissedTickBehavior, timeout},
};

use self::directives::Input;
use crate::{
    lock,
    run::{
        Checkpointer, Leaving,
        agent::{LiveAgent, STOP_STEP},
        output::Output,
        place::Place,
    },
};

const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(500);

/// Whether the run goes on.
type Flow = ControlFlow<Leaving>;

pub struct Server {
    place: Arc<Place>,
    checkpointer: Arc<Checkpointer>,
    output: Output,
    order: Option<DirectiveMessage>,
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
            let heard: OptionFuture<_> = self
                .agent
                .as_mut()
                .filter(|_| has_room)
                .map(|agent| agent.acp.next())
                .into();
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

    async fn watch_clocks(&mut self) -> Flow {
        let (config, now) = (&self.place.supplier.runner.config.runner, Instant::now());
        let Some(agent) = &self.agent else {
            return Flow::Continue(());
        };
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
        let offence = if turn
            .cancelled_at
            .is_some_and(|cancelled| now - cancelled >= CANCEL_TIMEOUT)
        {
            format!("ignored the cancel for {CANCEL_TIMEOUT:?}, and was killed")
        } else if now - turn.last_output >= config.silence_timeout {
            format!(
                "was silent for {:?} (runner.silence_timeout), and was killed",
                config.silence_timeout
            )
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
        let stopped = self
            .order
            .as_ref()
            .is_some_and(|order| order.directive.stop.is_some());
        let runner = &self.place.supplier.runner;
        let reason = match self.drain_deadline {
            _ if stopped && !in_turn => EndReason::Stopped,
            Some(deadline)
                if now >= deadline
                    || runner.hurry.is_cancelled()
                    || !in_turn && self.jobs.is_empty() =>
            {
                EndReason::Drained
            }
            _ if self
                .idle_since
                .is_some_and(|since| now - since >= runner.config.runner.idle_timeout) =>
            {
                EndReason::Idle
            }
            _ => return Flow::Continue(()),
        };
        Flow::Break(Leaving::from(reason))
    }

    fn is_idle(&self) -> bool {
        let nothing_ordered = self
            .order
            .as_ref()
            .is_some_and(|order| order.directive.turn.is_none() && order.directive.jobs.is_empty());
        nothing_ordered
            && self.turn.is_none()
            && self
                .agent
                .iter()
                .all(|agent| agent.acp.open_asks().next().is_none())
    }

    /// Politely first: a cancel, `session/close`, the end of its input, SIGTERM, and then SIGKILL. What the agent
    /// says meanwhile is kept. A turn that is still open ends with the run, after the last checkpoint.
    async fn stop_agent(&mut self, reason: EndReason) {
        if !matches!(reason, EndReason::Exited | EndReason::StartFailed) {
            if self.turn.is_some() {
                self.cancel();
                self.listen_until(|incoming| matches!(incoming, Incoming::TurnEnd(_)))
                    .await;
            }
            if let Some(request) = self
                .agent
                .as_mut()
                .and_then(|agent| agent.acp.close_session())
            {
                self.listen_until(
                    |incoming| matches!(incoming, Incoming::Reply(id, _) if *id == request),
                )
                .await;
            }
            self.agent
                .iter_mut()
                .for_each(|agent| agent.acp.close_stdin());
            if !self.listen_until(|_| false).await {
                self.agent
                    .iter()
                    .for_each(|agent| agent.process.terminate());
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
