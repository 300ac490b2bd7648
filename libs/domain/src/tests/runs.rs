use super::*;
use crate::decide::Claim;

#[test]
fn a_session_has_one_run_and_a_repeated_claim_has_one_effect() {
    given([create(), prompt("go")])
        .when(Step::Claim("r1"))
        .then(&["run.claimed"])
        .when(Step::Claim("r1"))
        .then(&[])
        .when(Step::Claim("r2"))
        .then(&[]);
}

#[test]
fn another_pool_cannot_claim_and_a_tenant_at_its_limit_waits() {
    let mut log = given([create(), prompt("go")]).aggregate;
    let mut claim = |pool, at_limit| {
        let pool = PoolId::known(pool);
        decide::claim(&mut log, &pool, claimed("r1"), at_limit, Context::default())
    };
    assert_eq!(claim("other", false), Claim::Unknown);
    assert_eq!(claim("default", true), Claim::Later);
    assert_eq!(log.new_events, []);
}

#[test]
fn a_lost_run_interrupts_its_turn_and_closes_what_was_open() {
    let scenario = given_running(|_| {})
        .after([
            says(0, "so far"),
            calls_tool(0, "a"),
            asks(0, "execute", ALL_OPTIONS),
            prompt("next"),
        ])
        .when(Step::LeaseExpired("r1"))
        .then(&[
            "interaction.resolved",
            "tool.updated",
            "fault.recorded",
            "turn.ended",
            "run.ended",
        ]);
    assert_eq!(scenario.ended().saved, Some(false));
    assert_eq!(
        (
            scenario.ended().outcome,
            scenario.ended().final_text.as_str()
        ),
        (Outcome::Interrupted, "so far")
    );
    assert!(scenario.session().needs_run());
}

#[test]
fn a_replaced_run_cannot_write_or_claim_again() {
    given_running(|_| {})
        .after([prompt("next"), Step::LeaseExpired("r1")])
        .when(Step::Claim("r1"))
        .then(&[])
        .when(Step::Claim("r2"))
        .when(says(0, "late"))
        .then(&[]);
}

#[test]
fn a_turn_that_was_only_offered_survives_its_run() {
    let scenario = given([create(), prompt("go"), Step::Claim("r1")])
        .when(Step::LeaseExpired("r1"))
        .then(&["run.ended"]);
    assert_eq!(scenario.session().queue.len(), 1);
}

#[test]
fn on_interrupt_continue_queues_a_new_turn_but_not_for_ever() {
    let mut scenario = given_running(|settings| settings.on_interrupt = OnInterrupt::Continue);
    for (turn, (lost, next)) in (1..).zip([("r1", "r2"), ("r2", "r3"), ("r3", "r4")]) {
        scenario = scenario
            .when(Step::LeaseExpired(lost))
            .then(&["fault.recorded", "turn.ended", "turn.queued", "run.ended"])
            .after([
                Step::Claim(next),
                Step::Report(next, Report::Starting(offer(turn))),
            ]);
    }
    scenario
        .when(Step::LeaseExpired("r4"))
        .then(&["fault.recorded", "turn.ended", "run.ended"]);
}

#[test]
fn three_failed_starts_fail_the_turn() {
    let ended = RunEnded {
        error: Some("no such file".into()),
        ..RunEnded::because(EndReason::StartFailed)
    };
    let fails = |run| {
        [
            Step::Claim(run),
            Step::Report(
                run,
                Report::Ended {
                    ended: ended.clone(),
                    steers_heard: 0,
                },
            ),
        ]
    };
    let scenario = given([create(), prompt("go")])
        .after(fails("a"))
        .after(fails("b"))
        .then(&["run.ended"])
        .after(fails("c"));
    assert_eq!(
        scenario.ended().error.as_deref(),
        Some("the agent failed to start 3 times: no such file")
    );
}

#[test]
fn a_new_run_learns_which_turns_the_checkpoint_lacks() {
    let scenario = given_running(|_| {}).after([
        stops(0, "end_turn"),
        prompt("b"),
        starting(1),
        checkpoint(0),
        Step::LeaseExpired("r1"),
    ]);
    assert_eq!(scenario.session().assignment().lost_turns, [TurnId(1)]);
}

#[test]
fn a_started_job_is_never_given_to_another_run() {
    let scenario = given([
        create(),
        shell(),
        Step::Claim("r1"),
        report(Report::JobStarting(JobId(0))),
    ])
    .when(Step::LeaseExpired("r1"))
    .then(&["job.failed", "run.ended"]);
    assert!(!scenario.session().needs_run());
}

#[test]
fn a_job_that_no_run_starts_in_time_is_dropped() {
    given([create(), shell()])
        .when(Step::Wait(999))
        .then(&[])
        .when(Step::Wait(1))
        .then(&["job.failed"]);
}
