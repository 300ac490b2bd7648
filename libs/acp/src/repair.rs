//! Makes JSON that cannot be refused, as an agent's output or a hook, into JSON that any parser
//! reads.

use std::borrow::Cow;

use daybook_domain::json_text::{quote_unreadable, rename_reserved};
use serde_json::Value;

use crate::surrogates::replace_lone_surrogates;

/// Replaces lone surrogates, changes reserved names, and makes strings of huge numbers and of what
/// is nested too deeply.
pub fn repair<'a>(json: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
    let mut json = json.into();
    for step in [replace_lone_surrogates, rename_reserved, quote_unreadable] {
        if let Some(repaired) = step(&json) {
            json = Cow::Owned(repaired);
        }
    }
    json
}

/// As [`repair`], for bytes that may not be UTF-8 or may begin with a byte-order mark.
pub fn repair_bytes(mut json: Vec<u8>) -> String {
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
    if json.starts_with(BYTE_ORDER_MARK) {
        json.drain(..BYTE_ORDER_MARK.len());
    }
    let text = String::from_utf8(json)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
    repair(text).into_owned()
}

/// A tree of the repaired text, or null if that is not JSON.
pub fn parse_or_null(json: &str) -> Value {
    serde_json::from_str(&repair(json)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use daybook_domain::limit::JSON_DEPTH;

    use super::*;

    #[test]
    fn what_a_parser_would_refuse_is_kept_in_a_form_that_it_reads() {
        for (given, repaired) in [
            (
                r#"[{"$serde_json::private::RawValue" : 1}]"#,
                r#"[{"_$serde_json::private::RawValue" : 1}]"#,
            ),
            (
                r#"{"\u0024serde_json::priv\u0061te::Number":"x"}"#,
                r#"{"_\u0024serde_json::priv\u0061te::Number":"x"}"#,
            ),
            (r#"[1e999,-1E+400,1e308]"#, r#"["1e999","-1E+400",1e308]"#),
            (r#"{"\udc00":"\ud83d"}"#, r#"{"\ufffd":"\ufffd"}"#),
        ] {
            assert_eq!(repair(given), repaired);
            serde_json::from_str::<Value>(repaired).unwrap();
        }
    }

    #[test]
    fn strings_that_only_mention_such_things_stay_as_they_are() {
        let json =
            r#"{"$ref":["$serde_json::private::RawValue","\"$serde_json::private::\":1e999"]}"#;
        assert_eq!(repair(json), json);
    }

    #[test]
    fn what_is_nested_too_deeply_becomes_a_string() {
        let nested = |depth, inner| "[".repeat(depth) + inner + &"]".repeat(depth);
        let deepest = nested(JSON_DEPTH, "1");
        assert_eq!(repair(&deepest), deepest);
        assert_eq!(
            repair(nested(JSON_DEPTH, r#"{"a":["]"]},2"#)),
            nested(JSON_DEPTH, r#""{\"a\":[\"]\"]}",2"#)
        );
        assert!(parse_or_null(&nested(100_000, "")).is_array());
    }
}
