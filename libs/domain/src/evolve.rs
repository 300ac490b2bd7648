//! How each event changes a session. Events are facts, so nothing here can refuse one.

use std::sync::Arc;

use crate::{
    Answer, DailyUsage, Decision, EndReason, Event, Goal, GoalStatus, Interaction, InteractionKind,
    InteractionResolved, JobFailed, JobQueued, JobRef, Life, Millis, OpenJob, Origin, Outcome,
    PastRun, QueuedTurn, Recorded, Run, RunClaimed, RunningTurn, Seq, Session, SessionPurged,
    Settings, ShellRan, Stop, TurnEnded, TurnId, TurnQueued, TurnRef, Usage, WorkspacePushed,
    limit,
};

/// Folds one event into the state. A log that has not begun is `None`.
pub fn evolve(state: &mut Option<Session>, recorded: &Recorded) {
    match (&recorded.event, state.as_ref()) {
        (Event::SessionCreated(created), None) => {
            *state = Some(Session::new(
                created.owner.clone(),
                created.settings.clone(),
                recorded.time,
            ));
        }
        (Event::SessionPurged(purged), _) => *state = Some(tombstone(purged, recorded.time)),
        _ => {}
    }
    let Some(session) = state else { return };
    session.head = recorded.seq;
    session
        .turn
        .iter_mut()
        .for_each(|turn| turn.last_heard = recorded.time);
    if !recorded.event.is_output() {
        session.changed = recorded.seq;
        // A turn starts right after it is queued or another ends. Leaving the time alone spares every index on it.
        if !matches!(recorded.event, Event::TurnStarted(_)) {
            session.updated_at = recorded.time;
        }
    }
    apply(session, recorded);
}

