//! No report, hook or command makes an event that NATS would refuse.

use proptest::{prelude::*, test_runner::Config};

use super::*;

const KIB: usize = 1024;
const TURN: TurnId = TurnId(0);

/// Text of one character, at sizes around the limits and past all of them.
#[derive(Clone, Copy, Debug)]
struct Filler {
    character: char,
    bytes_as_json: usize,
}

impl Filler {
    fn text(self) -> String {
        self.at_most(usize::MAX)
    }

    /// As much as the gateway lets into a command.
    fn at_most(self, max_bytes: usize) -> String {
        let one = self.character.to_string();
        one.repeat(self.bytes_as_json.min(max_bytes) / (to_json(&one).len() - 2))
    }

    fn fields(self) -> Fields {
        Fields::default()
            .with("toolCallId", &self.at_most(4_000))
            .with("title", &self.at_most(4_000))
            .with("rawInput", &self.text())
    }
}

fn filler() -> impl Strategy<Value = Filler> {
    let characters = prop::sample::select(&['x', '"', '\u{1}', '😀'][..]);
    let sizes = prop::sample::select(&[6, 100 * KIB - 2, 246 * KIB, 600 * KIB][..]);
    (characters, sizes).prop_map(|(character, bytes_as_json)| Filler {
        character,
        bytes_as_json,
    })
}

fn ask(kind: InteractionKind, filler: Filler) -> Report {
    let option = PermissionOption {
        option_id: filler.at_most(500),
        name: filler.at_most(2 * KIB),
        kind: String::new(),
    };
    let mut options = vec![option; 300];
    options[0].option_id = filler.text();
    Report::Asked {
        request: RequestNo(1),
        outstanding: Vec::new(),
        ask: Ask {
            grant: Some(Grant::Host(filler.text())),
            kind,
            title: filler.text(),
            options,
            tool_call: Some(filler.fields()),
            schema: Some(filler.fields()),
        },
    }
}

const REPORTS: usize = 18;

fn large_report(choice: usize, filler: Filler) -> Report {
    let text = filler.text();
    let finished = |ending| Report::Finished {
        turn: TURN,
        ending,
        usage: Usage::default(),
        saved: Saved::Failed(filler.text()),
        steers_heard: 0,
    };
    let turn_id = Some(TURN);
    let job_id = JobId(0);
    match choice {
        0 => Report::Text(Delta::new(turn_id, text)),
        1 => Report::Reasoning(Delta::new(turn_id, text)),
        2 => Report::Update {
            turn: turn_id,
            kind: UpdateKind::ToolCall,
            fields: filler.fields(),
        },
        3 => Report::Update {
            turn: turn_id,
            kind: UpdateKind::Other,
            fields: Fields::default().with(&text, &0),
        },
        4 => ask(InteractionKind::Approval, filler),
        5 => ask(InteractionKind::Question, filler),
        6 => Report::Declared(Declaration {
            status: Verdict::Blocked,
            reason: text,
        }),
        7 => finished(Ending::Stopped(text)),
        8 => finished(Ending::Failed(text)),
        9 => finished(Ending::Interrupted(text)),
        10 => Report::Checkpointed(Checkpoint {
            turn_id,
            data: Json::of(&text),
            ..Checkpoint::empty(&Notes::default())
        }),
        11 => Report::ShellRan(ShellRan {
            job_id: None,
            command: text.clone(),
            output: ShellOutput {
                stdout: text.clone(),
                stderr: text,
                ..ShellOutput::default()
            },
        }),
        12 => Report::Pushed(WorkspacePushed {
            base: Some("b".repeat(2_000)),
            job_id,
            branch: text.clone(),
            commit: text,
            skipped: Vec::new(),
            submodules: Vec::new(),
        }),
        13 => Report::JobFailed(JobFailed {
            job_id,
            error: text,
        }),
        15 => Report::Retrying(TURN, Some(text)),
        16 => {
            let choice = AgentChoice {
                id: filler.at_most(limit::ARGUMENT_BYTES),
                name: text.clone(),
                description: Some(text.clone()),
            };
            Report::Ready(ready_with(Choices {
                model: Some(text.clone()),
                mode: Some(text),
                models: vec![choice.clone(); 20],
                modes: vec![choice; 20],
            }))
        }
        14 => Report::Fault(Fault {
            kind: text.clone(),
            reason: text,
        }),
        _ => Report::Ended {
            ended: RunEnded {
                reason: EndReason::StartFailed,
                error: Some(text.clone()),
                stderr: text,
            },
            steers_heard: 0,
        },
    }
}

