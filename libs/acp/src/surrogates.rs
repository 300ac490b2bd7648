//! Agents written in JavaScript cut strings between the halves of a character, and JSON lets them send the halves.

use std::borrow::Cow;

const ESCAPE_LEN: usize = r"\uD83D".len();

/// JSON text with each lone surrogate escape replaced by U+FFFD.
pub fn mend(json: &str) -> Cow<'_, str> {
    let mut mended = Cow::Borrowed(json);
    for at in lone(json) {
        mended
            .to_mut()
            .replace_range(at..at + ESCAPE_LEN, r"\ufffd");
    }
    mended
}

/// Decodes a stream of JSON strings, holding back a first half until the next one brings the second.
#[derive(Default)]
pub struct Joiner {
    held: String,
}

impl Joiner {
    /// `literal` is a JSON string, with its quotes. `None` if it is some other value.
    pub fn decode(&mut self, literal: &str) -> Option<String> {
        if self.held.is_empty()
            && let Ok(text) = serde_json::from_str(literal)
        {
            return Some(text);
        }
        let mut inner =
            std::mem::take(&mut self.held) + literal.strip_prefix('"')?.strip_suffix('"')?;
        if let Some(at) = lone(&inner)
            .last()
            .filter(|at| at + ESCAPE_LEN == inner.len() && is_high(&inner, *at))
        {
            self.held = inner.split_off(at);
        }
        serde_json::from_str(&format!("\"{}\"", mend(&inner))).ok()
    }

    /// What stands for a half whose other half never came.
    pub fn finish(&mut self) -> Option<String> {
        (!std::mem::take(&mut self.held).is_empty()).then(|| char::REPLACEMENT_CHARACTER.into())
    }
}

/// Where the escapes of unpaired surrogates begin.
fn lone(json: &str) -> impl Iterator<Item = usize> {
    let mut resume = 0;
    memchr::memchr_iter(b'\\', json.as_bytes()).filter(move |&at| {
        if at < resume {
            return false;
        }
        let paired = is_high(json, at)
            && unit(json, at + ESCAPE_LEN).is_some_and(|low| (0xDC00..0xE000).contains(&low));
        resume = at + if paired { 2 * ESCAPE_LEN } else { 2 };
        !paired && unit(json, at).is_some_and(|unit| (0xD800..0xE000).contains(&unit))
    })
}

fn is_high(json: &str, at: usize) -> bool {
    unit(json, at).is_some_and(|unit| (0xD800..0xDC00).contains(&unit))
}

fn unit(json: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(json.get(at..at + ESCAPE_LEN)?.strip_prefix(r"\u")?, 16).ok()
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    fn literal(units: &[u16]) -> String {
        let escape = |unit: &u16| {
            if *unit == u16::from(b'\\') {
                r"\\".into()
            } else {
                format!(r"\u{unit:04x}")
            }
        };
        format!("\"{}\"", units.iter().map(escape).collect::<String>())
    }

    #[test]
    fn an_escaped_backslash_begins_no_escape() {
        assert_eq!(mend(r#""\\ud83d \ud83d""#), r#""\\ud83d \ufffd""#);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn text_cut_anywhere_reads_as_if_it_were_whole(
            units in prop::collection::vec(prop::sample::select(vec![0xD83D_u16, 0xDE00, 0x5C, 0x41, 0]), 0..12),
            size in 1..5_usize,
        ) {
            let mut joiner = Joiner::default();
            let mut text: String = units.chunks(size).map(|chunk| joiner.decode(&literal(chunk)).unwrap()).collect();
            text.extend(joiner.finish());
            prop_assert_eq!(text, String::from_utf16_lossy(&units));
        }
    }
}
