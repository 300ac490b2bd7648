//! The figures that docs/limits.md gives for pull requests.

use std::ops::Range;

use super::*;

const KIB: usize = 1024;

fn comments(ids: Range<usize>, body: &str) -> Step {
    let comments = ids.map(|id| comment(&id.to_string(), body));
    feedback("c0", comments.collect(), &[])
}

fn heard_in_round(scenario: &Scenario) -> usize {
    let Event::PullRequestReviewed(round) = &scenario.events[1] else {
        panic!("no round began");
    };
    round.comments.len()
}

#[test]
fn a_round_has_fifty_comments_of_16_kib_each_and_100_kib_in_all() {
    let round = |count, bytes| given_open(followed()).when(comments(0..count, &"x".repeat(bytes)));

    assert_eq!(heard_in_round(&round(51, 1)), 50);
    assert!(!prompt_of(&round(1, 16 * KIB)).contains("The rest is cut"));
    assert!(prompt_of(&round(1, 16 * KIB + 1)).contains("The rest is cut"));
    let tenth = 10 * KIB - "\"\"".len();
    assert_eq!(heard_in_round(&round(10, tenth)), 10);
    assert_eq!(heard_in_round(&round(10, tenth + 1)), 9);
}

#[test]
fn no_round_begins_once_a_thousand_comments_were_heard() {
    let mut scenario = given_open(PullRequestOptions {
        max_rounds: Some(100),
        ..followed()
    });
    let mut rounds: Vec<_> = (0..19).map(|round| round * 50..(round + 1) * 50).collect();
    rounds.extend([950..999, 999..1_000]);
    for (turn, ids) in (0..).zip(rounds) {
        scenario = scenario
            .when(comments(ids, "Again"))
            .then(ROUND)
            .after([starting(turn), stops(turn, "refusal")])
            .after([forge(ForgeReport::Answered(TurnId(turn)))]);
    }

    scenario
        .when(comments(1_000..1_001, "Again"))
        .then_refused(Refusal::TooManyComments);
}

#[test]
fn of_over_a_hundred_checks_the_failed_are_kept_first() {
    let check = |name: &str, state| Check {
        name: name.into(),
        state,
        url: None,
    };
    let mut checks = vec![check("a", CheckState::Passed); 100];
    checks.push(check("z", CheckState::Failed));

    let scenario = given_open(followed()).after([forge(ForgeReport::Seen(Sighting {
        number: 7,
        state: PullRequestState::Open,
        checks,
        problem: None,
    }))]);

    let kept = &scenario.session().pull_request().unwrap().checks;
    assert_eq!((kept.len(), &*kept[0].name), (100, "z"));
}

#[test]
fn an_agents_reply_is_cut_at_8000_characters() {
    for chars in [8_000, 8_001] {
        let scenario = given_open(followed())
            .after([comments(0..1, "Rename it"), starting(0)])
            .after([says(0, &"é".repeat(chars)), stops(0, "end_turn")])
            .after(pushed(1, "c1"));
        assert_eq!(reply_of(&scenario).matches('é').count(), 8_000);
    }
}
