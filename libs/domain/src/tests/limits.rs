//! What a session does at a figure of docs/limits.md, and one past it. The figures are written out,
//! so that a change to a constant fails here.

use super::*;

const KIB: usize = 1024;

fn asks_for_host(request: u64) -> Step {
    let grant = Grant::Host(format!("{request}.test:443"));
    report(Report::Asked {
        request: RequestNo(request),
        outstanding: Vec::new(),
        ask: Ask::for_grant(grant, "Connect".into(), "fetch", &Fields::default()),
    })
}

fn fields_of_size(bytes: usize) -> Fields {
    let with_output = |output: String| Fields::default().with("rawOutput", &output);
    with_output("x".repeat(bytes - with_output(String::new()).size()))
}

#[test]
fn models_and_modes_past_200_kib_are_left_out() {
    let choice = |id: String| AgentChoice {
        id,
        name: String::new(),
        description: None,
    };
    let id_bytes = KIB - to_json(&choice(String::new())).len();
    let list = vec![choice("x".repeat(id_bytes)); 201];
    let mut choices = Choices {
        models: list.clone(),
        modes: list,
        ..Choices::default()
    };

    choices.cut_to_fit();

    assert_eq!((choices.models.len(), choices.modes.len()), (200, 200));
}

#[test]
fn a_ninth_job_is_refused() {
    given([create()])
        .after(vec![shell(); 8])
        .when(shell())
        .then_refused(Refusal::TooManyJobs);
}

#[test]
fn a_goal_without_a_budget_is_blocked_after_fifty_turns() {
    let works = |turn| {
        [
            starting(turn),
            calls_tool(turn, "t"),
            stops(turn, "end_turn"),
        ]
    };
    let status = |scenario: &Scenario| scenario.session().goal.as_ref().unwrap().status;
    let goal = create_goal(Budget::default(), true);

    let scenario = given([create(), goal, Step::Claim("r1")]).after((0..49).flat_map(works));
    assert_eq!(status(&scenario), GoalStatus::Active);
    assert_eq!(status(&scenario.after(works(49))), GoalStatus::Blocked);
}

#[test]
fn the_hundred_and_first_approved_host_displaces_the_oldest() {
    let approves = |number: u64| {
        let id = format!("int_{number}");
        [asks_for_host(number), respond(&id, Response::Approve)]
    };
    let oldest_and_count = |scenario: &Scenario| {
        let grants = scenario.session().assignment().grants;
        (grants[0].clone(), grants.len())
    };

    let scenario = given_running(|_| {}).after((0..100).flat_map(approves));
    let first = Grant::Host("0.test:443".into());
    assert_eq!(oldest_and_count(&scenario), (first, 100));

    let second = Grant::Host("1.test:443".into());
    assert_eq!(
        oldest_and_count(&scenario.after(approves(100))),
        (second, 100)
    );
}

#[test]
fn an_update_or_a_prompt_past_255_kib_moves_to_a_blob() {
    assert!(fields_of_size(255 * KIB).spill().is_none());
    assert!(fields_of_size(255 * KIB + 1).spill().is_some());

    let blob_of_prompt = |bytes| Prompt::new(vec![fields_of_size(bytes - "[]".len())]).1;
    assert!(blob_of_prompt(255 * KIB).is_none());
    assert!(blob_of_prompt(255 * KIB + 1).is_some());
}

#[test]
fn an_error_and_a_stop_reason_are_cut() {
    let ended_by = |ending| {
        let finished = Report::Finished {
            turn: TurnId(0),
            ending,
            usage: Usage::default(),
            saved: Saved::Unchanged,
            steers_heard: 0,
        };
        given_running(|_| {}).when(report(finished)).ended().clone()
    };
    for over in [0, 1] {
        let failed = ended_by(Ending::Failed("é".repeat(4_000 + over)));
        assert_eq!(failed.error, Some("é".repeat(4_000)));
        let stopped = ended_by(Ending::Stopped("é".repeat(200 + over)));
        assert_eq!(stopped.stop_reason, Some("é".repeat(200)));
    }
}

#[test]
fn text_past_40_kib_is_two_deltas() {
    given_running(|_| {})
        .when(says(0, &"x".repeat(40 * KIB)))
        .then(&["text.delta"])
        .when(says(0, &"x".repeat(40 * KIB + 1)))
        .then(&["text.delta"; 2]);
}

#[test]
fn a_field_of_a_hook_past_100_kib_is_cut() {
    let text_of_size = |bytes: usize| "x".repeat(bytes - "\"\"".len());
    let read = |text: &str| Hook::read("UserPromptSubmit", Fields::default().with("prompt", &text));

    let whole = text_of_size(100 * KIB);
    assert!(read(&whole) == Hook::Prompt(whole));
    let Hook::Prompt(cut) = read(&text_of_size(100 * KIB + 1)) else {
        panic!("it is no prompt");
    };
    assert!(cut.ends_with("x [cut]") && cut.len() < 100 * KIB);
}
