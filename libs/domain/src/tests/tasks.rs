use super::*;

fn task_id() -> TaskId {
    TaskId::known("t")
}

fn work(max_attempts: u32) -> Arc<TaskWork> {
    let settings = Settings {
        task_id: Some(task_id()),
        ..Settings::new(AdapterId::known("demo"), PoolId::known("default"))
    };
    Arc::new(TaskWork {
        git_ref: None,
        role: RoleName::known("fixer"),
        text: "fix it".into(),
        owner: Actor::named("bot"),
        principal: None,
        max_attempts,
        max_sessions: 1,
        settings: Arc::new(settings),
    })
}

fn command(task: &mut Aggregate<Task>, command: TaskCommand) {
    task.new_events.clear();
    task.follow_ups.clear();
    decide::task::command(task, command, 0, Context::default()).unwrap();
}

fn submitted(max_attempts: u32) -> Aggregate<Task> {
    let mut task = Aggregate::default();
    command(&mut task, TaskCommand::Submit(work(max_attempts)));
    task
}

/// An attempt's session, with its turn running.
fn running_attempt() -> Scenario {
    let mut session = Scenario::default();
    decide::task::create_session(
        &mut session.aggregate,
        &SessionId::known("attempt"),
        &work(1),
        Context::default(),
    )
    .unwrap();
    session.after([Step::Claim("r1"), starting(0)])
}

/// Plays an attempt in a new session, to the end of its turn.
fn attempt(task: &mut Aggregate<Task>, steps: impl IntoIterator<Item = Step>) -> Task {
    let id = SessionId::known(format!("s{}", task.head));
    decide::task::attempted(task, Ok(id.clone()), Millis(0));
    let session = running_attempt().after(steps);
    let [FollowUp::SettleAttempt(_, result)] = &session.follow_ups[..] else {
        panic!("the attempt was not settled: {:?}", session.follow_ups);
    };
    decide::task::settle(task, &id, result, Millis(0));
    assert_eq!(task.follow_ups.last(), Some(&FollowUp::StopSession(id)));
    task.state.clone().unwrap()
}

#[test]
fn the_stop_reason_is_the_verdict_and_the_last_line_the_head() {
    for (reason, state) in [
        ("end_turn", TaskState::Done),
        ("cancelled", TaskState::Cancelled),
        ("max_tokens", TaskState::Failed),
    ] {
        let task = attempt(
            &mut submitted(3),
            [
                says(0, "one\ntwo \n"),
                calls_tool(0, "a"),
                says(0, "\n"),
                stops(0, reason),
            ],
        );
        assert_eq!((task.state, task.head.as_deref()), (state, Some("two")));
    }
}

#[test]
fn only_the_first_turn_of_its_session_settles_a_task() {
    let session = running_attempt().after([
        stops(0, "end_turn"),
        prompt("more"),
        starting(1),
        stops(1, "refusal"),
    ]);
    assert_eq!(session.follow_ups, []);
}

#[test]
fn a_lost_run_gets_another_attempt_up_to_the_limit() {
    let mut task = submitted(2);
    assert_eq!(
        attempt(&mut task, [Step::LeaseExpired("r1")]).state,
        TaskState::Queued
    );
    let failed = attempt(&mut task, [Step::LeaseExpired("r1")]);
    assert_eq!(
        (failed.state, failed.attempts.len(), failed.faults.len()),
        (TaskState::Failed, 2, 2)
    );
}

#[test]
fn a_known_id_changes_nothing_unless_it_failed() {
    for (reason, events) in [("end_turn", 0), ("cancelled", 0), ("refusal", 1)] {
        let mut task = submitted(1);
        attempt(&mut task, [stops(0, reason)]);
        command(&mut task, TaskCommand::Submit(work(1)));
        assert_eq!(task.new_events.len(), events, "{reason}");
    }
}

#[test]
fn a_full_queue_refuses_a_task() {
    let submit_behind = |waiting| {
        let submit = TaskCommand::Submit(work(1));
        decide::task::command(
            &mut Aggregate::default(),
            submit,
            waiting,
            Context::default(),
        )
    };
    submit_behind(9_999).unwrap();
    assert_eq!(submit_behind(10_000), Err(Refusal::TooManyTasks));
}

#[test]
fn a_task_is_not_retried_after_a_hundred_attempts() {
    let mut task = Aggregate::default();
    for _ in 0..100 {
        command(&mut task, TaskCommand::Submit(work(1)));
        attempt(&mut task, [stops(0, "refusal")]);
    }

    let again = TaskCommand::Submit(work(1));
    let answer = decide::task::command(&mut task, again, 0, Context::default());

    let reason = "it has had 100 attempts; use a new id";
    assert_eq!(answer, Err(Refusal::TaskState(reason.into())));
}

#[test]
fn a_task_whose_turn_comes_at_the_spending_cap_fails_without_a_session() {
    let mut task = submitted(1);
    let mut session = Aggregate::default();
    let at_cap = Context {
        usd_left: Some(0.0),
        ..Context::default()
    };
    let refusal =
        decide::task::create_session(&mut session, &SessionId::known("attempt"), &work(1), at_cap)
            .unwrap_err();
    decide::task::attempted(&mut task, Err(refusal), Millis(0));
    assert_eq!(
        (task.state.unwrap().state, session.state),
        (TaskState::Failed, None)
    );
}

#[test]
fn a_task_and_its_attempts_are_purged_together_from_either_side() {
    let mut task = submitted(2);
    attempt(&mut task, [Step::LeaseExpired("r1")]);
    let attempts = attempt(&mut task, [stops(0, "end_turn")]).attempts;
    command(&mut task, TaskCommand::Purge);
    let sessions = attempts
        .into_iter()
        .map(|attempt| FollowUp::PurgeSession(attempt.session_id));
    assert_eq!(task.follow_ups, Vec::from_iter(sessions));

    let session = running_attempt().after([Step::Command(Command::Purge)]);
    assert!(session.follow_ups.contains(&FollowUp::PurgeTask(task_id())));
}
