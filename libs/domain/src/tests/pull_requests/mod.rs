mod limits;

use super::*;

fn on_forge(settings: &mut Settings) {
    settings.files = Files::Clone(Box::new(CloneSettings::new(GitSource {
        url: "https://github.com/team/app".into(),
        git_ref: None,
        credential: Some(SecretName::known("GIT")),
        forge: None,
    })));
}

fn open(options: PullRequestOptions) -> Step {
    Step::Command(Command::OpenPullRequest {
        options,
        own_branch: "daybook/s".into(),
        start_by: Millis(1_000),
    })
}

fn followed() -> PullRequestOptions {
    PullRequestOptions {
        follow: Some(true),
        max_rounds: Some(2),
        ..PullRequestOptions::default()
    }
}

fn forge(report: ForgeReport) -> Step {
    Step::Command(Command::Forge(report))
}

fn pushed(job: u64, commit: &str) -> [Step; 2] {
    let pushed = WorkspacePushed {
        job_id: JobId(job),
        branch: "daybook/s".into(),
        commit: commit.into(),
        base: Some("main".into()),
        skipped: Vec::new(),
        submodules: Vec::new(),
    };
    [Report::JobStarting(JobId(job)), Report::Pushed(pushed)].map(report)
}

fn opened(scenario: &Scenario) -> Step {
    forge(ForgeReport::Opened {
        request: scenario.session().request_for_forge().unwrap().seq,
        url: "https://github.com/team/app/pull/7".into(),
        number: 7,
    })
}

/// Its pull request has the commit `c0`.
fn given_open(options: PullRequestOptions) -> Scenario {
    let scenario =
        given([create_with(on_forge), open(options), Step::Claim("r1")]).after(pushed(0, "c0"));
    let opened = opened(&scenario);
    scenario.when(opened).then(&["pullRequest.opened"])
}

fn comment(id: &str, body: &str) -> Comment {
    Comment {
        id: id.into(),
        author: "grace".into(),
        body: body.into(),
        path: Some("src/a.rs".into()),
        line: Some(3),
        approves: false,
    }
}

fn feedback(commit: &str, comments: Vec<Comment>, failed: &[&str]) -> Step {
    let failure = |name: &&str| CheckFailure {
        name: (*name).into(),
        log: "assertion failed".into(),
    };
    forge(ForgeReport::Feedback(Feedback {
        number: 7,
        commit: commit.into(),
        comments,
        failures: failed.iter().map(failure).collect(),
    }))
}

fn seen(state: PullRequestState) -> Step {
    forge(ForgeReport::Seen(Sighting {
        number: 7,
        state,
        checks: Vec::new(),
        problem: None,
    }))
}

fn prompt_of(scenario: &Scenario) -> String {
    let Event::TurnQueued(queued) = &scenario.events[0] else {
        panic!("no turn was queued");
    };
    assert_eq!(queued.origin, Origin::Review);
    text_of(&queued.input)
}

fn reply_of(scenario: &Scenario) -> String {
    let session = scenario.session();
    let opened = session.pull_request().unwrap();
    let round = session.round_for_forge().unwrap();
    round.reply(opened, &SessionId::known("s"), "https://daybook.test")
}

const ROUND: &[&str] = &["turn.queued", "pullRequest.reviewed"];

#[test]
fn a_workspace_that_cannot_have_one_says_what_it_lacks() {
    let without = |change: fn(&mut GitSource)| {
        given([create_with(|settings| {
            on_forge(settings);
            if let Files::Clone(clone) = &mut settings.files {
                change(&mut clone.git);
            }
        })])
        .when(open(followed()))
    };
    without(|git| git.credential = None).then_refused(Refusal::NoForgeCredential);
    without(|git| git.url = "https://git.test/app".into()).then_refused(Refusal::NoForge);
    given([create()])
        .when(open(followed()))
        .then_refused(Refusal::NotAClone);
}

