//! Decisions tested as: given what has happened, when this happens, then these events.

mod access;
mod branches;
mod event_sizes;
mod fields;
mod goals;
mod hooks;
mod interactions;
mod lifecycle;
mod limits;
mod memory;
mod network;
mod properties;
mod pull_requests;
mod rules;
mod runs;
mod schedules;
mod spending;
mod steering;
mod tasks;
mod turns;
mod webhooks;

use std::sync::Arc;

use crate::{decide::Context, *};

/// Anything that can happen to a session.
#[derive(Clone, Debug)]
enum Step {
    Command(Command),
    CommandBy(Requester, Command),
    Claim(&'static str),
    Report(&'static str, Report),
    LeaseExpired(&'static str),
    Wait(i64),
    UsdLeft(f64),
    /// With the pane that holds the session.
    Hook(Hook, Option<Pane>),
}

#[derive(Default)]
struct Scenario {
    aggregate: Aggregate<Session>,
    context: Context,
    log: Vec<Recorded>,
    /// What the last step led to.
    events: Vec<Event>,
    follow_ups: Vec<FollowUp>,
    answer: Option<Result<Accepted, Refusal>>,
}

fn given(steps: impl IntoIterator<Item = Step>) -> Scenario {
    Scenario::default().after(steps)
}

/// A session whose turn 0 is running on the run `r1`.
fn given_running(settings: impl FnOnce(&mut Settings)) -> Scenario {
    given([
        create_with(settings),
        prompt("go"),
        Step::Claim("r1"),
        starting(0),
    ])
}

impl Scenario {
    fn when(mut self, step: Step) -> Self {
        let log = &mut self.aggregate;
        let context = self.context.clone();
        self.answer = None;
        match step {
            Step::Command(command) => {
                let mut requester = Requester::internal("bot");
                requester.actor.on_behalf_of = Some("ada".into());
                self.answer = Some(decide::command(log, command, &requester, context));
            }
            Step::CommandBy(requester, command) => {
                self.answer = Some(decide::command(log, command, &requester, context));
            }
            Step::Claim(run) => {
                decide::claim(log, &PoolId::known("default"), claimed(run), false, context);
            }
            Step::Report(run, report) => {
                decide::reports(log, &RunId::known(run), [report], context);
            }
            Step::LeaseExpired(run) => decide::lease_expired(log, &RunId::known(run), context),
            Step::Hook(hook, holder) => {
                let settings = Arc::new(Settings {
                    terminal_timeout_ms: Some(100),
                    ..Settings::new(AdapterId::known(CLAUDE), PoolId::known("default"))
                });
                let actor = Requester::internal("ada");
                let decided = decide::hook(log, hook, settings, holder.as_ref(), &actor, context);
                self.answer = Some(decided.map(|()| Accepted::Done));
            }
            Step::Wait(ms) => {
                self.context.now.0 += ms;
                decide::deadlines(log, self.context.clone());
            }
            Step::UsdLeft(left) => self.context.usd_left = Some(left),
        }
        self.follow_ups = std::mem::take(&mut log.follow_ups);
        self.events = log.new_events.iter().map(|new| new.event.clone()).collect();
        self.log.append(&mut log.new_events);
        self
    }

    /// None of these may be refused.
    #[track_caller]
    fn after(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        for step in steps {
            self = self.when(step);
            self.assert_not_refused();
        }
        self
    }

    /// The step was accepted, and led to exactly these events.
    #[track_caller]
    fn then(self, kinds: &[&str]) -> Self {
        self.assert_not_refused();
        assert_eq!(
            self.events.iter().map(Event::kind).collect::<Vec<_>>(),
            kinds
        );
        self
    }

    #[track_caller]
    fn assert_not_refused(&self) {
        if let Some(Err(refusal)) = &self.answer {
            panic!("the step was refused: {refusal}");
        }
    }

    #[track_caller]
    fn then_refused(self, refusal: Refusal) -> Self {
        assert_eq!(self.answer, Some(Err(refusal)));
        assert_eq!(self.events, []);
        self
    }

    fn session(&self) -> &Session {
        self.aggregate.state.as_ref().unwrap()
    }

    /// The command that a gateway would make now, for a turn that has ended.
    fn rewind_to(&self, turn_id: TurnId) -> Step {
        let mut checkpoint = Checkpoint::empty(&Notes::default());
        for recorded in &self.log {
            if let Some(in_force) = recorded.event.checkpoint() {
                checkpoint = in_force.clone();
            }
            if turn_ended_by(&recorded.event) == Some(turn_id) {
                let to = TurnEnd {
                    turn_id,
                    seq: recorded.seq,
                    checkpoint,
                };
                return Step::Command(Command::Rewind {
                    to: Box::new(to),
                    next_turn: self.session().next_turn,
                });
            }
        }
        panic!("turn {turn_id} has not ended");
    }

    #[track_caller]
    fn ended(&self) -> &TurnEnded {
        let ended = self.events.iter().find_map(|event| {
            if let Event::TurnEnded(ended) = event {
                Some(ended)
            } else {
                None
            }
        });
        ended.expect("no turn ended")
    }
}

/// A fork's log begins with the end of the last turn that it inherited.
fn turn_ended_by(event: &Event) -> Option<TurnId> {
    match event {
        Event::TurnEnded(ended) => Some(ended.turn_id),
        Event::SessionForked(forked) => Some(forked.forked_from.turn_id),
        _ => None,
    }
}

fn claimed(run: &str) -> Claimant {
    Claimant {
        guarding_sandboxes: vec![SandboxKind::Landlock],
        run_id: RunId::known(run),
        runner: RunnerId::known("runner"),
    }
}

fn create() -> Step {
    create_with(|_| {})
}

fn create_with(change: impl FnOnce(&mut Settings)) -> Step {
    let mut settings = Settings::new(AdapterId::known("demo"), PoolId::known("default"));
    change(&mut settings);
    Step::Command(Command::Create {
        title: None,
        chosen: Chosen {
            adapter: Some(settings.adapter.clone()),
            ..Chosen::default()
        },
        settings: Arc::new(settings),
        prompt: None,
    })
}

/// A fork at turn 2 of `parent`.
fn fork_with(change: impl FnOnce(&mut Fork)) -> Step {
    let settings = Settings::new(AdapterId::known("demo"), PoolId::known("default"));
    let mut fork = Fork {
        title: Some("A fork".into()),
        settings: Arc::new(settings),
        forked: SessionForked {
            forked_from: ForkedFrom {
                session_id: SessionId::known("parent"),
                turn_id: TurnId(2),
            },
            files: true,
            next_turn: TurnId(3),
            inheritance: InheritanceId::known("copy"),
            inherited_head: Seq(12),
            checkpoint: Checkpoint::empty(&Notes::default()),
        },
        chosen: ForkChosen::default(),
        prompt: None,
    };
    change(&mut fork);
    Step::Command(Command::Fork(Box::new(fork)))
}

fn prompt(text: &str) -> Step {
    prompt_if_busy(text, IfBusy::Queue)
}

fn prompt_if_busy(text: &str, if_busy: IfBusy) -> Step {
    Step::Command(Command::Submit {
        prompt: Prompt::text(text),
        origin: Origin::Prompt,
        if_busy,
    })
}

fn report(report: Report) -> Step {
    Step::Report("r1", report)
}

fn starting(turn: u64) -> Step {
    report(Report::Starting(offer(turn)))
}

fn says(turn: u64, text: &str) -> Step {
    report(Report::Text(Delta::new(Some(TurnId(turn)), text.into())))
}

fn calls_tool(turn: u64, id: &str) -> Step {
    let fields = Fields::default().with("toolCallId", &id);
    report(Report::Update {
        turn: Some(TurnId(turn)),
        kind: UpdateKind::ToolCall,
        fields,
    })
}

fn stops(turn: u64, reason: &str) -> Step {
    stops_having_used(turn, reason, Usage::default())
}

fn stops_having_used(turn: u64, reason: &str, usage: Usage) -> Step {
    report(Report::Finished {
        turn: TurnId(turn),
        ending: Ending::Stopped(reason.into()),
        usage,
        saved: Saved::Unchanged,
        steers_heard: 0,
    })
}

fn asks(request: u64, tool_kind: &str, option_kinds: &[&str]) -> Step {
    let option = |kind: &&str| PermissionOption {
        option_id: format!("{kind}!"),
        name: String::new(),
        kind: (*kind).into(),
    };
    let ask = Ask {
        grant: None,
        kind: InteractionKind::Approval,
        title: "a tool".into(),
        options: option_kinds.iter().map(option).collect(),
        tool_call: Some(Fields::default().with("kind", &tool_kind)),
        schema: None,
    };
    report(Report::Asked {
        request: RequestNo(request),
        outstanding: Vec::new(),
        ask,
    })
}

fn respond(id: &str, response: Response) -> Step {
    Step::Command(Command::Respond(
        InteractionId::known(id),
        response,
        Remarks::default(),
    ))
}

fn checkpoint(turn: u64) -> Step {
    report(Report::Checkpointed(Checkpoint {
        turn_id: Some(TurnId(turn)),
        ..Checkpoint::empty(&Notes::default())
    }))
}

fn create_goal(budget: Budget, start: bool) -> Step {
    Step::Command(Command::CreateGoal {
        objective: "migrate".into(),
        completion_criterion: None,
        budget,
        start,
    })
}

fn shell() -> Step {
    Step::Command(Command::StartJob {
        job: Job::Shell {
            command: "ls".into(),
            timeout_ms: 1,
        },
        start_by: Millis(1_000),
    })
}

const ALL_OPTIONS: &[&str] = &["allow_always", "allow_once", "reject_always", "reject_once"];

fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}

/// To a run that has seen every directive.
fn offer(turn: u64) -> Offer {
    Offer {
        turn: TurnId(turn),
        as_of: Seq(u64::MAX),
    }
}

/// Of an agent that can be steered.
fn ready_with(options: Choices) -> Ready {
    Ready {
        restored: Restored::None,
        reason: None,
        kept_folder: false,
        missing: Vec::new(),
        sandbox: SandboxKind::Landlock,
        can_steer: true,
        made_to_ask: Vec::new(),
        folders: None,
        options: Box::new(options),
    }
}
