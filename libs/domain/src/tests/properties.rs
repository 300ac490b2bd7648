//! The promises, held against random sequences of commands, reports and failures.

use std::{collections::BTreeMap, iter::successors};

use proptest::{prelude::*, test_runner::Config};

use super::*;

const FIRST_REWIND_CHOICE: u8 = 244;

/// A step that may depend on the state, so that most of them apply and some are stale.
fn step(scenario: &Scenario, choice: u8, stale: bool) -> Step {
    const RUNS: [&str; 3] = ["r1", "r2", "r3"];
    let session = scenario.aggregate.state.as_ref();
    let any_run = RUNS[usize::from(choice) % 3];
    let held = RUNS
        .into_iter()
        .find(|run| session.is_some_and(|session| session.is_held_by(&RunId::known(run))));
    let run = held.filter(|_| !stale).unwrap_or(any_run);
    let current = session
        .and_then(|session| session.directive()?.turn)
        .map(|turn| turn.id.0);
    let turn = current.filter(|_| !stale).unwrap_or(u64::from(choice % 4));
    let job = session
        .and_then(|session| session.jobs.first())
        .map_or(JobId(0), |job| job.id);
    let pending = session
        .and_then(|session| session.pending().next())
        .map_or("int_0".into(), |open| open.id.to_string());
    let step = match choice % 42 {
        38 => prompt_if_busy("rather", IfBusy::Steer),
        39 => report(Report::Ready(ready_with(Choices::default()))),
        40 => Step::Command(Command::Edit(TurnId(turn), Prompt::text("edited"))),
        41 => Step::Command(Command::Configure(SessionConfigured {
            model: Some("other".into()),
            permissions: stale.then_some(Permissions::AllowEdits),
            ..SessionConfigured::default()
        })),
        0 if stale => Step::Command(Command::Recover),
        0 => create_with(|settings| settings.on_interrupt = OnInterrupt::Continue),
        1..=3 => prompt("go"),
        4 => prompt_if_busy(
            "now",
            if stale {
                IfBusy::Reject
            } else {
                IfBusy::Interrupt
            },
        ),
        5 => Step::Command(Command::Cancel(stale.then_some(TurnId(turn)))),
        6..=8 => Step::Claim(any_run),
        9..=13 => starting(turn),
        14 | 15 => says(turn, "text\0"),
        16 => calls_tool(turn, any_run),
        17 => asks(u64::from(choice), "edit", ALL_OPTIONS),
        18 => respond(&pending, Response::Approve),
        19..=21 => stops_having_used(
            turn,
            "end_turn",
            Usage {
                cost_usd: Some(0.1),
                ..Usage::default()
            },
        ),
        22 => stops(turn, "refusal"),
        23 => checkpoint(turn),
        24 => Step::LeaseExpired(run),
        25 => report(Report::Ended {
            ended: RunEnded::because(if stale {
                EndReason::Idle
            } else {
                EndReason::StartFailed
            }),
            steers_heard: 0,
        }),
        26 => Step::Command(if stale {
            Command::Archive
        } else {
            Command::Stop
        }),
        27 => Step::Command(if stale {
            Command::Destroy
        } else {
            Command::Unarchive
        }),
        28 => create_goal(Budget::default(), !stale),
        29 => Step::Command(if stale {
            Command::CancelGoal
        } else {
            Command::PauseGoal
        }),
        30 => Step::Command(Command::ResumeGoal { start: true }),
        31 => report(Report::Declared(Declaration {
            status: Verdict::Complete,
            reason: String::new(),
        })),
        32 => shell(),
        33 => report(Report::JobStarting(job)),
        34 => report(Report::JobFailed(JobFailed {
            job_id: job,
            error: String::new(),
        })),
        35 => Step::UsdLeft(if stale { 0.0 } else { 0.1 }),
        36 => fork_with(|fork| fork.prompt = stale.then(|| Prompt::text("go"))),
        _ => Step::Wait(i64::from(choice) * 1_000_000),
    };
    if let Step::Report(_, report) = step {
        Step::Report(run, report)
    } else {
        step
    }
}

/// A rewind to any turn that ran. Unless it is stale, steps that make the session idle come first.
fn rewind(mut scenario: Scenario, choice: u8, stale: bool) -> Scenario {
    if !stale {
        scenario = wind_down(scenario);
    }
    let mut running = None;
    let mut targets = Vec::new();
    for Recorded { event, .. } in &scenario.log {
        match event {
            Event::SessionForked(forked) => targets.push(forked.forked_from.turn_id),
            Event::TurnStarted(started) => running = Some(started.turn_id),
            Event::TurnEnded(ended) if running == Some(ended.turn_id) => {
                targets.push(ended.turn_id);
            }
            _ => {}
        }
    }
    if targets.is_empty() {
        return scenario;
    }
    let step = scenario.rewind_to(targets[usize::from(choice) % targets.len()]);
    scenario.when(step)
}

fn wind_down(scenario: Scenario) -> Scenario {
    scenario
        .when(Step::Command(Command::Stop))
        .after(["r1", "r2", "r3"].map(Step::LeaseExpired))
}

