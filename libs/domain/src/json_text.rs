//! Finds and replaces the parts of JSON text without building a tree, which would take many times
//! its size. Nothing here checks the text: what is not JSON gives a result that is not JSON either.

use std::{borrow::Cow, ops::Range};

use crate::{limit, to_json};

/// `serde_json` takes an object with a name that begins so for a value of its own. It fails on one,
/// here and in every other Rust program that reads what Daybook stores.
pub const RESERVED_PREFIX: &str = "$serde_json::private::";

/// Puts `_` before each reserved name. `None` if there is none. Other text may surround the JSON.
pub fn rename_reserved(json: &str) -> Option<String> {
    let mut rewrite = Rewrite::of(json);
    for start in memchr::memchr2_iter(b'$', b'\\', json.as_bytes()) {
        let (before, content) = json.split_at(start);
        let begins_with_dollar = content.starts_with('$') || content.starts_with(r"\u0024");
        if !begins_with_dollar || !before.ends_with('"') || before.ends_with(r#"\""#) {
            continue;
        }
        let quote = start - 1;
        let end = string_end(json, quote);
        let is_name = json[end..].trim_ascii_start().starts_with(':');
        if is_name && decode(&json[quote..end]).starts_with(RESERVED_PREFIX) {
            rewrite.replace(start..start, "_");
        }
    }
    rewrite.finish()
}

/// Makes a string of each value that parsers refuse: a number too large for a float, and whatever
/// is nested too deeply. `None` if there is none.
pub fn quote_unreadable(json: &str) -> Option<String> {
    let mut rewrite = Rewrite::of(json);
    let mut depth = 0;
    let mut at = 0;
    while let Some(byte) = json.as_bytes().get(at) {
        let mut end = at + 1;
        match byte {
            b'"' => end = string_end(json, at),
            b'[' | b'{' if depth == limit::JSON_DEPTH => {
                end = value_end(json, at);
                rewrite.replace(at..end, &to_json(&json[at..end]));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'-' | b'0'..=b'9' => {
                end = number_end(json, at);
                if json[at..end].parse().is_ok_and(f64::is_infinite) {
                    rewrite.replace(at..end, &to_json(&json[at..end]));
                }
            }
            _ => {}
        }
        at = end;
    }
    rewrite.finish()
}

/// Passes each string through `replace`, names included, however it was escaped. `None` if that
/// changes none.
pub(crate) fn replace_strings(json: &str, replace: impl Fn(&str) -> Cow<str>) -> Option<String> {
    let mut rewrite = Rewrite::of(json);
    let mut end = 0;
    while let Some(distance) = memchr::memchr(b'"', &json.as_bytes()[end..]) {
        let start = end + distance;
        end = string_end(json, start);
        if let Cow::Owned(replaced) = replace(&decode(&json[start..end])) {
            rewrite.replace(start..end, &to_json(&replaced));
        }
    }
    rewrite.finish()
}

/// The text of a string that is given with its quotes. It is empty if that is not sound Unicode.
fn decode(literal: &str) -> Cow<'_, str> {
    if let Some(content) = literal.get(1..literal.len() - 1)
        && !content.contains('\\')
    {
        return Cow::Borrowed(content);
    }
    Cow::Owned(serde_json::from_str(literal).unwrap_or_default())
}

/// Just past the closing quote of the string that opens at `start`.
pub(crate) fn string_end(json: &str, start: usize) -> usize {
    let content = &json.as_bytes()[start + 1..];
    for quote in memchr::memchr_iter(b'"', content) {
        let before = content[..quote].iter().rev();
        let backslashes = before.take_while(|byte| **byte == b'\\').count();
        if backslashes % 2 == 0 {
            return start + 1 + quote + 1;
        }
    }
    json.len()
}

/// Just past the item of an array, or the value of a member, that begins at `start`.
pub(crate) fn value_end(json: &str, start: usize) -> usize {
    let mut depth = 0_usize;
    let mut at = start;
    while let Some(byte) = json.as_bytes().get(at) {
        match byte {
            b',' | b']' | b'}' if depth == 0 => break,
            b']' | b'}' if depth == 1 => return at + 1,
            b']' | b'}' => depth -= 1,
            b'[' | b'{' => depth += 1,
            b'"' => at = string_end(json, at) - 1,
            _ => {}
        }
        at += 1;
    }
    at
}

fn number_end(json: &str, start: usize) -> usize {
    let is_part = |byte: &u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
    start + json[start..].bytes().take_while(is_part).count()
}

/// A text with some parts replaced, from first to last. It copies nothing until one is.
struct Rewrite<'a> {
    source: &'a str,
    result: Option<String>,
    copied_up_to: usize,
}

impl<'a> Rewrite<'a> {
    fn of(source: &'a str) -> Self {
        Self {
            source,
            result: None,
            copied_up_to: 0,
        }
    }

    fn replace(&mut self, part: Range<usize>, replacement: &str) {
        let result = self.result.get_or_insert_default();
        result.push_str(&self.source[self.copied_up_to..part.start]);
        result.push_str(replacement);
        self.copied_up_to = part.end;
    }

    fn finish(self) -> Option<String> {
        Some(self.result? + &self.source[self.copied_up_to..])
    }
}
