use super::*;

fn is_resume(scenario: &Scenario) -> bool {
    matches!(
        scenario.answer,
        Some(Ok(Accepted::Created {
            is_resume: true,
            ..
        }))
    )
}

#[test]
fn creating_a_known_id_resumes_it() {
    assert!(!is_resume(&given([create()])));
    assert!(is_resume(&given([create()]).when(create()).then(&[])));
}

#[test]
fn a_session_keeps_its_adapter_until_it_is_destroyed() {
    let other = || create_with(|settings| settings.adapter = AdapterId::known("other"));
    let scenario = given([create()])
        .when(other())
        .then_refused(Refusal::OtherAdapter(AdapterId::known("demo")))
        .when(Step::Command(Command::Destroy))
        .when(prompt("x"))
        .then_refused(Refusal::Destroyed)
        .when(other())
        .then(&["session.created"]);
    assert!(!is_resume(&scenario));
}

#[test]
fn stopping_cancels_every_turn_and_later_prompts_wait_for_a_new_run() {
    given_running(|_| {})
        .when(prompt("next"))
        .when(Step::Command(Command::Stop))
        .then(&["turn.ended", "turn.cancelling", "run.stopping"])
        .after([stops(0, "cancelled"), prompt("again")])
        .when(starting(2))
        .then(&[]);
}

#[test]
fn a_destroyed_session_takes_no_late_checkpoint() {
    let scenario = given_running(|_| {})
        .after([checkpoint(0), Step::Command(Command::Destroy), create()])
        .when(checkpoint(0))
        .then(&[]);
    assert_eq!(scenario.session().checkpoint, None);
}

#[test]
fn an_archived_session_takes_no_prompts() {
    given([create(), Step::Command(Command::Archive)])
        .when(prompt("x"))
        .then_refused(Refusal::Archived)
        .when(Step::Command(Command::Unarchive))
        .when(prompt("x"))
        .then(&["session.updated", "turn.queued"]);
}

#[test]
fn a_purged_id_is_never_reused_and_its_spending_still_counts() {
    let usage = Usage {
        cost_usd: Some(2.5),
        ..Usage::default()
    };
    let scenario = given_running(|_| {})
        .after([
            stops_having_used(0, "end_turn", usage),
            Step::Command(Command::Purge),
        ])
        .when(create())
        .then_refused(Refusal::Purged)
        .when(prompt("x"))
        .then_refused(Refusal::NoSession);
    let mut from_tombstone = None;
    Session::evolve(&mut from_tombstone, scenario.log.last().unwrap());
    assert_eq!(from_tombstone, scenario.aggregate.state);
    assert_eq!(scenario.session().usage(), usage);
}

#[test]
fn an_event_of_an_unknown_type_keeps_its_number_and_changes_nothing_else() {
    let mut scenario = given([create()]);
    let before = scenario.session().clone();
    let novel = Stored {
        seq: Seq(2),
        time: Millis(0),
        kind: "session.novel".into(),
        data: "{}".into(),
    };
    assert_eq!(scenario.aggregate.replay(&novel).unwrap(), None);
    assert_eq!(*scenario.session(), before);

    let scenario = scenario.when(Step::Command(Command::Archive));
    assert_eq!(scenario.log.last().unwrap().seq, Seq(3));
}

#[test]
fn a_second_create_cannot_run_its_prompt_under_other_safeguards() {
    let create_rejecting = Step::Command(Command::Create {
        title: None,
        settings: Arc::new(Settings::new(
            AdapterId::known("demo"),
            PoolId::known("default"),
        )),
        chosen: Chosen {
            permissions: Some(Permissions::Reject),
            ..Chosen::default()
        },
        prompt: Some(Prompt::text("go")),
    });
    given([create_with(|settings| {
        settings.permissions = Permissions::AllowAll;
    })])
    .when(create_rejecting)
    .then_refused(Refusal::OtherSetting {
        name: "permissions".into(),
        kept: "allow-all".into(),
    });
}

#[test]
fn retention_spares_a_session_whose_shell_command_runs() {
    let job = Job::Shell {
        command: "make".into(),
        timeout_ms: 1_000,
    };
    given([
        create(),
        Step::Command(Command::StartJob {
            job,
            start_by: Millis(1_000),
        }),
        Step::Claim("r1"),
        report(Report::JobStarting(JobId(0))),
    ])
    .when(Step::Command(Command::Expire {
        unchanged_since: Millis(i64::MAX),
    }))
    .then_refused(Refusal::Busy);
}

#[test]
fn spending_is_booked_on_its_own_day_after_the_clock_is_set_back() {
    const DAY: i64 = 86_400_000;
    let scenario = given_running(|_| {}).after([
        Step::Wait(400 * DAY),
        stops(0, "end_turn"),
        Step::Wait(-400 * DAY),
        prompt("again"),
        starting(1),
        stops(1, "end_turn"),
    ]);
    let days: Vec<_> = scenario
        .session()
        .spending
        .iter()
        .map(|spent| spent.day)
        .collect();
    assert_eq!(days, [Millis(400 * DAY), Millis(0)]);
}
