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
