use super::*;

#[test]
fn the_first_prompt_is_turn_zero_and_names_the_session() {
    let scenario = given([create()])
        .when(prompt("\n fix it \nplease"))
        .then(&["session.updated", "turn.queued"]);
    assert_eq!(scenario.answer, Some(Ok(Accepted::Turn(TurnId(0)))));
    assert_eq!(scenario.session().title.as_deref(), Some("fix it"));
    assert_eq!(scenario.session().status(), Status::Running);
}

#[test]
fn turns_run_one_at_a_time_and_start_once() {
    given_running(|_| {})
        .when(prompt("next"))
        .when(starting(1))
        .then(&[])
        .when(starting(0))
        .then(&[])
        .when(stops(0, "end_turn"))
        .when(starting(1))
        .then(&["turn.started"]);
}

#[test]
fn the_sixty_fifth_waiting_prompt_is_refused() {
    given([create()])
        .after((0..64).map(|_| prompt("x")))
        .then(&["turn.queued"])
        .when(prompt("x"))
        .then_refused(Refusal::QueueFull);
}

#[test]
fn a_busy_session_can_refuse_a_prompt() {
    given_running(|_| {})
        .when(prompt_if_busy("x", IfBusy::Reject))
        .then_refused(Refusal::Busy);
}

#[test]
fn an_interrupting_prompt_cancels_the_turn_and_goes_next() {
    let scenario = given_running(|_| {})
        .when(prompt("later"))
        .when(prompt_if_busy("now", IfBusy::Interrupt))
        .then(&["turn.cancelling", "turn.queued"]);
    assert_eq!(scenario.session().queue[0].id, TurnId(2));
}

#[test]
fn the_stop_reason_decides_the_outcome() {
    for (reason, outcome) in [
        ("end_turn", Outcome::Done),
        ("cancelled", Outcome::Cancelled),
        ("novel", Outcome::Failed),
    ] {
        let scenario = given_running(|_| {}).when(stops(0, reason));
        assert_eq!(
            (
                scenario.ended().outcome,
                scenario.ended().stop_reason.as_deref()
            ),
            (outcome, Some(reason))
        );
    }
}

#[test]
fn a_turn_cancelled_while_its_run_gets_ready_never_starts() {
    given([create(), prompt("go"), Step::Claim("r1")])
        .when(Step::Command(Command::Cancel(None)))
        .then(&["turn.ended"])
        .when(starting(0))
        .then(&[]);
}

#[test]
fn a_cancelled_turn_is_cancelled_however_the_agent_ends_it() {
    let scenario = given_running(|_| {})
        .when(Step::Command(Command::Cancel(None)))
        .when(stops(0, "end_turn"));
    assert_eq!(scenario.ended().outcome, Outcome::Cancelled);
}

#[test]
fn the_final_text_is_the_message_after_the_last_tool_call() {
    let scenario = given_running(|_| {})
        .after([
            says(0, "Looking."),
            calls_tool(0, "a"),
            says(0, "Fixed"),
            says(0, " it."),
        ])
        .when(stops(0, "end_turn"))
        .then(&["tool.updated", "turn.ended"]);
    assert_eq!(scenario.ended().final_text, "Fixed it.");
}

#[test]
fn the_final_text_keeps_the_last_twenty_thousand_characters() {
    let scenario = given_running(|_| {})
        .after((0..9).map(|_| says(0, &"🦀".repeat(9_000))))
        .after([says(0, "!"), stops(0, "end_turn")]);
    assert_eq!(scenario.ended().final_text, "🦀".repeat(19_999) + "!");
}

#[test]
fn a_second_finish_is_a_fault_and_not_a_second_ending() {
    given_running(|_| {})
        .when(stops(0, "end_turn"))
        .when(stops(0, "end_turn"))
        .then(&["fault.recorded"]);
}

#[test]
fn an_agent_cannot_name_another_turn_or_an_actor() {
    let fields = Fields::default()
        .with("turn_id", &7)
        .with("actor", &"admin");
    let scenario = given_running(|_| {}).when(report(Report::Update {
        turn: None,
        kind: UpdateKind::Other,
        fields,
    }));
    assert_eq!(scenario.events, [Event::AgentUpdate(Fields::default())]);
}

#[test]
fn unknown_usage_stays_unknown_in_the_total() {
    let usage = Usage {
        input_tokens: Some(5),
        cost_usd: Some(-1.0),
        ..Usage::default()
    };
    let scenario = given_running(|_| {}).when(stops_having_used(0, "end_turn", usage));
    assert_eq!(
        scenario.session().usage(),
        Usage {
            input_tokens: Some(5),
            ..Usage::default()
        }
    );
}

#[test]
fn at_the_spending_cap_prompts_are_refused_and_waiting_ones_fail() {
    let scenario = given([
        create(),
        prompt("go"),
        Step::Claim("r1"),
        Step::UsdLeft(0.0),
    ])
    .when(prompt("more"))
    .then_refused(Refusal::SpendingCap)
    .when(starting(0));
    assert_eq!(scenario.ended().outcome, Outcome::Failed);
}