#[test]
fn the_forge_is_called_only_after_the_push_and_a_late_report_changes_nothing() {
    let scenario = given([create_with(on_forge), open(followed()), Step::Claim("r1")]);
    assert!(!scenario.session().needs_forge());
    let scenario = scenario
        .when(open(followed()))
        .then_refused(Refusal::PullRequestUnderWay)
        .after(pushed(0, "c0"));
    let first = opened(&scenario);

    let scenario = scenario
        .after([first.clone(), open(PullRequestOptions::default())])
        .after(pushed(1, "c1"))
        .when(first)
        .then(&[]);

    let second = opened(&scenario);
    let scenario = scenario.when(second).then(&["pullRequest.updated"]);
    let kept = scenario.session().pull_request().unwrap();
    assert_eq!((kept.follow, kept.max_rounds), (true, 2));
}

#[test]
fn a_round_is_one_prompt_one_push_and_one_reply_and_nothing_is_heard_twice() {
    let heard = || feedback("c0", vec![comment("1", "Rename it")], &["test"]);
    let scenario = given_open(followed()).when(heard()).then(ROUND);
    let prompt = prompt_of(&scenario);
    for part in ["`src/a.rs:3`", "Rename it", "`test`", "assertion failed"] {
        assert!(prompt.contains(part), "{prompt}");
    }
    assert!(!prompt.contains("git pull"), "{prompt}");

    let scenario = scenario
        .after([starting(0), says(0, "Renamed."), super::prompt("more")])
        .when(stops(0, "end_turn"))
        .then(&["turn.ended", "job.queued"]);
    assert_eq!(scenario.session().directive().unwrap().turn, None);
    assert!(!scenario.session().awaits_forge());
    let scenario = scenario.after(pushed(1, "c1"));
    let reply = reply_of(&scenario);
    assert!(
        reply.contains("pushed c1.\n\n```text\nRenamed.\n```"),
        "{reply}"
    );

    let scenario = scenario
        .when(forge(ForgeReport::Answered(TurnId(0))))
        .then(&["pullRequest.answered"])
        .when(heard())
        .then(&[])
        .when(feedback("c1", vec![comment("2", &reply)], &[]))
        .then(&[])
        .when(feedback("theirs", Vec::new(), &["test"]))
        .then(ROUND);
    assert!(prompt_of(&scenario).contains("git pull --no-rebase origin daybook/s"));
}

#[test]
fn after_its_last_round_it_says_so_and_hears_nothing_until_it_is_asked_again() {
    let mut scenario = given_open(followed());
    for turn in 0..2 {
        let new = feedback("c0", vec![comment(&turn.to_string(), "Again")], &[]);
        scenario = scenario.after([new, starting(turn), stops(turn, "refusal")]);
        let reply = reply_of(&scenario);
        assert!(reply.contains("could not finish"), "{reply}");
        assert_eq!(reply.contains("last round"), turn == 1, "{reply}");
        scenario = scenario.after([forge(ForgeReport::Answered(TurnId(turn)))]);
    }
    let third = || feedback("c0", vec![comment("third", "Again")], &[]);
    let scenario = scenario
        .when(third())
        .then(&[])
        .after([open(PullRequestOptions::default())])
        .after(pushed(1, "c0"));
    let opened = opened(&scenario);
    scenario.after([opened]).when(third()).then(ROUND);
}

