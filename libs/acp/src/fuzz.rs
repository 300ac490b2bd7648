//! Real lines, damaged at random. Whatever is made of one must be fit to store.

use daybook_domain::{json_text::rename_reserved, to_json};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use crate::{chunk::ChunkLines, incoming::Incoming, message::Message, request, update::Updates};

const LINES: [&str; 5] = [
    concat!(
        r#"{"method":"session/update","params":{"update":"#,
        r#"{"sessionUpdate":"agent_message_chunk","content":{"text":"a\ud83d"}}}}"#,
    ),
    concat!(
        r#"{"method":"session/update","params":"#,
        r#"{"sessionUpdate":"tool_call","toolCallId":"t","content":[{"text":"x"}]}}"#,
    ),
    concat!(
        r#"{"method":"session/update","params":{"update":"#,
        r#"{"sessionUpdate":"usage_update","cost":{"amount":1}}}}"#,
    ),
    concat!(
        r#"{"id":0,"method":"session/request_permission","params":"#,
        r#"{"toolCall":{},"options":[{"optionId":"a","name":"a","kind":"a"}]}}"#,
    ),
    concat!(
        r#"{"id":"q","method":"elicitation/create","params":"#,
        r#"{"message":"m","requestedSchema":{"type":"object"}}}"#,
    ),
];
const FRAGMENTS: [&str; 15] = [
    "",
    "{",
    "}",
    "[",
    "\"",
    "\\",
    "\r",
    "\0",
    "é",
    r"\ud83d",
    r"\ude00",
    r"\u0000",
    "1e999",
    "null",
    r#""$serde_json::private::RawValue":0,"#,
];

fn damaged_line() -> impl Strategy<Value = String> {
    let edits = prop::collection::vec(
        (
            any::<prop::sample::Index>(),
            0..4_usize,
            prop::sample::select(&FRAGMENTS[..]),
        ),
        0..4,
    );
    (prop::sample::select(&LINES[..]), edits).prop_map(|(line, edits)| {
        let mut line = line.to_owned();
        for (place, length, fragment) in edits {
            let start = line.floor_char_boundary(place.index(line.len()));
            line.replace_range(start..line.floor_char_boundary(start + length), fragment);
        }
        line
    })
}

/// The JSON that would be stored of a line, if any.
fn stored_json(line: &str, updates: &mut Updates) -> Option<String> {
    let renamed = rename_reserved(line);
    let Message { method, params, .. } = Message::find(renamed.as_deref().unwrap_or(line))?;
    let params = params.map_or("{}", |params| params.get());
    let ask = request::read(&method.unwrap_or_default(), params, updates);
    match (ask, updates.read(params)) {
        (Ok(ask), _) => Some(to_json(&ask)),
        (_, Incoming::Update(_, fields)) => Some(to_json(&fields)),
        _ => None,
    }
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_line_gives_nothing_or_json_on_one_line(
        lines in prop::collection::vec(damaged_line(), 0..40),
    ) {
        let mut updates = Updates::default();
        for json in lines.iter().filter_map(|line| stored_json(line, &mut updates)) {
            prop_assert!(!json.contains(['\n', '\r']), "{json}");
            prop_assert!(serde_json::from_str::<serde_json::Value>(&json).is_ok(), "{json}");
        }
    }

    #[test]
    fn a_line_is_the_same_chunk_after_any_other(
        lines in prop::collection::vec(damaged_line(), 0..40),
    ) {
        let mut after_others = ChunkLines::default();
        for line in &lines {
            let mut alone = ChunkLines::default();
            prop_assert_eq!(after_others.read(line), alone.read(line));
        }
    }
}