fn apply(session: &mut Session, Recorded { seq, time, event }: &Recorded) {
    match event {
        Event::SessionCreated(created) => {
            session.life = Life::Live;
            session.archived = false;
            session.title.clone_from(&created.title);
            session.owner.clone_from(&created.owner);
            session.settings = created.settings.clone();
        }
        Event::SessionUpdated(update) => {
            session.title = update.title.clone().or(session.title.take());
            session.archived = update.archived.unwrap_or(session.archived);
            if update.workspace_id.is_some() {
                Arc::make_mut(&mut session.settings)
                    .workspace_id
                    .clone_from(&update.workspace_id);
            }
        }
        Event::SessionArchived(_) => session.archived = true,
        Event::SessionDestroyed(_) => {
            session.life = Life::Destroyed;
            session.first_turn = session.next_turn;
            session.has_history = false;
            session.checkpoint = None;
            session.past_run = None;
            session.unsaved_turns.clear();
        }

        Event::RunClaimed(RunClaimed { run_id, runner }) => {
            session.run = Some(Run {
                id: run_id.clone(),
                runner: runner.clone(),
                since: *time,
                stop: None,
            });
        }
        Event::RunStopping(stopping) => session
            .run
            .iter_mut()
            .for_each(|run| run.stop = Some(stopping.files)),
        Event::RunEnded(ended) => {
            let kept = session
                .run
                .take()
                .filter(|run| run.stop != Some(Stop::Discard));
            session.past_run = kept.map(|run| PastRun {
                id: run.id,
                ended: *seq,
            });
            session.interactions.clear();
            session.failed_starts += u32::from(ended.reason == EndReason::StartFailed);
        }
        Event::CheckpointSaved(checkpoint) => {
            let covered = session
                .unsaved_turns
                .iter()
                .position(|id| Some(*id) == checkpoint.turn_id);
            session
                .unsaved_turns
                .drain(..covered.map_or(0, |last| last + 1));
            session.checkpoint = Some(checkpoint.clone());
        }

        Event::TurnQueued(queued) => enqueue(session, queued, *seq, *time),
        Event::TurnStarted(TurnRef { turn_id }) => start_turn(session, *turn_id, *time),
        Event::TurnCancelling(_) => session
            .turn
            .iter_mut()
            .for_each(|turn| turn.cancelling = true),
        Event::TurnEnded(ended) => end_turn(session, ended, *time),
        Event::Text(delta) => {
            running(session, delta.turn_id).for_each(|turn| turn.note_text(&delta.text));
        }
        Event::ToolCalled(call) => {
            running(session, call.get("turn_id")).for_each(|turn| turn.note_tool_call(call));
        }
        Event::ToolUpdated(update) => session
            .turn
            .iter_mut()
            .for_each(|turn| turn.note_tool_update(update)),
        Event::UsageUpdated(update) => running(session, update.get("turn_id"))
            .for_each(|turn| turn.cost_usd = update.get("turnCostUsd").or(turn.cost_usd)),

        Event::InteractionOpened(opened) => {
            session
                .interactions
                .retain(|old| old.answer.is_none() || opened.outstanding.contains(&old.request));
            session.interactions_opened += 1;
            session.interactions.push(Interaction {
                id: opened.id.clone(),
                kind: opened.kind,
                request: opened.request,
                seq: *seq,
                options: opened.options.clone(),
                deadline: opened.deadline,
                answer: None,
            });
        }
        Event::InteractionResolved(InteractionResolved {
            id,
            decision,
            option_id,
            answer,
            ..
        }) => {
            let answer = Answer {
                decision: *decision,
                option_id: option_id.clone(),
                content: answer.clone(),
            };
            if let Some(interaction) = session.interactions.iter_mut().find(|open| open.id == *id) {
                interaction.answer = Some(answer);
                session.refused_approvals += u32::from(
                    (interaction.kind, *decision)
                        == (InteractionKind::Approval, Decision::Rejected),
                );
            }
        }

        Event::JobQueued(JobQueued {
            job_id,
            job,
            start_by,
        }) => {
            session.next_job = job_id.next();
            session.jobs.push(OpenJob {
                id: *job_id,
                job: job.clone(),
                started: false,
                start_by: *start_by,
            });
        }
        Event::JobStarted(JobRef { job_id }) => {
            session
                .jobs
                .iter_mut()
                .filter(|job| job.id == *job_id)
                .for_each(|job| job.started = true);
        }
        Event::JobFailed(JobFailed { job_id, .. })
        | Event::WorkspacePushed(WorkspacePushed { job_id, .. })
        | Event::ShellRan(ShellRan {
            job_id: Some(job_id),
            ..
        }) => {
            session.jobs.retain(|job| job.id != *job_id);
            session.failed_starts = 0;
        }

        Event::GoalCreated(created) => session.goal = Some(Goal::new(created)),
        Event::GoalPaused(_) => set_goal(session, GoalStatus::Paused, None),
        Event::GoalResumed(_) => set_goal(session, GoalStatus::Active, None),
        Event::GoalBlocked(changed) => {
            set_goal(session, GoalStatus::Blocked, changed.reason.clone());
        }
        Event::GoalCompleted(changed) => {
            set_goal(session, GoalStatus::Complete, changed.reason.clone());
        }
        Event::GoalCancelled(_) => session.goal = None,

        Event::SessionPurged(_)
        | Event::RunReady(_)
        | Event::Reasoning(_)
        | Event::PlanUpdated(_)
        | Event::AgentUpdate(_)
        | Event::ShellRan(ShellRan { job_id: None, .. })
        | Event::Fault(_) => {}
        // These are in other logs.
        Event::TaskQueued(_)
        | Event::TaskStarted(_)
        | Event::TaskRequeued(_)
        | Event::TaskEnded(_)
        | Event::TaskPurged(_)
        | Event::PaneRegistered(_)
        | Event::PaneMoved(_)
        | Event::PaneRemoved(_) => {}
    }
}

