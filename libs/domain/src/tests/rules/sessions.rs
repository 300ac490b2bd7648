use std::sync::Arc;

use serde_json::{Value, json};

use super::rules;
use crate::{
    Ask, Choices, Command, Decision, Event, Fields, Folders, Grant, InteractionId,
    InteractionResolved, Json, Permissions, Ready, Refusal, Remarks, Remember, Report, RequestNo,
    Response, RuleLevel, Rules, SessionConfigured, Status, Tool,
    tests::{
        ALL_OPTIONS, Scenario, Step, asks, create_with, given, given_running, offer, prompt,
        ready_with, report, respond, starting, stops,
    },
};

const ANSWERED: &[&str] = &["interaction.opened", "interaction.resolved"];
const WAITS: &[&str] = &["interaction.opened"];

fn given_rules(permissions: Permissions, rules: Rules) -> Scenario {
    given_running(|settings| {
        settings.permissions = permissions;
        settings.rules = rules;
    })
}

fn asks_for(request: u64, call: &Value) -> Step {
    let mut step = asks(request, "", ALL_OPTIONS);
    if let Step::Report(_, Report::Asked { ask, .. }) = &mut step {
        ask.tool_call = Json::of(call).read();
    }
    step
}

fn asks_to_run(request: u64, line: &str) -> Step {
    asks_for(
        request,
        &json!({"kind": "execute", "rawInput": {"command": line}}),
    )
}

fn respond_with(response: Response, remember: Option<Remember>, reason: Option<&str>) -> Step {
    let reason = reason.map(String::from);
    let id = InteractionId::known("int_0");
    Step::Command(Command::Respond(id, response, Remarks { remember, reason }))
}

fn set_rules(rules: Rules) -> Step {
    Step::Command(Command::Configure(SessionConfigured {
        rules: Some(rules),
        ..SessionConfigured::default()
    }))
}

fn resolved(scenario: &Scenario) -> &InteractionResolved {
    match scenario.events.last() {
        Some(Event::InteractionResolved(resolved)) => resolved,
        other => panic!("the last event is {other:?}"),
    }
}

#[track_caller]
fn assert_invalid(scenario: &Scenario, cause: &str) {
    let Some(Err(Refusal::InvalidResponse(why))) = &scenario.answer else {
        panic!("the answer is {:?}", scenario.answer);
    };
    assert!(why.contains(cause), "{why}");
    assert_eq!(scenario.events, []);
}

#[test]
fn the_event_names_the_rule_and_a_tenants_holds_from_the_next_approval() {
    let mut scenario = given_rules(Permissions::Ask, rules(&["Bash(git *)"], &[], &[]))
        .when(asks_to_run(0, "git push"))
        .then(ANSWERED);
    let answer = resolved(&scenario);
    assert_eq!((answer.decision, &*answer.by), (Decision::Approved, "rule"));
    assert_eq!(answer.rule, "Bash(git *)".parse().ok());

    scenario.context.tenant_rules = Arc::new(rules(&[], &[], &["Bash(git push *)"]));
    let scenario = scenario.when(asks_to_run(1, "git push"));
    let answer = resolved(&scenario);
    assert_eq!(answer.option_id.as_deref(), Some("reject_once!"));
    assert_eq!(answer.level, Some(RuleLevel::Tenant));
}

#[test]
fn new_rules_answer_what_is_open() {
    given_running(|_| {})
        .after([asks_to_run(0, "ls"), asks_to_run(1, "make")])
        .when(set_rules(rules(&["Bash(make)"], &[], &[])))
        .then(&["session.configured", "interaction.resolved"]);
}

#[test]
fn a_call_that_cannot_be_seen_whole_is_not_allowed_by_a_rule_nor_let_past_one() {
    let long_line = format!("echo {}", "x".repeat(20_000));
    let huge_edit = json!({
        "kind": "edit",
        "locations": [{"path": "src/a"}],
        "rawInput": {"content": "x".repeat(300_000)},
    });
    for (permissions, rules) in [
        (Permissions::Ask, rules(&["Bash", "Edit"], &[], &[])),
        (
            Permissions::AllowAll,
            rules(&[], &[], &["Bash(rm *)", "Edit(.env)"]),
        ),
    ] {
        given_rules(permissions, rules)
            .when(asks_to_run(0, &long_line))
            .then(WAITS)
            .when(asks_for(1, &huge_edit))
            .then(WAITS);
    }
}

fn asks_grant(grant: Grant, kind: &str) -> Step {
    report(Report::Asked {
        request: RequestNo(0),
        outstanding: Vec::new(),
        ask: Ask::for_grant(grant, "Open".into(), kind, &Fields::default()),
    })
}

#[test]
fn a_host_that_was_approved_ends_with_a_rule_against_it() {
    let (host, other) = ("WebFetch(domain:a.test)", "WebFetch(domain:b.test)");
    let scenario = given_rules(Permissions::Ask, rules(&[host], &[], &[other]))
        .when(asks_grant(Grant::Host("a.test:443".into()), "fetch"));
    assert_eq!(scenario.session().grants.len(), 1);

    let scenario = scenario
        .after([
            stops(0, "end_turn"),
            set_rules(rules(&[], &[], &[host])),
            prompt("next"),
        ])
        .when(starting(1))
        .then(&["run.stopping"])
        .after([Step::LeaseExpired("r1"), Step::Claim("r2")]);

    assert_eq!(scenario.session().grants, []);
}