/// Plays the steps, then stops the session and loses its run, after which nothing may be left open.
fn play(choices: Vec<(u8, bool)>) -> Scenario {
    let with_timeout = |settings: &mut Settings| settings.approval_timeout_ms = Some(5);
    let mut scenario = given([if choices.len().is_multiple_of(3) {
        fork_with(|fork| with_timeout(Arc::make_mut(&mut fork.settings)))
    } else {
        create_with(with_timeout)
    }]);
    for (choice, stale) in choices {
        if choice >= FIRST_REWIND_CHOICE {
            scenario = rewind(scenario, choice, stale);
            continue;
        }
        let before = scenario.aggregate.state.clone();
        let step = step(&scenario, choice, stale);
        scenario = scenario.when(step);
        assert!(
            !scenario.events.is_empty() || scenario.aggregate.state == before,
            "the state changed without an event"
        );
    }
    wind_down(scenario)
}

fn choices() -> impl Strategy<Value = Vec<(u8, bool)>> {
    prop::collection::vec((any::<u8>(), prop::bool::weighted(0.15)), 0..150)
}

proptest! {
    #![proptest_config(Config { cases: 400, ..seeded() })]

    #[test]
    fn events_are_numbered_without_a_gap(choices in choices()) {
        for (recorded, seq) in play(choices).log.iter().zip(1..) {
            prop_assert_eq!(recorded.seq, Seq(seq));
        }
    }

    #[test]
    fn every_turn_starts_at_most_once_alone_and_ends_exactly_once(choices in choices()) {
        let mut courses = BTreeMap::<TurnId, String>::new();
        let mut running = None;
        for recorded in play(choices).log {
            let (id, mark) = match recorded.event {
                Event::TurnQueued(queued) => (queued.turn_id, 'q'),
                Event::TurnStarted(started) => {
                    prop_assert_eq!(running.replace(started.turn_id), None);
                    (started.turn_id, 's')
                }
                Event::TurnEnded(ended) => {
                    running.take_if(|id| *id == ended.turn_id);
                    (ended.turn_id, 'e')
                }
                _ => continue,
            };
            courses.entry(id).or_default().push(mark);
        }
        for (turn, course) in courses {
            prop_assert!(course == "qse" || course == "qe", "turn {turn}: {course}");
        }
    }

    #[test]
    fn every_run_interaction_and_job_is_closed_once(choices in choices()) {
        let log = play(choices).log;
        let count = |kind| log.iter().filter(|recorded| recorded.event.kind() == kind).count();
        prop_assert_eq!(count("run.claimed"), count("run.ended"));
        prop_assert_eq!(count("interaction.opened"), count("interaction.resolved"));
        prop_assert_eq!(count("job.queued"), count("job.failed"));
    }

    #[test]
    fn the_turns_that_are_not_rewound_are_the_ancestors_of_the_last(choices in choices()) {
        let scenario = play(choices);
        let mut starts = BTreeMap::new();
        let mut parents = BTreeMap::new();
        let mut last = None;
        for Recorded { seq, event, .. } in &scenario.log {
            match event {
                Event::TurnStarted(started) => {
                    starts.insert(started.turn_id, *seq);
                    parents.insert(started.turn_id, last.replace(started.turn_id));
                }
                Event::SessionRewound(rewound) => last = Some(rewound.turn_id),
                _ => {}
            }
        }
        let line: Vec<_> = successors(last, |turn| *parents.get(turn)?).collect();
        for (turn, seq) in starts {
            prop_assert_eq!(scenario.session().is_rewound(seq), !line.contains(&turn));
        }
    }

    #[test]
    fn a_rewind_leaves_no_run_or_work_and_spends_nothing(choices in choices()) {
        let mut state = None::<Session>;
        for recorded in play(choices).log {
            let spent = state.as_ref().map(Session::usage);
            Session::evolve(&mut state, &recorded);
            if let (Event::SessionRewound(rewound), Some(session)) = (recorded.event, &state) {
                prop_assert_eq!(session.agenda(), None);
                prop_assert_eq!(session.status(), Status::Idle);
                prop_assert_eq!(Some(session.usage()), spent);
                prop_assert_eq!(session.assignment().checkpoint, Some(rewound.checkpoint));
                prop_assert_eq!(session.assignment().lost_turns, []);
            }
        }
    }

    #[test]
    fn replay_through_storage_equals_the_live_state_from_any_snapshot(
        choices in choices(),
        snapshot_at in 0..60_u64,
    ) {
        let scenario = play(choices);
        let actor = Actor::named("bot");
        let mut replayed = Aggregate::<Session>::default();
        for recorded in &scenario.log {
            replayed.replay(&recorded.store(Some(&actor))).unwrap();
            if recorded.seq == Seq(snapshot_at) {
                replayed.state = serde_json::from_str(&to_json(&replayed.state)).unwrap();
            }
        }
        prop_assert_eq!(replayed.state, scenario.aggregate.state);
    }
}
