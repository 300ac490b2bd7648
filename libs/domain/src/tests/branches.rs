//! Forking and rewinding.

use super::*;

fn saved_as(turn: u64, manifest: u8) -> Checkpoint {
    Checkpoint {
        turn_id: Some(TurnId(turn)),
        manifest: Some(ChunkId([manifest; 32])),
        ..Checkpoint::empty(&Notes::default())
    }
}

fn stops_saved(turn: u64) -> Step {
    report(Report::Finished {
        turn: TurnId(turn),
        ending: Ending::Stopped("end_turn".into()),
        usage: Usage::default(),
        saved: Saved::New(saved_as(turn, turn as u8)),
        steers_heard: 0,
    })
}

/// Turns 0 and 1 have ended, and the run `r1` is idle.
fn given_two_turns(settings: impl FnOnce(&mut Settings)) -> Scenario {
    given_running(settings).after([stops_saved(0), prompt("on"), starting(1), stops_saved(1)])
}

impl Scenario {
    fn when_rewound_to(self, turn: u64) -> Self {
        let step = self.rewind_to(TurnId(turn));
        self.when(step)
    }

    #[track_caller]
    fn rewound(&self) -> &Rewound {
        match &self.answer {
            Some(Ok(Accepted::Rewound(rewound))) => rewound,
            other => panic!("it was not rewound: {other:?}"),
        }
    }
}

#[test]
fn a_rewind_ends_the_run_whose_next_checkpoint_would_undo_it() {
    let scenario = given_two_turns(|_| {})
        .when_rewound_to(0)
        .then(&["run.ended", "session.rewound"])
        .when(report(Report::Checkpointed(saved_as(1, 9))))
        .then(&[]);

    let assignment = scenario.session().assignment();
    assert_eq!(assignment.checkpoint, Some(saved_as(0, 0)));
    assert_eq!(assignment.rewound_at, Some(scenario.session().head));
    assert_eq!(assignment.past_run, Some(RunId::known("r1")));
}

#[test]
fn a_rewind_is_refused_while_there_is_work_or_after_a_turn_that_its_lookup_missed() {
    for work in [prompt("more"), shell()] {
        given_two_turns(|_| {})
            .after([work])
            .when_rewound_to(0)
            .then_refused(Refusal::NotIdle);
    }

    let scenario = given_two_turns(|_| {});
    let looked_up = scenario.rewind_to(TurnId(0));
    scenario
        .after([prompt("more"), starting(2), stops_saved(2)])
        .when(looked_up)
        .then_refused(Refusal::NotIdle);
}

#[test]
fn a_rewind_does_not_reach_into_a_life_that_was_destroyed() {
    given_two_turns(|_| {})
        .after([Step::Command(Command::Destroy)])
        .when_rewound_to(0)
        .then_refused(Refusal::Destroyed)
        .after([create()])
        .when_rewound_to(0)
        .then_refused(Refusal::NotKept(TurnId(0)));
}

#[test]
fn a_rewind_pauses_the_goal_and_closes_what_the_agent_asked_between_turns() {
    given_two_turns(|_| {})
        .after([
            create_goal(Budget::default(), false),
            asks(1, "edit", ALL_OPTIONS),
        ])
        .when_rewound_to(0)
        .then(&[
            "interaction.resolved",
            "run.ended",
            "goal.paused",
            "session.rewound",
        ]);
}

#[test]
fn a_rewind_leaves_a_tasks_result_alone() {
    let scenario = given_two_turns(|settings| settings.task_id = Some(TaskId::known("task")))
        .when_rewound_to(0)
        .then(&["run.ended", "session.rewound"]);

    assert_eq!(scenario.follow_ups, []);
}

#[test]
fn a_rewind_names_what_no_turns_checkpoint_holds_once() {
    let shell_saving = |job, manifest| {
        let ran = ShellRan {
            job_id: Some(JobId(job)),
            command: "ls".into(),
            output: ShellOutput::default(),
        };
        [
            shell(),
            report(Report::JobStarting(JobId(job))),
            report(Report::Checkpointed(saved_as(1, manifest))),
            report(Report::ShellRan(ran)),
        ]
    };
    let scenario = given_two_turns(|_| {})
        .after(shell_saving(0, 1))
        .after(shell_saving(1, 7))
        .after([prompt("lost"), starting(2), Step::LeaseExpired("r1")])
        .when_rewound_to(1);

    assert_eq!(scenario.rewound().lost_jobs, [JobId(1)]);
    assert_eq!(scenario.rewound().lost_turns, [TurnId(2)]);

    let scenario = scenario.when_rewound_to(0);
    assert_eq!(scenario.rewound().lost_jobs, []);
    assert_eq!(scenario.rewound().lost_turns, []);
}

#[test]
fn the_rewinds_that_a_state_keeps_are_bounded() {
    let mut scenario = given_two_turns(|_| {});
    for _ in 0..1_000 {
        scenario = scenario.when_rewound_to(0);
        scenario.assert_not_refused();
    }
    scenario
        .when_rewound_to(0)
        .then_refused(Refusal::TooManyRewinds);
}

#[test]
fn a_fork_begins_with_history_and_numbers_its_turns_after_the_inherited() {
    let scenario = Scenario::default()
        .when(fork_with(|fork| fork.prompt = Some(Prompt::text("go"))))
        .then(&["session.created", "session.forked", "turn.queued"]);

    let session = scenario.session();
    assert_eq!(session.queue[0].id, TurnId(3));
    assert_eq!(session.usage(), Usage::default());
    assert!(session.assignment().has_history);
}

#[test]
fn a_forks_id_is_new_or_that_of_the_same_fork() {
    let again = || fork_with(|_| {});
    let at_other_turn = fork_with(|fork| fork.chosen.turn_id = Some(TurnId(0)));
    let of_other_parent =
        fork_with(|fork| fork.forked.forked_from.session_id = SessionId::known("other"));

    given([create()])
        .when(again())
        .then_refused(Refusal::IdInUse);
    given([again()])
        .when(again())
        .then(&[])
        .when(at_other_turn)
        .then_refused(Refusal::IdInUse)
        .when(of_other_parent)
        .then_refused(Refusal::IdInUse)
        .after([Step::Command(Command::Destroy)])
        .when(again())
        .then_refused(Refusal::IdInUse)
        .after([Step::Command(Command::Purge)])
        .when(again())
        .then_refused(Refusal::Purged);
}

#[test]
fn only_a_fork_on_the_same_adapter_keeps_the_agents_state_and_its_cost() {
    let parent = given([create_with(|settings| {
        settings.task_id = Some(TaskId::known("task"));
        settings.mode = Some("plan".into());
    })]);
    let parent = parent.session();
    let of_files = Notes {
        base: Some("abc".into()),
        ..Notes::default()
    };
    let notes = Notes {
        session_id: Some("own".into()),
        cwd: Some("/work".into()),
        cost: RunningCost {
            cost_usd: Some(2.0),
            ..RunningCost::default()
        },
        ..of_files.clone()
    };
    let fork_on = |adapter| {
        let at = TurnEnd {
            turn_id: TurnId(0),
            seq: Seq(5),
            checkpoint: Checkpoint::empty(&notes),
        };
        let settings = parent.settings_of_fork(Some(AdapterId::known(adapter)));
        assert_eq!(settings.task_id, None);
        let checkpoint = parent.checkpoint_of_fork(at, &settings.adapter);
        (checkpoint.notes(), settings.mode)
    };

    assert_eq!(fork_on("demo"), (notes.clone(), Some("plan".into())));
    assert_eq!(fork_on("other"), (of_files, None));
}
