//! How each event changes a session. Events are facts, so nothing here can refuse one.

use std::sync::Arc;

use crate::{
    Answer, Checkpoint, DailyUsage, Decision, EndReason, Event, Fault, Goal, GoalStatus, Heritage,
    Interaction, InteractionKind, InteractionOpened, InteractionResolved, Job, JobQueued, Life,
    LogState, Millis, ModelCalled, ModelRetrying, OpenJob, OptionsState, Origin, Outcome, PastRun,
    PermissionOption, QueuedTurn, Recorded, Rewind, Run, RunClaimed, RunEnded, RunReady,
    RunningTurn, Seq, Session, SessionConfigured, SessionCreated, SessionForked, SessionPurged,
    SessionRewound, SessionUpdated, Settings, Sharing, Stop, ToolRequest, TurnEnded, TurnId,
    TurnQueued, TurnSteered, WaitReason, Waiting, limit,
};

impl LogState for Session {
    const SNAPSHOT_VERSION: i16 = 1;

    fn evolve(state: &mut Option<Self>, recorded: &Recorded) {
        match &recorded.event {
            Event::SessionCreated(created) if state.is_none() => {
                let settings = created.settings.clone();
                *state = Some(Self::new(created.owner.clone(), settings, recorded.time));
            }
            Event::SessionPurged(purged) => *state = Some(tombstone(purged, recorded.time)),
            _ => {}
        }
        let Some(session) = state else { return };
        session.head = recorded.seq;
        if let Some(turn) = &mut session.turn {
            turn.last_heard = recorded.time;
        }
        if !recorded.event.is_output() {
            session.changed = recorded.seq;
            session.evolve_pull_request(recorded);
            // A turn starts right after it is queued or another ends. Leaving the time alone spares
            // every index on it.
            if !matches!(
                recorded.event,
                Event::TurnStarted(_) | Event::AgentUpdate(_)
            ) {
                session.updated_at = recorded.time;
            }
        }
        apply(session, recorded);
    }

    fn folded_through(&self) -> Option<Seq> {
        Some(self.head)
    }

    fn spending(&self) -> &[DailyUsage] {
        &self.spending
    }
}