#[test]
fn a_lost_run_costs_a_round_neither_its_turn_nor_its_push() {
    let heard = feedback("c0", vec![comment("1", "Rename it")], &[]);
    let scenario = given_open(followed())
        .after([heard, starting(0)])
        .when(Step::LeaseExpired("r1"));
    assert_eq!(scenario.session().queue[0].origin, Origin::Review);
    assert!(!scenario.session().awaits_forge());

    let finished = Report::Finished {
        turn: TurnId(1),
        ending: Ending::Stopped("end_turn".into()),
        usage: Usage::default(),
        saved: Saved::Unchanged,
        steers_heard: 0,
    };
    let reports = [
        Report::Starting(offer(1)),
        finished,
        Report::JobStarting(JobId(1)),
    ];
    let scenario = scenario
        .after([Step::Claim("r2")])
        .after(reports.map(|report| Step::Report("r2", report)))
        .when(Step::LeaseExpired("r2"))
        .then(&["job.failed", "run.ended"])
        .when(forge(ForgeReport::Reachable))
        .then(&["job.queued"])
        .when(forge(ForgeReport::Reachable))
        .then(&[]);
    assert!(scenario.session().needs_run());
}

fn push_fails(job: u64) -> [Step; 2] {
    let failure = JobFailed {
        job_id: JobId(job),
        error: "it is behind".into(),
    };
    [Report::JobStarting(JobId(job)), Report::JobFailed(failure)].map(report)
}

fn given_round_pushing() -> Scenario {
    let heard = feedback("c0", vec![comment("1", "Squash it")], &[]);
    given_open(followed()).after([heard, starting(0), stops(0, "end_turn")])
}

#[test]
fn a_rounds_push_is_tried_three_times_and_the_next_round_is_told_to_pull() {
    let scenario = given_round_pushing()
        .after(push_fails(1))
        .after([forge(ForgeReport::Reachable)])
        .after(push_fails(2))
        .after([forge(ForgeReport::Reachable)])
        .after(push_fails(3))
        .then(&["job.failed", "pullRequest.failed"])
        .when(forge(ForgeReport::Reachable))
        .then(&[]);
    assert!(reply_of(&scenario).contains("it is behind"));

    let scenario = scenario
        .after([forge(ForgeReport::Answered(TurnId(0)))])
        .when(feedback("c0", vec![comment("2", "Again")], &[]));
    assert!(prompt_of(&scenario).contains("git pull"));
}

#[test]
fn a_push_is_not_repeated_for_a_caller_who_waits_or_after_a_stop() {
    given([create_with(on_forge), open(followed()), Step::Claim("r1")])
        .after(push_fails(0))
        .then(&["job.failed", "pullRequest.failed"]);
    given_round_pushing()
        .after([report(Report::JobStarting(JobId(1)))])
        .when(Step::Command(Command::Stop))
        .then(&["pullRequest.failed", "run.stopping"])
        .after([Step::LeaseExpired("r1")])
        .when(forge(ForgeReport::Reachable))
        .then(&[]);
}

#[test]
fn a_destroy_answers_a_caller_who_waits() {
    given([create_with(on_forge), open(followed()), Step::Claim("r1")])
        .after(pushed(0, "c0"))
        .when(Step::Command(Command::Destroy))
        .then(&["run.stopping", "pullRequest.failed", "session.destroyed"]);
}

#[test]
fn more_rounds_need_the_right_to_prompt() {
    let mut editor = Requester::internal("editor");
    editor.principal = Some(Principal {
        id: PrincipalId::known("editor"),
        name: "editor".into(),
        person: None,
    });
    let allow_all = SessionConfigured {
        permissions: Some(Permissions::AllowAll),
        ..SessionConfigured::default()
    };
    let Step::Command(again) = open(PullRequestOptions::default()) else {
        unreachable!()
    };
    given_open(followed())
        .after([Step::Command(Command::Configure(allow_all))])
        .when(Step::CommandBy(editor, again))
        .then_refused(Refusal::ApprovesInAdvance("ada".into()));
}

#[test]
fn a_merge_or_a_close_archives_only_a_session_that_follows() {
    for state in [PullRequestState::Merged, PullRequestState::Closed] {
        let scenario = given_open(followed())
            .when(seen(PullRequestState::Open))
            .then(&[])
            .when(seen(state))
            .then(&["pullRequest.updated", "run.stopping", "session.archived"]);
        assert!(!scenario.session().needs_forge());
        given_open(PullRequestOptions::default())
            .when(feedback("c0", Vec::new(), &["test"]))
            .then(&[])
            .when(seen(state))
            .then(&["pullRequest.updated"]);
    }
}

