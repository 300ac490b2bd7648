//! Calls to a model are booked as they happen, and once.

use super::*;

fn costing(usd: f64) -> Usage {
    Usage {
        cost_usd: Some(usd),
        ..Usage::default()
    }
}

fn calls_model(turn: Option<u64>, usd: f64) -> Step {
    report(Report::ModelCalled(ModelCalled {
        turn_id: turn.map(TurnId),
        host: "api.test".into(),
        model: "m".into(),
        status: 200,
        usage: costing(usd),
        estimated: false,
    }))
}

#[test]
fn a_turn_costs_what_the_proxy_counted_and_not_what_the_agent_says() {
    let scenario = given_running(|_| {})
        .after([calls_model(Some(0), 0.25), calls_model(Some(0), 0.5)])
        .when(stops_having_used(0, "end_turn", costing(9.0)));

    assert_eq!(scenario.ended().usage, costing(0.75));
    let scenario = scenario.after([calls_model(None, 1.0)]);
    assert_eq!(scenario.session().usage(), costing(1.75));
    assert_eq!(scenario.session().spending[0].turns, 1);
}

#[test]
fn a_turn_whose_runner_is_lost_keeps_its_cost() {
    let scenario = given_running(|_| {})
        .after([calls_model(Some(0), 0.25)])
        .when(Step::LeaseExpired("r1"));

    assert_eq!(scenario.ended().usage, costing(0.25));
    assert_eq!(scenario.session().usage(), costing(0.25));
}

#[test]
fn a_sessions_cap_is_reached_within_a_turn_and_refuses_the_next() {
    let scenario = given_running(|settings| settings.max_usd = Some(0.3));
    let scenario = scenario.after([calls_model(Some(0), 0.1)]);
    assert_eq!(scenario.session().allowance(None), Allowance::Capped);
    assert_eq!(
        scenario.session().allowance(Some(0.0)),
        Allowance::Spent(Refusal::SpendingCap)
    );

    let scenario = scenario.after([calls_model(Some(0), 0.2)]);

    let refusal = Refusal::SessionCap { max_usd: 0.3 };
    assert_eq!(
        scenario.session().allowance(None),
        Allowance::Spent(refusal.clone())
    );
    scenario.when(prompt("more")).then_refused(refusal);
}