#[test]
fn a_rule_answers_for_a_host_and_never_for_a_project() {
    given_rules(
        Permissions::Ask,
        rules(&["WebFetch(domain:a.test)", "Bash"], &[], &[]),
    )
    .when(asks_grant(Grant::Host("a.test:443".into()), "fetch"))
    .then(ANSWERED)
    .when(asks_grant(Grant::Host("b.test:443".into()), "fetch"))
    .then(WAITS)
    .when(asks_grant(Grant::Project("hash".into()), "execute"))
    .then(WAITS);
}

#[test]
fn a_remembered_answer_holds_for_the_same_call_and_no_other() {
    for (response, decision) in [
        (Response::Approve, Decision::Approved),
        (Response::Reject, Decision::Rejected),
    ] {
        let scenario = given_running(|_| {})
            .after([asks_to_run(0, "npm test"), asks_to_run(1, "npm test")])
            .when(respond_with(response, Some(Remember::Narrowest), None))
            .then(&[
                "interaction.resolved",
                "session.configured",
                "interaction.resolved",
            ])
            .when(asks_to_run(2, "npm test"))
            .then(ANSWERED);
        assert_eq!(resolved(&scenario).decision, decision);
        scenario.when(asks_to_run(3, "npm test -u")).then(WAITS);
    }
}

#[test]
fn what_cannot_be_remembered_stays_open() {
    let scenario = given_running(|_| {})
        .when(asks_to_run(0, "npm test > log"))
        .when(respond_with(
            Response::Approve,
            Some(Remember::Narrowest),
            None,
        ));
    assert_invalid(&scenario, "no rule can say just this");
    assert_eq!(scenario.session().status(), Status::AwaitingApproval);
}

#[test]
fn a_reason_steers_the_turn_or_is_the_next() {
    let refuse = respond_with(Response::Reject, None, Some("use make"));
    let scenario = given_running(|_| {})
        .when(asks_to_run(0, "npm test"))
        .when(respond_with(Response::Approve, None, Some("fine")));
    assert_invalid(&scenario, "only with a refusal");
    scenario
        .when(refuse.clone())
        .then(&["turn.queued", "interaction.resolved"]);

    given_running(|_| {})
        .after([
            report(Report::Ready(ready_with(Choices::default()))),
            asks_to_run(0, "ls"),
        ])
        .when(refuse)
        .then(&["turn.steered", "interaction.resolved"]);
}

#[test]
fn under_a_deny_rule_the_agent_is_never_told_to_stop_asking() {
    let always = Response::Option("allow_always!".into());
    let scenario = given_running(|_| {})
        .after([
            asks_to_run(0, "ls"),
            set_rules(rules(&[], &[], &["Bash(rm *)"])),
        ])
        .when(respond("int_0", always.clone()));
    assert_invalid(&scenario, "stop the agent from asking");

    let scenario = scenario
        .when(asks_to_run(1, "ls"))
        .when(respond("int_1", always));
    assert_invalid(
        &scenario,
        "one of: allow_once!, reject_always!, reject_once!",
    );
}

#[test]
fn a_run_from_before_the_rules_changed_starts_no_turn() {
    let deny = || rules(&[], &[], &["Bash(rm *)"]);
    given_running(|_| {})
        .after([stops(0, "end_turn"), set_rules(deny()), prompt("next")])
        .when(starting(1))
        .then(&["run.stopping"]);
    // It would refuse a mode that is now allowed.
    given_rules(Permissions::Ask, deny())
        .after([
            stops(0, "end_turn"),
            set_rules(Rules::default()),
            prompt("next"),
        ])
        .when(report(Report::CannotStart(offer(1), "the mode".into())))
        .then(&["run.stopping"]);
}

#[test]
fn an_agent_that_asks_only_because_of_a_rule_still_reads_its_other_files() {
    let ready = Ready {
        made_to_ask: vec![Tool::Read],
        folders: Some(Folders {
            cwd: "/session/work".into(),
            home: "/session/home".into(),
        }),
        ..ready_with(Choices::default())
    };
    let reads = |path| asks_for(0, &json!({"kind": "read", "locations": [{"path": path}]}));
    let create = create_with(|settings| {
        settings.permissions = Permissions::Reject;
        settings.rules = rules(&[], &[], &["Read(.env)"]);
    });
    let mut scenario = given([create, prompt("go"), Step::Claim("r1")])
        .after([report(Report::Ready(ready)), starting(0)]);
    for (path, decision) in [
        ("/session/work/a.rs", Decision::Approved),
        ("/session/work/.env", Decision::Rejected),
        ("/session/work/../home/login", Decision::Rejected),
    ] {
        scenario = scenario.when(reads(path));
        assert_eq!(resolved(&scenario).decision, decision, "{path}");
    }
}
