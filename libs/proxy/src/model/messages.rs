//! Parses the messages of a model's answer in bounded memory. A tree takes up to a hundred times
//! the size of its JSON, and a tenant can name the server that sends it.

use std::fmt;

use daybook_domain::Fields;
use serde::{
    Deserializer,
    de::{SeqAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

/// Of a message with more, only an outline is read.
const MOST_VALUES: usize = 50_000;
/// The members that say what a call used, and the size that each may have.
const OUTLINE: [&str; 6] = [
    "type",
    "error",
    "model",
    "modelVersion",
    "usage",
    "usageMetadata",
];
const MEMBER_BYTES: usize = 64 * 1024;
/// Some events have those members inside one of these.
const WRAPPERS: [&str; 2] = ["message", "response"];

pub fn parse(json: &[u8]) -> Option<Value> {
    // Each value but the first follows one of these. Those in strings only make it an overcount.
    let values = json
        .iter()
        .filter(|byte| matches!(byte, b',' | b':' | b'['));
    if values.count() < MOST_VALUES {
        return serde_json::from_slice(json).ok();
    }
    let message: Fields = serde_json::from_slice(json).ok()?;
    let mut outline = message.select(&OUTLINE, MEMBER_BYTES);
    for name in WRAPPERS {
        if let Some(inner) = message.get::<Fields>(name) {
            outline.insert(name, &inner.select(&OUTLINE, MEMBER_BYTES));
        }
    }
    serde_json::to_value(outline).ok()
}

/// Gives `read` the message, or each of an array of them. Returns whether all of it was JSON.
pub fn parse_each(json: &[u8], mut read: impl FnMut(Value)) -> bool {
    if json.trim_ascii_start().starts_with(b"[") {
        let mut parser = serde_json::Deserializer::from_slice(json);
        return parser.deserialize_seq(EachMessage(read)).is_ok();
    }
    let Some(message) = parse(json) else {
        return false;
    };
    read(message);
    true
}

struct EachMessage<F>(F);

impl<'de, F: FnMut(Value)> Visitor<'de> for EachMessage<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array of messages")
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<(), S::Error> {
        let Self(mut read) = self;
        while let Some(item) = items.next_element::<&RawValue>()? {
            if let Some(message) = parse(item.get().as_bytes()) {
                read(message);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn of_a_message_with_very_many_values_only_the_usage_is_read() {
        let with_output = |values| json!({"type": "t", "response": {"output": vec![0; values], "usage": {"tokens": 7}}});
        let outline = json!({"type": "t", "response": {"usage": {"tokens": 7}}});
        let (small, large) = (with_output(100), with_output(MOST_VALUES));

        let mut read = Vec::new();
        let array = json!([small, large]).to_string();
        assert!(parse_each(array.as_bytes(), |message| read.push(message)));

        assert_eq!(read, [small, outline]);
    }
}