fn apply(session: &mut Session, recorded: &Recorded) {
    let Recorded { seq, time, .. } = *recorded;
    match &recorded.event {
        Event::SessionCreated(created) => create(session, created),
        Event::SessionForked(forked) => fork(session, forked, seq),
        Event::SessionRewound(rewound) => rewind(session, rewound, seq),
        Event::SessionUpdated(updated) => update(session, updated),
        Event::SessionConfigured(change) => configure(session, change, seq),
        Event::SessionShared(change) => session.sharing.apply(change),
        Event::SessionArchived(_) => session.archived = true,
        Event::SessionDestroyed(_) => destroy(session),

        Event::RunClaimed(claimed) => claim_run(session, claimed, time),
        Event::RunReady(ready) => note_ready(session, ready, seq),
        Event::AgentUpdate(update) => session.options.note_update(update, seq),
        Event::RunStopping(stopping) => {
            if let Some(run) = &mut session.run {
                run.stop = Some(stopping.files);
            }
        }
        Event::RunEnded(ended) => end_run(session, ended, seq),
        Event::CheckpointSaved(checkpoint) => save_checkpoint(session, checkpoint),

        Event::TurnQueued(queued) => enqueue(session, queued, seq, time),
        Event::TurnEdited(edited) => edit_turn(session, edited, seq),
        Event::TurnStarted(started) => start_turn(session, started.turn_id, time),
        Event::TurnEnded(ended) => end_turn(session, ended, recorded),
        Event::ModelCalled(call) => count_call(session, call, time),
        Event::TurnSteered(steered) => steer_turn(session, steered),
        Event::TurnCancelling(_)
        | Event::ModelRetrying(_)
        | Event::ModelRecovered(_)
        | Event::Text(_)
        | Event::ToolCalled(_)
        | Event::ToolUpdated(_)
        | Event::UsageUpdated(_) => {
            if let Some(turn) = &mut session.turn {
                apply_to_turn(turn, &recorded.event, time);
            }
        }

        Event::InteractionOpened(opened) => open_interaction(session, opened, seq),
        Event::InteractionResolved(resolved) => resolve_interaction(session, resolved),

        Event::JobQueued(queued) => queue_job(session, queued),
        Event::JobStarted(started) => {
            if let Some(job) = session.jobs.iter_mut().find(|job| job.id == started.job_id) {
                job.started = true;
            }
        }
        Event::JobFailed(_)
        | Event::WorkspacePushed(_)
        | Event::WorkspaceUnchanged(_)
        | Event::FilesOpened(_)
        | Event::FileWritten(_)
        | Event::ShellRan(_) => {
            if let Some(id) = recorded.event.ended_job() {
                session.jobs.retain(|job| job.id != id);
                session.failed_starts = 0;
            }
        }

        Event::GoalCreated(created) => {
            session.goal = Some(Goal::new(created));
            session.goal_sender.clone_from(&created.sender);
        }
        Event::GoalPaused(_) => set_goal(session, GoalStatus::Paused, None),
        Event::GoalResumed(resumed) => {
            set_goal(session, GoalStatus::Active, None);
            session.goal_sender.clone_from(&resumed.sender);
        }
        Event::GoalBlocked(goal) => set_goal(session, GoalStatus::Blocked, goal.reason.clone()),
        Event::GoalCompleted(goal) => set_goal(session, GoalStatus::Complete, goal.reason.clone()),
        Event::GoalCancelled(_) => session.goal = None,

        Event::Fault(fault) => session.met_unfit_runner |= fault.kind == Fault::UNFIT_RUNNER,

        Event::SessionPurged(_)
        | Event::Reasoning(_)
        | Event::PlanUpdated(_)
        | Event::NetworkRefused(_) => {}
        // See `evolve_pull_request`.
        Event::PullRequestRequested(_)
        | Event::PullRequestOpened(_)
        | Event::PullRequestUpdated(_)
        | Event::PullRequestFailed(_)
        | Event::PullRequestReviewed(_)
        | Event::PullRequestAnswered(_) => {}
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

fn apply_to_turn(turn: &mut RunningTurn, event: &Event, now: Millis) {
    let this_turn = Some(turn.id);
    match event {
        Event::TurnCancelling(_) => turn.cancelling = true,
        Event::Text(delta) if delta.turn_id == this_turn => turn.note_text(delta),

        Event::ModelRetrying(ModelRetrying { detail, .. }) => {
            turn.retry = Some(Waiting {
                reason: WaitReason::ModelRetry,
                since: turn.retry.as_ref().map_or(now, |retry| retry.since),
                detail: Some(detail.clone()),
            });
        }
        Event::ModelRecovered(_) => turn.retry = None,
        Event::ToolCalled(call) if call.get("turn_id") == this_turn => turn.note_tool_call(call),
        Event::ToolUpdated(update) => turn.note_tool_update(update),
        Event::UsageUpdated(update) if update.get("turn_id") == this_turn => {
            if let Some(cost) = update.get("turnCostUsd") {
                turn.cost_usd = Some(cost);
            }
        }
        _ => {}
    }
}

fn create(session: &mut Session, created: &SessionCreated) {
    session.life = Life::Live;
    session.archived = false;
    session.title.clone_from(&created.title);
    session.owner.clone_from(&created.owner);
    session.sharing = Sharing {
        owner: created.principal.clone(),
        access: created.access,
        ..Sharing::default()
    };
    session.was_allowed_always = false;
    session.contributors.clear();
    session.settings = created.settings.clone();
    session.options = OptionsState::default();
    session.grants.clear();
    session.usd_in_this_life = 0.0;
}

fn fork(session: &mut Session, forked: &SessionForked, seq: Seq) {
    session.heritage = Some(Heritage {
        forked_from: forked.forked_from.clone(),
        inheritance: forked.inheritance.clone(),
        inherited_head: forked.inherited_head,
        seq,
    });
    session.next_turn = forked.next_turn;
    session.has_history = true;
    session.checkpoint = Some(forked.checkpoint.clone());
}

fn rewind(session: &mut Session, rewound: &SessionRewound, seq: Seq) {
    session.rewinds.push(Rewind {
        at: seq,
        to: rewound.sequence,
    });
    session.checkpoint = Some(rewound.checkpoint.clone());
    session.unsaved_turns.clear();
    session.jobs_since_turn.clear();
    session.interruptions = 0;
}

fn update(session: &mut Session, updated: &SessionUpdated) {
    if let Some(title) = &updated.title {
        session.title = Some(title.clone());
    }
    if let Some(archived) = updated.archived {
        session.archived = archived;
    }
    if let Some(workspace) = &updated.workspace_id {
        Arc::make_mut(&mut session.settings).workspace_id = Some(workspace.clone());
    }
}

fn configure(session: &mut Session, change: &SessionConfigured, seq: Seq) {
    let options = &mut session.options;
    if change.model.is_some() {
        if options.model_chosen_at == Seq(0) {
            options.first_model = session.settings.model.clone().or(options.model.take());
        }
        options.model.clone_from(&change.model);
        options.model_chosen_at = seq;
    }
    if change.mode.is_some() {
        options.mode.clone_from(&change.mode);
        options.mode_chosen_at = seq;
    }
    change.apply_to(Arc::make_mut(&mut session.settings));
}

fn claim_run(session: &mut Session, claimed: &RunClaimed, time: Millis) {
    session.run = Some(Run {
        id: claimed.run_id.clone(),
        runner: claimed.runner.clone(),
        since: time,
        stop: None,
        open_network: claimed.open_network,
        can_steer: false,
        restricted: claimed.restricted.clone(),
        made_to_ask: Vec::new(),
        folders: None,
    });
    session.met_unfit_runner = false;
    session
        .grants
        .retain(|grant| !claimed.revoked.contains(grant));
}

fn queue_job(session: &mut Session, queued: &JobQueued) {
    session.next_job = queued.job_id.next();
    session.jobs.push(OpenJob {
        id: queued.job_id,
        job: queued.job.clone(),
        started: false,
        start_by: queued.start_by,
    });
}

fn note_ready(session: &mut Session, ready: &RunReady, seq: Seq) {
    if let Some(run) = &mut session.run {
        run.can_steer = ready.can_steer;
        run.made_to_ask.clone_from(&ready.made_to_ask);
        run.folders.clone_from(&ready.folders);
    }
    session.jobs.retain(|job| Some(job.id) != ready.job_id);
    if let Some(offered) = &ready.options {
        let settings = &session.settings;
        session.options.model = settings.model.clone().or(offered.model.clone());
        session.options.mode = settings.mode.clone().or(offered.mode.clone());
        session.options.choices_at = Some(seq);
    }
}

fn destroy(session: &mut Session) {
    session.life = Life::Destroyed;
    session.first_turn = session.next_turn;
    session.has_history = false;
    session.checkpoint = None;
    session.past_run = None;
    session.unsaved_turns.clear();
    session.jobs_since_turn.clear();
}

fn end_run(session: &mut Session, ended: &RunEnded, seq: Seq) {
    session.past_run = match session.run.take() {
        Some(run) if run.stop != Some(Stop::Discard) => Some(PastRun {
            id: run.id,
            ended: seq,
        }),
        Some(_) | None => None,
    };
    session.interactions.clear();
    if ended.reason == EndReason::StartFailed {
        session.failed_starts += 1;
    }
}

fn save_checkpoint(session: &mut Session, checkpoint: &Checkpoint) {
    let unsaved = &mut session.unsaved_turns;
    if let Some(last_covered) = unsaved
        .iter()
        .position(|id| Some(*id) == checkpoint.turn_id)
    {
        unsaved.drain(..=last_covered);
    }
    if session.checkpoint.as_ref().map(|last| last.manifest) != Some(checkpoint.manifest) {
        note_jobs_since_turn(session);
    }
    session.checkpoint = Some(checkpoint.clone());
}

/// A run saves what a shell command has changed before it reports the command's end.
fn note_jobs_since_turn(session: &mut Session) {
    let noted = &mut session.jobs_since_turn;
    for open in &session.jobs {
        let is_writing =
            open.started && matches!(open.job, Job::Shell { .. } | Job::WriteFile { .. });
        if is_writing && !noted.contains(&open.id) && noted.len() < limit::JOBS_SINCE_TURN {
            noted.push(open.id);
        }
    }
}

fn enqueue(session: &mut Session, queued: &TurnQueued, seq: Seq, now: Millis) {
    // A goal's turn always waits behind the others.
    let before_goal = session
        .queue
        .iter()
        .take_while(|turn| turn.origin != Origin::Goal)
        .count();
    let place = if queued.steer {
        let earlier_steers = session.queue.iter().take_while(|turn| turn.was_steer);
        earlier_steers.count()
    } else if queued.first {
        0
    } else {
        before_goal
    };
    let turn = QueuedTurn {
        id: queued.turn_id,
        origin: queued.origin,
        seq,
        since: now,
        traceparent: queued.traceparent.clone(),
        was_steer: queued.steer,
        sender: queued.sender.clone(),
    };
    session.queue.insert(place, turn);
    session.next_turn = queued.turn_id.next();
}

fn edit_turn(session: &mut Session, edited: &TurnQueued, seq: Seq) {
    let mut queue = session.queue.iter_mut();
    if let Some(turn) = queue.find(|turn| turn.id == edited.turn_id) {
        turn.seq = seq;
        turn.sender.clone_from(&edited.sender);
    }
}

fn start_turn(session: &mut Session, id: TurnId, now: Millis) {
    let queued = session.queue.iter().find(|turn| turn.id == id);
    session.turn = queued.map(|turn| RunningTurn::start(turn, now));
    session.queue.retain(|turn| turn.id != id);
    session.note_contributor();
    session.has_history = true;
    session.failed_starts = 0;
    if session.unsaved_turns.len() == limit::UNSAVED_TURNS {
        session.unsaved_turns.remove(0);
    }
    session.unsaved_turns.push(id);
}

/// Whoever steers pays for the rest of the turn.
fn steer_turn(session: &mut Session, steered: &TurnSteered) {
    if let Some(turn) = &mut session.turn {
        turn.steers.push(steered.clone().into());
        turn.sender = steered.sender.clone().or(turn.sender.take());
    }
    session.note_contributor();
}

fn end_turn(session: &mut Session, ended: &TurnEnded, recorded: &Recorded) {
    let now = recorded.time;
    session.queue.retain(|turn| turn.id != ended.turn_id);
    session.failed_starts = 0;
    if session.running_turn_id() == Some(ended.turn_id) {
        session.book(1, recorded.event.new_usage(), now);
    }
    let Some(turn) = session.turn.take_if(|turn| turn.id == ended.turn_id) else {
        return;
    };
    session.interactions.clear();
    // A turn that changed nothing is covered by the checkpoint before it.
    if ended.saved == Some(true) {
        session.unsaved_turns.clear();
        session.jobs_since_turn.clear();
        if let Some(checkpoint) = &mut session.checkpoint {
            checkpoint.turn_id = Some(turn.id);
        }
    }
    if ended.outcome == Outcome::Interrupted {
        session.interruptions += 1;
    } else {
        session.interruptions = 0;
    }

    // The turn in which the agent ends its goal still counts toward it.
    if let Some(goal) = &mut session.goal
        && (goal.status == GoalStatus::Active || turn.origin == Origin::Goal)
    {
        goal.turns_used += 1;
        goal.tokens_used += ended.usage.tokens();
        goal.wall_clock_ms += now.since(turn.since).as_millis() as u64;
        if turn.used_tool {
            goal.idle_turns = 0;
        } else if turn.origin == Origin::Goal {
            goal.idle_turns += 1;
        }
    }
}

/// It is booked at once, so that it counts even if its turn is lost.
fn count_call(session: &mut Session, call: &ModelCalled, now: Millis) {
    if let Some(turn) = &mut session.turn
        && call.turn_id == Some(turn.id)
    {
        *turn.metered.get_or_insert_default() += call.usage;
    }
    session.book(0, call.usage, now);
}

fn open_interaction(session: &mut Session, opened: &InteractionOpened, seq: Seq) {
    // An answer stays, for the next directive, only while the run has yet to receive it.
    session
        .interactions
        .retain(|old| old.answer.is_none() || opened.outstanding.contains(&old.request));
    session.interactions_opened += 1;
    session.interactions.push(Interaction {
        id: opened.id.clone(),
        kind: opened.kind,
        request: opened.request,
        seq,
        options: opened.options.clone(),
        tool_kind: opened.tool_kind(),
        tool_request: opened.tool_request(&session.settings),
        deadline: opened.deadline,
        grant: opened.grant.clone(),
        answer: None,
    });
}

fn resolve_interaction(session: &mut Session, resolved: &InteractionResolved) {
    let mut interactions = session.interactions.iter_mut();
    let Some(interaction) = interactions.find(|open| open.id == resolved.id) else {
        return;
    };
    interaction.answer = Some(Answer {
        decision: resolved.decision,
        option_id: resolved.option_id.clone(),
        content: resolved.answer.clone(),
    });
    interaction.tool_request = ToolRequest::Other;
    if interaction.kind == InteractionKind::Approval && resolved.decision == Decision::Rejected {
        session.refused_approvals += 1;
    }
    let is_for_always = |option: &PermissionOption| {
        Some(&option.option_id) == resolved.option_id.as_ref() && option.kind == "allow_always"
    };
    session.was_allowed_always |= interaction.options.iter().any(is_for_always);
    if let Some(grant) = interaction.grant.take()
        && resolved.decision == Decision::Approved
    {
        if session.grants.len() == limit::GRANTS {
            session.grants.remove(0);
        }
        session.grants.push(grant);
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
