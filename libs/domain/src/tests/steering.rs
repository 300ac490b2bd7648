//! Steering a turn, editing one that waits, and configuring a session.

use super::*;

fn given_steerable() -> Scenario {
    let ready = report(Report::Ready(ready_with(Choices::default())));
    given([
        create(),
        prompt("go"),
        Step::Claim("r1"),
        ready,
        starting(0),
    ])
}

fn steer(text: &str) -> Step {
    prompt_if_busy(text, IfBusy::Steer)
}

fn stops_having_heard(steers_heard: usize) -> Step {
    report(Report::Finished {
        turn: TurnId(0),
        ending: Ending::Stopped("end_turn".into()),
        usage: Usage::default(),
        saved: Saved::Unchanged,
        steers_heard,
    })
}

fn configure(change: impl FnOnce(&mut SessionConfigured)) -> Step {
    let mut configured = SessionConfigured::default();
    change(&mut configured);
    Step::Command(Command::Configure(configured))
}

/// The prompts that wait, in their order.
fn queue_of(scenario: &Scenario) -> Vec<String> {
    let text_at = |turn: &QueuedTurn| match &scenario.log[turn.seq.0 as usize - 1].event {
        Event::TurnQueued(queued) | Event::TurnEdited(queued) => text_of(&queued.input),
        other => panic!("{other:?} is no prompt"),
    };
    scenario.session().queue.iter().map(text_at).collect()
}

#[test]
fn words_that_came_too_late_are_the_next_turns_in_their_order() {
    let steered = given_steerable()
        .after([prompt("later"), steer("a"), steer("b")])
        .when(steer("c"))
        .then(&["turn.steered"]);
    assert_eq!(steered.answer, Some(Ok(Accepted::Turn(TurnId(0)))));

    let ended = steered.when(stops_having_heard(1));

    assert_eq!(queue_of(&ended), ["b", "c", "later"]);
}

#[test]
fn words_are_not_given_again_after_a_lost_run_or_a_cancel() {
    let lost = given_steerable().after([steer("a"), Step::LeaseExpired("r1")]);
    let cancel = Step::Command(Command::Cancel(None));
    let cancelled = given_steerable().after([steer("a"), cancel, stops_having_heard(0)]);

    assert!(!lost.session().is_busy() && !cancelled.session().is_busy());
}

#[test]
fn words_for_an_agent_that_cannot_take_them_go_first_but_never_before_what_they_correct() {
    let running = given_running(|_| {}).after([prompt("later"), steer("a"), steer("b")]);
    assert_eq!(queue_of(&running), ["a", "b", "later"]);
    assert_eq!(running.answer, Some(Ok(Accepted::Turn(TurnId(3)))));

    let starting = given([create(), prompt("go"), steer("a")]);
    assert_eq!(queue_of(&starting), ["go", "a"]);
}

#[test]
fn a_turn_holds_only_so_many_steers() {
    given_steerable()
        .after(vec![steer("a"); 63])
        .when(steer("the last"))
        .then(&["turn.steered"])
        .when(steer("one more"))
        .then(&["turn.queued"]);
}

#[test]
fn a_turn_holds_128_kib_of_steers() {
    let of_size = |bytes: usize| steer(&"x".repeat(bytes - Prompt::text("").input.text().len()));
    for (bytes, event) in [(1_024, "turn.steered"), (1_025, "turn.queued")] {
        given_steerable()
            .after([of_size(127 * 1_024)])
            .when(of_size(bytes))
            .then(&[event]);
    }
}

#[test]
fn a_turn_does_not_start_with_a_prompt_or_a_model_that_has_changed_since_its_offer() {
    let edit = Step::Command(Command::Edit(TurnId(0), Prompt::text("edited")));
    for change in [edit, configure(|new| new.model = Some("large".into()))] {
        let offered = given([create(), prompt("go"), prompt("later"), Step::Claim("r1")]);
        let stale = Offer {
            turn: TurnId(0),
            as_of: offered.session().directive().unwrap().seq,
        };
        let changed = offered.after([change]);
        let fresh = Offer {
            as_of: changed.session().directive().unwrap().seq,
            ..stale
        };
        changed
            .when(report(Report::Starting(stale)))
            .then(&[])
            .when(report(Report::Starting(fresh)))
            .then(&["turn.started"]);
    }
}

#[test]
fn only_a_turn_that_waits_can_be_edited_and_it_keeps_its_place() {
    let edit = |turn| Step::Command(Command::Edit(TurnId(turn), Prompt::text("edited")));
    let edited = given_running(|_| {})
        .after([prompt("a"), prompt("b"), edit(1)])
        .when(edit(0))
        .then_refused(Refusal::NotQueued(TurnId(0)))
        .when(edit(3))
        .then_refused(Refusal::NoTurn(TurnId(3)));

    assert_eq!(queue_of(&edited), ["edited", "b"]);
}

#[test]
fn a_new_policy_answers_the_open_approvals_that_it_covers() {
    let changed = given_running(|_| {})
        .after([
            asks(1, "execute", ALL_OPTIONS),
            asks(2, "edit", ALL_OPTIONS),
        ])
        .when(configure(|new| {
            new.permissions = Some(Permissions::AllowEdits);
        }))
        .then(&["session.configured", "interaction.resolved"]);

    let open: Vec<_> = changed
        .session()
        .pending()
        .map(|open| open.request)
        .collect();
    assert_eq!(open, [RequestNo(1)]);
}

#[test]
fn a_prompt_with_a_large_attachment_keeps_all_its_text_in_its_event() {
    let text = "word ".repeat(1_000);
    let image = Fields::default()
        .with("type", &"image")
        .with("uri", &"file:///a/../sc%20reen.png")
        .with("data", &"A".repeat(limit::INLINE_BYTES));

    let (prompt, blob) = Prompt::new(vec![text_block(&text), image]);

    let queued = TurnQueued::new(TurnId(0), prompt, Origin::Prompt);
    assert_eq!(queued.blob, blob.map(|blob| blob.id));
    assert_eq!(text_of(&queued.input), text);
    assert!(!queued.is_text_cut());
    assert!(queued.input.text().contains(r#""name":"sc_reen.png""#));
}
