use super::*;

fn work(max_attempts: u32) -> Arc<TaskWork> {
    let settings = Arc::new(Settings::new(
        AdapterId::known("demo"),
        PoolId::known("default"),
    ));
    let (role, owner) = (RoleName::known("fixer"), Actor::named("bot"));
    Arc::new(TaskWork {
        role,
        text: "fix it".into(),
        owner,
        max_attempts,
        max_sessions: 1,
        settings,
    })
}

fn submitted(max_attempts: u32) -> Ledger<Task> {
    let mut task = Ledger::<Task>::new(None, Seq(0));
    task.command(
        TaskCommand::Submit(work(max_attempts)),
        0,
        Context::default(),
    )
    .unwrap();
    task
}

/// Plays an attempt in a new session, to the end of its turn.
fn attempt(task: &mut Ledger<Task>, steps: impl IntoIterator<Item = Step>) -> Task {
    let (id, mut session) = (
        SessionId::known(format!("s{}", task.head)),
        Scenario::default(),
    );
    task.attempt(&id, &mut session.state, Context::default());
    let session = session.after([Step::Claim("r1"), starting(0)]).after(steps);
    task.settle(
        &id,
        session.ended(),
        session.session().refused_approvals,
        Millis(0),
    );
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
        task.new_events.clear();
        task.command(TaskCommand::Submit(work(1)), 0, Context::default())
            .unwrap();
        assert_eq!(task.new_events.len(), events, "{reason}");
    }
}

#[test]
fn a_full_queue_refuses_a_task() {
    let submit = Ledger::<Task>::new(None, Seq(0)).command(
        TaskCommand::Submit(work(1)),
        limit::QUEUED_TASKS,
        Context::default(),
    );
    assert_eq!(submit, Err(Refusal::TooManyTasks));
}

#[test]
fn a_task_whose_turn_comes_at_the_spending_cap_fails_without_a_session() {
    let (mut task, mut session) = (submitted(1), None);
    task.attempt(
        &SessionId::known("s"),
        &mut session,
        Context {
            usd_left: Some(0.0),
            ..Context::default()
        },
    );
    assert_eq!(
        (task.state.unwrap().state, session),
        (TaskState::Failed, None)
    );
}
