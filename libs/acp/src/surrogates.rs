//! Repairs lone UTF-16 surrogates. Agents written in JavaScript cut strings between the halves of a
//! character, and JSON lets them send the halves.

const ESCAPE_LEN: usize = r"\uD83D".len();

/// JSON text with each lone surrogate escape replaced by U+FFFD. `None` if it has none.
pub fn replace_lone_surrogates(json: &str) -> Option<String> {
    let mut mended = None;
    for at in lone_surrogates(json) {
        mended
            .get_or_insert_with(|| json.to_owned())
            .replace_range(at..at + ESCAPE_LEN, r"\ufffd");
    }
    mended
}

/// Decodes a stream of JSON strings, holding back a first half until the next one brings the
/// second.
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
        let held = std::mem::take(&mut self.held);
        let content = literal.strip_prefix('"')?.strip_suffix('"')?;
        let mut inner = held + content;
        if let Some(&at) = lone_surrogates(&inner).last()
            && at + ESCAPE_LEN == inner.len()
            && is_high(&inner, at)
        {
            self.held = inner.split_off(at);
        }
        let mended = replace_lone_surrogates(&inner).unwrap_or(inner);
        serde_json::from_str(&format!("\"{mended}\"")).ok()
    }

    /// What stands for a half whose other half never came.
    pub fn finish(&mut self) -> Option<String> {
        if self.held.is_empty() {
            return None;
        }
        self.held.clear();
        Some(char::REPLACEMENT_CHARACTER.into())
    }
}

/// Where the escapes of unpaired surrogates begin.
fn lone_surrogates(json: &str) -> Vec<usize> {
    let mut found = Vec::new();
    // A backslash before this is a part of the escape, or the pair, that was read last.
    let mut read_up_to = 0;
    for at in memchr::memchr_iter(b'\\', json.as_bytes()) {
        if at < read_up_to {
            continue;
        }
        read_up_to = at + 2;
        match code_unit(json, at) {
            Some(0xD800..0xDC00) if is_low(json, at + ESCAPE_LEN) => {
                read_up_to = at + 2 * ESCAPE_LEN;
            }
            Some(0xD800..0xE000) => found.push(at),
            _ => {}
        }
    }
    found
}

fn is_high(json: &str, at: usize) -> bool {
    matches!(code_unit(json, at), Some(0xD800..0xDC00))
}

fn is_low(json: &str, at: usize) -> bool {
    matches!(code_unit(json, at), Some(0xDC00..0xE000))
}

/// The value of the `\u` escape that begins at `at`, if one does.
fn code_unit(json: &str, at: usize) -> Option<u16> {
    let digits = json.get(at..at + ESCAPE_LEN)?.strip_prefix(r"\u")?;
    u16::from_str_radix(digits, 16).ok()
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    /// The two halves of an emoji, a backslash, a letter and NUL.
    const UNITS: [u16; 5] = [0xD83D, 0xDE00, 0x5C, 0x41, 0];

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
        assert_eq!(
            replace_lone_surrogates(r#""\\ud83d \ud83d""#).unwrap(),
            r#""\\ud83d \ufffd""#
        );
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn text_cut_anywhere_reads_as_if_it_were_whole(
            units in prop::collection::vec(prop::sample::select(&UNITS[..]), 0..12),
            size in 1..5_usize,
        ) {
            let mut joiner = Joiner::default();
            let mut text = String::new();
            for chunk in units.chunks(size) {
                text += &joiner.decode(&literal(chunk)).unwrap();
            }
            text.extend(joiner.finish());
            prop_assert_eq!(text, String::from_utf16_lossy(&units));
        }
    }
}