/// A running turn, a goal and a job, each from the largest command that a gateway sends.
fn given_large_commands(filler: Filler) -> Scenario {
    let argument = || filler.at_most(limit::ARGUMENT_BYTES);
    let create = create_with(|settings| {
        settings.instructions = Some(filler.at_most(limit::SETTINGS_BYTES));
        settings.model = Some(argument());
        settings.mode = Some(argument());
        settings.files = Files::Clone(Box::new(CloneSettings {
            setup: Some(argument()),
            env: [("NAME".into(), argument())].into(),
            ..CloneSettings::new(GitSource {
                forge: None,
                url: argument(),
                git_ref: None,
                credential: None,
            })
        }));
    });
    let (prompt, _blob) = Prompt::new(vec![text_block(&filler.text())]);
    let commands = [
        Command::SetTitle(filler.text()),
        Command::Submit {
            prompt,
            origin: Origin::Prompt,
            if_busy: IfBusy::Queue,
        },
        Command::CreateGoal {
            objective: argument(),
            completion_criterion: Some(argument()),
            budget: Budget::default(),
            start: true,
        },
        Command::StartJob {
            job: Job::Shell {
                command: argument(),
                timeout_ms: 1,
            },
            start_by: Millis(1_000),
        },
    ];
    given([create]).after(commands.map(Step::Command)).after([
        Step::Claim("r1"),
        starting(0),
        report(Report::JobStarting(JobId(0))),
    ])
}

#[track_caller]
fn assert_all_fit(log: &[Recorded]) {
    let name = "😀".repeat(200);
    let actor = Actor {
        token: name.clone(),
        on_behalf_of: Some(name),
    };
    for recorded in log {
        let stored = recorded.store(Some(&actor));
        let bytes = stored.data.len();
        assert!(bytes <= 512 * KIB, "{}: {bytes}", stored.kind);
    }
}

#[test]
fn each_report_fits_when_every_character_needs_escaping() {
    let filler = Filler {
        character: '\u{1}',
        bytes_as_json: 600 * KIB,
    };
    for choice in 0..REPORTS {
        let scenario = given_large_commands(filler).when(report(large_report(choice, filler)));
        assert!(!scenario.events.is_empty(), "report {choice}");
        assert_all_fit(&scenario.log);
    }
}

#[test]
fn long_text_is_split_and_none_of_it_is_lost() {
    let text = "é".repeat(limit::DELTA_BYTES) + "!";
    let scenario = given_running(|_| {})
        .when(says(0, &text))
        .then(&["text.delta"; 3]);
    let mut transcript = Transcript::default();
    for recorded in scenario.log {
        transcript.add(recorded.seq, recorded.event);
    }
    assert_eq!(transcript.into_turn(TURN).text, text);
}

#[test]
fn the_tombstone_of_a_session_that_was_used_daily_for_years_fits_and_keeps_its_total() {
    const DAYS: u64 = 2_000;
    let usage = Usage {
        input_tokens: Some(1),
        ..Usage::default()
    };
    let mut scenario = given([create_with(|settings| {
        settings.adapter = AdapterId::known("a".repeat(128));
        settings.workspace_id = Some(WorkspaceId::known("w".repeat(128)));
    })]);
    for turn in 0..DAYS {
        scenario = scenario.after([
            prompt("go"),
            Step::Claim("r1"),
            starting(turn),
            stops_having_used(turn, "end_turn", usage),
            Step::Wait(86_400_000),
        ]);
    }
    let before = scenario.session().spending.clone();

    let scenario = scenario.when(Step::Command(Command::Purge));

    assert_all_fit(&scenario.log);
    assert_eq!(scenario.session().usage().input_tokens, Some(DAYS));
    let last_year = &before[before.len() - 365..];
    assert!(scenario.session().spending.ends_with(last_year));
}

proptest! {
    #![proptest_config(Config { cases: 16, ..seeded() })]

    #[test]
    fn any_reports_after_any_commands_give_events_that_fit(
        in_commands in filler(),
        reports in prop::collection::vec((0..REPORTS, filler()), 1..6),
    ) {
        let mut scenario = given_large_commands(in_commands);
        for (choice, filler) in reports {
            scenario = scenario.when(report(large_report(choice, filler)));
        }
        assert_all_fit(&scenario.when(Step::Command(Command::Purge)).log);
    }

    #[test]
    fn any_hooks_give_events_that_fit(filler in filler()) {
        let mut data = Fields::default();
        for name in ["prompt", "tool_name", "tool_input", "tool_response", "prompt_response"] {
            data.insert(name, &filler.text());
        }
        let novel = filler.text();
        let kinds = ["BeforeAgent", "BeforeTool", "PermissionRequest", "AfterTool", &novel, "Stop"];
        let hooks = kinds.map(|kind| Step::Hook(Hook::read(kind, data.clone()), None));
        assert_all_fit(&given(hooks).log);
    }
}