#[test]
fn a_tasks_run_stays_for_its_push_and_a_failure_reaches_the_task() {
    let attempt = || {
        given_running(|settings| {
            on_forge(settings);
            settings.task_id = Some(TaskId::known("t"));
            settings.pull_request = Some(PullRequestOptions {
                branch: Some("daybook/s".into()),
                ..followed()
            });
        })
    };
    attempt().when(stops(0, "refusal")).then(&["turn.ended"]);
    let pushing = || {
        let scenario = attempt().when(stops(0, "end_turn")).then(&[
            "turn.ended",
            "job.queued",
            "pullRequest.requested",
        ]);
        assert!(matches!(
            &scenario.follow_ups[..],
            [FollowUp::SettleAttempt(_, result)] if result.is_pushing
        ));
        scenario.after([report(Report::JobStarting(JobId(0)))])
    };

    let unchanged = pushing()
        .when(report(Report::NothingToPush(JobId(0))))
        .then(&["workspace.unchanged", "run.stopping"]);
    assert!(!unchanged.session().needs_forge());

    let failing = pushing()
        .after(push_fails(0))
        .then(&["job.failed", "run.stopping"]);
    let not_opened = ForgeReport::NotOpened {
        request: failing.session().request_for_forge().unwrap().seq,
        error: "no access".into(),
    };
    let failed = failing
        .when(forge(not_opened))
        .then(&["pullRequest.failed"]);
    let fault = Fault::new("pull_request", "no access");
    assert_eq!(
        failed.follow_ups,
        [FollowUp::AddFault(TaskId::known("t"), fault)]
    );
}

#[test]
fn an_agents_words_and_a_callers_name_cannot_leave_their_block_of_code() {
    let heard = feedback("c0", vec![comment("1", "Rename it")], &[]);
    let scenario = given_open(followed())
        .after([heard, starting(0), says(0, "```\n@everyone")])
        .after([stops(0, "end_turn")])
        .after(pushed(1, "c1"));
    let reply = reply_of(&scenario);
    assert!(reply.contains("````text\n```\n@everyone\n````"), "{reply}");

    let asked = PullRequestRequested {
        branch: "b".into(),
        options: PullRequestOptions {
            body: Some("Closes #1\r\n".into()),
            ..PullRequestOptions::default()
        },
        asked_by: "`@all".into(),
        sender: None,
        unattended: false,
    };
    assert_eq!(
        asked.description("https://daybook.test"),
        "Closes #1\n\n---\n\n\
         Made in [a Daybook session](https://daybook.test), at the request of `'@all`."
    );
}

#[test]
fn feedback_that_does_not_fit_in_one_prompt_waits_for_the_next() {
    let long = |id: usize| Comment {
        path: Some("\"".repeat(5_000)),
        ..comment(&id.to_string(), &"\u{1}".repeat(60_000))
    };
    let all = || feedback("c0", (0..80).map(long).collect(), &["test"]);
    let scenario = given_open(followed()).when(all()).then(ROUND);
    let [Event::TurnQueued(queued), Event::PullRequestReviewed(first)] = &scenario.events[..]
    else {
        unreachable!()
    };
    assert!(queued.input.text().len() < limit::INLINE_BYTES);
    assert_eq!(first.comments, ["0", "1", "2", "3", "4", "5"]);

    let scenario = scenario
        .after([starting(0), stops(0, "refusal")])
        .after([forge(ForgeReport::Answered(TurnId(0))), all()]);
    assert!(matches!(
        &scenario.events[1],
        Event::PullRequestReviewed(second) if second.comments[0] == "6"
    ));
}
