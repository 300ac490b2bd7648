use super::*;

fn pursuing(budget: Budget) -> Scenario {
    given([
        create(),
        create_goal(budget, true),
        Step::Claim("r1"),
        starting(0),
    ])
}

fn goal(scenario: &Scenario) -> &Goal {
    scenario.session().goal.as_ref().unwrap()
}

#[test]
fn a_goal_pauses_when_the_last_prompt_that_it_waits_behind_is_cancelled() {
    let cancel = |turn| Step::Command(Command::Cancel(Some(TurnId(turn))));
    given([
        create(),
        prompt("a"),
        prompt("b"),
        create_goal(Budget::default(), true),
    ])
    .when(cancel(0))
    .then(&["turn.ended"])
    .when(cancel(1))
    .then(&["turn.ended", "goal.paused"]);
}

#[test]
fn a_second_goal_is_refused() {
    given([create(), create_goal(Budget::default(), false)])
        .when(create_goal(Budget::default(), false))
        .then_refused(Refusal::GoalExists);
}

#[test]
fn a_turn_that_ends_well_queues_another_with_the_budget_left() {
    let scenario = pursuing(Budget::default())
        .when(stops(0, "end_turn"))
        .then(&["turn.ended", "turn.queued"]);
    let Event::TurnQueued(next) = &scenario.events[1] else {
        unreachable!()
    };
    assert!(text_of(&next.input).contains("migrate\nBudget left: 49 turns."));
}

#[test]
fn peoples_prompts_go_first() {
    let scenario = pursuing(Budget::default()).after([stops(0, "end_turn"), prompt("wait")]);
    assert_eq!(
        scenario
            .session()
            .queue
            .iter()
            .map(|turn| turn.origin)
            .collect::<Vec<_>>(),
        [Origin::Prompt, Origin::Goal]
    );
}

#[test]
fn a_turn_that_ends_badly_pauses_it() {
    for step in [
        stops(0, "refusal"),
        stops(0, "cancelled"),
        Step::LeaseExpired("r1"),
    ] {
        let scenario = pursuing(Budget::default()).when(step);
        assert_eq!(
            (goal(&scenario).status, scenario.session().status()),
            (GoalStatus::Paused, Status::Idle)
        );
    }
}

#[test]
fn a_spent_budget_blocks_it_for_good() {
    let usage = Usage {
        input_tokens: Some(7),
        output_tokens: Some(3),
        ..Usage::default()
    };
    pursuing(Budget {
        tokens: Some(10),
        ..Budget::default()
    })
    .when(stops_having_used(0, "end_turn", usage))
    .then(&["turn.ended", "goal.blocked"])
    .when(Step::Command(Command::ResumeGoal { start: true }))
    .then_refused(Refusal::GoalStatus("its budget of tokens is spent".into()));
}

#[test]
fn three_turns_in_a_row_without_a_tool_call_block_it() {
    let talks = |turn| [starting(turn), stops(turn, "end_turn")];
    let scenario = pursuing(Budget::default())
        .after([
            stops(0, "end_turn"),
            starting(1),
            calls_tool(1, "a"),
            stops(1, "end_turn"),
        ])
        .after(talks(2))
        .after(talks(3))
        .then(&["turn.ended", "turn.queued"])
        .after(talks(4));
    assert_eq!(
        goal(&scenario).terminal_reason.as_deref(),
        Some("3 turns in a row called no tool")
    );
}

#[test]
fn a_complete_goal_stays_until_the_next_is_created() {
    let scenario = pursuing(Budget::default())
        .when(report(Report::Declared(Declaration {
            status: Verdict::Complete,
            reason: "done".into(),
        })))
        .when(stops(0, "end_turn"))
        .then(&["turn.ended"]);
    assert_eq!(
        (goal(&scenario).status, goal(&scenario).turns_used),
        (GoalStatus::Complete, 1)
    );
    scenario
        .when(create_goal(Budget::default(), false))
        .then(&["goal.created"]);
}

#[test]
fn pausing_drops_its_waiting_turn_and_cancelling_returns_it_as_it_was() {
    let scenario = given([create(), create_goal(Budget::default(), true)])
        .when(Step::Command(Command::PauseGoal))
        .then(&["goal.paused", "turn.ended"])
        .when(Step::Command(Command::CancelGoal));
    let Some(Ok(Accepted::Goal(goal))) = &scenario.answer else {
        panic!("the answer is {:?}", scenario.answer);
    };
    assert_eq!(goal.status, GoalStatus::Paused);
    scenario
        .when(Step::Command(Command::PauseGoal))
        .then_refused(Refusal::NoGoal);
}

#[test]
fn the_turn_that_reaches_the_spending_cap_blocks_it() {
    pursuing(Budget::default())
        .when(Step::UsdLeft(1.0))
        .when(stops_having_used(
            0,
            "end_turn",
            Usage {
                cost_usd: Some(1.0),
                ..Usage::default()
            },
        ))
        .then(&["turn.ended", "goal.blocked"]);
}
