use super::*;

fn subscription(types: &[&str]) -> Subscription {
    Subscription {
        types: types.iter().map(ToString::to_string).collect(),
        format: WebhookFormat::Slack,
    }
}

fn told(scenario: &Scenario, event: &Event) -> Option<String> {
    let log = LogName::from_parts("team", "session", "s").unwrap();
    chat_text(&log, Some(scenario.session()), event, "https://link")
}

#[test]
fn a_type_is_matched_whole_or_by_its_start() {
    let wanted = subscription(&["turn.ended", "pullRequest.*"]);
    let kinds = ["turn.ended", "turn.edited", "pullRequest.opened"];
    assert_eq!(kinds.map(|kind| wanted.wants(kind)), [true, false, true]);
    assert_eq!(wanted.unknown_type(), None);
    let prefixed = subscription(&["*", "daybook.turn.ended"]);
    assert_eq!(prefixed.unknown_type(), Some("daybook.turn.ended"));
}

#[test]
fn an_agents_words_mention_nobody_and_link_nowhere_in_a_chat() {
    let words = "<!channel> @all `\n[x](https://evil.test) &";
    let scenario = given_running(|_| {})
        .after([says(0, words)])
        .when(stops(0, "end_turn"));

    assert_eq!(
        told(&scenario, &scenario.events[0]).unwrap(),
        "A turn of `go` is done: \
         `&lt;!channel&gt; @\u{200b}all ' [x](https://evil.test) &amp;`\nhttps://link"
    );
}

#[test]
fn a_chat_hears_only_of_an_approval_that_still_waits() {
    let scenario = given_running(|_| {}).when(asks(0, "edit", ALL_OPTIONS));
    let opened = scenario.events[0].clone();
    assert_eq!(
        told(&scenario, &opened).unwrap(),
        "An approval waits in `go`: `a tool`\nhttps://link"
    );

    let answered = scenario.after([respond("int_0", Response::Approve)]);
    assert_eq!(told(&answered, &opened), None);
}