fn running(session: &mut Session, id: Option<TurnId>) -> impl Iterator<Item = &mut RunningTurn> {
    session
        .turn
        .iter_mut()
        .filter(move |turn| Some(turn.id) == id)
}

/// A goal's turn always waits behind the others.
fn enqueue(session: &mut Session, queued: &TurnQueued, seq: Seq, now: Millis) {
    let before_goal = session
        .queue
        .iter()
        .take_while(|turn| turn.origin != Origin::Goal)
        .count();
    let place = if queued.first { 0 } else { before_goal };
    session.queue.insert(
        place,
        QueuedTurn {
            id: queued.turn_id,
            origin: queued.origin,
            seq,
            since: now,
            traceparent: queued.traceparent.clone(),
        },
    );
    session.next_turn = queued.turn_id.next();
}

fn start_turn(session: &mut Session, id: TurnId, now: Millis) {
    session.turn = session
        .queue
        .iter()
        .find(|turn| turn.id == id)
        .map(|turn| RunningTurn::start(turn, now));
    session.queue.retain(|turn| turn.id != id);
    session.has_history = true;
    session.failed_starts = 0;
    if session.unsaved_turns.len() == limit::UNSAVED_TURNS {
        session.unsaved_turns.remove(0);
    }
    session.unsaved_turns.push(id);
}

fn end_turn(session: &mut Session, ended: &TurnEnded, now: Millis) {
    session.queue.retain(|turn| turn.id != ended.turn_id);
    session.failed_starts = 0;
    let Some(turn) = session.turn.take_if(|turn| turn.id == ended.turn_id) else {
        return;
    };
    session.interactions.clear();
    session.interruptions = if ended.outcome == Outcome::Interrupted {
        session.interruptions + 1
    } else {
        0
    };

    spend(session, ended.usage, now.start_of_day());

    // The turn in which the agent ends its goal still counts toward it.
    let counts =
        |goal: &&mut Goal| goal.status == GoalStatus::Active || turn.origin == Origin::Goal;
    if let Some(goal) = session.goal.as_mut().filter(counts) {
        goal.turns_used += 1;
        goal.tokens_used += ended.usage.tokens();
        goal.wall_clock_ms += now.since(turn.since).as_millis() as u64;
        goal.idle_turns = if turn.used_tool {
            0
        } else {
            goal.idle_turns + u32::from(turn.origin == Origin::Goal)
        };
    }
}

fn spend(
    Session {
        spending,
        settings,
        owner,
        ..
    }: &mut Session,
    usage: Usage,
    day: Millis,
) {
    let Settings {
        adapter,
        workspace_id,
        ..
    } = &**settings;
    let is_crowded = spending.len() >= limit::SPENDING_ACCOUNTS;
    let is_current = |last: &&mut DailyUsage| {
        last.day >= day
            && (is_crowded
                || (&last.adapter, &last.workspace_id, &last.owner)
                    == (adapter, workspace_id, owner))
    };
    match spending.last_mut().filter(is_current) {
        Some(today) => {
            today.turns += 1;
            today.usage += usage;
        }
        None => spending.push(DailyUsage {
            day,
            adapter: adapter.clone(),
            workspace_id: workspace_id.clone(),
            owner: owner.clone(),
            turns: 1,
            usage,
        }),
    }
}

fn set_goal(session: &mut Session, status: GoalStatus, terminal_reason: Option<String>) {
    if let Some(goal) = &mut session.goal {
        goal.status = status;
        goal.terminal_reason = terminal_reason;
        goal.idle_turns = 0;
    }
}

fn tombstone(purged: &SessionPurged, now: Millis) -> Session {
    let settings = Settings {
        workspace_id: purged.workspace_id.clone(),
        ..Settings::new(purged.adapter.clone(), purged.pool.clone())
    };
    Session {
        life: Life::Purged,
        spending: purged.spending.clone(),
        ..Session::new(purged.owner.clone(), Arc::new(settings), now)
    }
}
