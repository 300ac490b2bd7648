//! Real lines, damaged at random. Whatever is made of one must be fit to store.

use daybook_domain::{Fields, to_json};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use crate::{Incoming, message::Message, request, update::Updates};

const LINES: [&str; 5] = [
    r#"{"method":"session/update","params":{"update":{"sessionUpdate":"agent_message_chunk","content":{"text":"a\ud83d"}}}}"#,
    r#"{"method":"session/update","params":{"sessionUpdate":"tool_call","toolCallId":"t","content":[{"text":"x"}]}}"#,
    r#"{"method":"session/update","params":{"update":{"sessionUpdate":"usage_update","cost":{"amount":1}}}}"#,
    r#"{"id":0,"method":"session/request_permission","params":{"toolCall":{},"options":[{"optionId":"a","name":"a","kind":"a"}]}}"#,
    r#"{"id":"q","method":"elicitation/create","params":{"message":"m","requestedSchema":{"type":"object"}}}"#,
];
const SPLINTERS: [&str; 14] = [
    "", "{", "}", "[", "\"", "\\", "\r", "\0", "é", r"\ud83d", r"\ude00", r"\u0000", "1e999",
    "null",
];

fn damaged_line() -> impl Strategy<Value = String> {
    let edits = prop::collection::vec(
        (
            any::<prop::sample::Index>(),
            0..4_usize,
            prop::sample::select(&SPLINTERS[..]),
        ),
        0..4,
    );
    (prop::sample::select(&LINES[..]), edits).prop_map(|(line, edits)| {
        let mut line = line.to_owned();
        for (place, length, splinter) in edits {
            let start = line.floor_char_boundary(place.index(line.len()));
            line.replace_range(start..line.floor_char_boundary(start + length), splinter);
        }
        line
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_line_gives_nothing_or_json_on_one_line(lines in prop::collection::vec(damaged_line(), 0..40)) {
        let mut updates = Updates::default();
        for Message { method, params, .. } in lines.iter().filter_map(|line| Message::find(line)) {
            let params = params.map_or("{}", |params| params.get());
            let made = match (request::read(&method.unwrap_or_default(), params, &updates.calls), updates.read(params)) {
                (Ok(ask), _) => to_json(&ask),
                (_, Incoming::Update(_, fields)) => to_json(&fields),
                _ => continue,
            };
            prop_assert!(!made.contains(['\n', '\r']) && serde_json::from_str::<Fields>(&made).is_ok(), "{made}");
        }
    }
}
