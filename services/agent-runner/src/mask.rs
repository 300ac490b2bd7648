//! Keeps the secrets that a run was given out of all that it reports.

use std::{
    borrow::Cow,
    sync::{Arc, Mutex},
};

use aho_corasick::{AhoCorasick, MatchKind};
use daybook_domain::{Fields, Json, to_json};

use crate::lock;

const MASK: &str = "***";
/// Anything shorter is a flag, such as `1`, and masking it would only garble the output.
const SHORTEST_SECRET: usize = 4;

/// Clones share their secrets, so one that is added when a login is refreshed is masked everywhere at once.
#[derive(Clone, Default)]
pub struct Masker(Arc<Mutex<Option<Arc<Secrets>>>>);

pub struct Secrets {
    values: Vec<String>,
    finder: AhoCorasick,
}

/// Masks text that comes in chunks, holding back an end that could be the start of a secret.
#[derive(Default)]
pub struct StreamMask {
    held: String,
}

impl Masker {
    pub fn add(&self, more: impl IntoIterator<Item = String>) {
        let mut known = lock(&self.0);
        *known = Secrets::new(
            known
                .iter()
                .flat_map(|known| known.values.clone())
                .chain(more),
        )
        .map(Arc::new);
    }

    pub fn values(&self) -> Vec<String> {
        self.secrets()
            .map(|secrets| secrets.values.clone())
            .unwrap_or_default()
    }

    pub fn text(&self, text: &str) -> String {
        self.secrets()
            .map_or_else(|| text.into(), |secrets| secrets.replace(text).into_owned())
    }

    /// Masks inside strings only, however the agent escaped them, so the JSON stays valid.
    pub fn fields(&self, fields: &mut Fields) {
        let Some(secrets) = self.secrets() else {
            return;
        };
        let masked = std::mem::take(&mut fields.0).into_iter();
        fields.0 = masked
            .map(|(name, value)| {
                (
                    secrets.replace(&name).into_owned(),
                    secrets.in_json(&value).unwrap_or(value),
                )
            })
            .collect();
    }

    pub fn chunk(&self, stream: &mut StreamMask, chunk: String) -> String {
        let Some(secrets) = self.secrets() else {
            return chunk;
        };
        let mut text = std::mem::take(&mut stream.held) + &chunk;
        // A whole secret that begins a longer one is held too, so that no part of the longer one shows.
        let mut whole = secrets
            .finder
            .find_iter(&text)
            .map(|found| found.range())
            .collect::<Vec<_>>()
            .into_iter();
        let longest = secrets.values.iter().map(String::len).max().unwrap_or(0);
        let mut covering = whole.next();
        let unfinished = (text.len().saturating_sub(longest)..text.len()).find(|&start| {
            while covering.as_ref().is_some_and(|found| found.end <= start) {
                covering = whole.next();
            }
            covering.as_ref().is_none_or(|found| start <= found.start)
                && text.get(start..).is_some_and(|end| {
                    secrets
                        .values
                        .iter()
                        .any(|value| value.len() > end.len() && value.starts_with(end))
                })
        });
        stream.held = text.split_off(unfinished.unwrap_or(text.len()));
        secrets.replace(&text).into_owned()
    }

    /// What was held back, now that no more is coming.
    pub fn rest(&self, stream: &mut StreamMask) -> String {
        self.text(&std::mem::take(&mut stream.held))
    }

    fn secrets(&self) -> Option<Arc<Secrets>> {
        lock(&self.0).clone()
    }
}

impl Secrets {
    /// `None` if there is nothing to mask.
    pub fn new(values: impl IntoIterator<Item = String>) -> Option<Self> {
        let mut values: Vec<_> = values
            .into_iter()
            .map(|value| value.trim().to_owned())
            .collect();
        values.retain(|value| value.len() >= SHORTEST_SECRET);
        // Tools print JSON, in which a secret's quotes and line breaks are escaped.
        let escaped: Vec<_> = values
            .iter()
            .filter(|value| !value.contains('\\'))
            .map(to_json)
            .collect();
        values.extend(
            escaped
                .iter()
                .map(|quoted| quoted[1..quoted.len() - 1].to_owned()),
        );
        values.sort();
        values.dedup();
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(&values)
            .ok()?;
        (!values.is_empty()).then_some(Self { values, finder })
    }

    /// Overwrites secrets without moving a byte, so that a database file still opens.
    pub fn blot(&self, bytes: &mut [u8]) {
        let found: Vec<_> = self
            .finder
            .find_iter(&*bytes)
            .map(|found| found.range())
            .collect();
        found.into_iter().for_each(|range| bytes[range].fill(b'*'));
    }

    fn replace<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.finder.is_match(text) {
            self.finder
                .replace_all(text, &vec![MASK; self.values.len()])
                .into()
        } else {
            text.into()
        }
    }

    /// `None` if it holds no secret.
    fn in_json(&self, json: &Json) -> Option<Json> {
        let (mut rest, mut masked, mut changed) = (json.text(), String::new(), false);
        if !rest.contains('\\') && !self.finder.is_match(rest) {
            return None;
        }
        while let Some(quote) = rest.find('"') {
            let mut strings =
                serde_json::Deserializer::from_str(&rest[quote..]).into_iter::<String>();
            let string = strings.next()?.ok()?;
            let replaced = self.replace(&string);
            changed |= replaced != string;
            masked.extend([&rest[..quote], &to_json(&replaced)]);
            rest = &rest[quote + strings.byte_offset()..];
        }
        serde_json::from_str(&(masked + rest))
            .ok()
            .filter(|_| changed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masking(secrets: &[&str]) -> Masker {
        let masker = Masker::default();
        masker.add(secrets.iter().map(|secret| (*secret).into()));
        masker
    }

    #[test]
    fn a_secret_is_masked_wherever_the_chunks_are_cut() {
        let masker = masking(&["sk-é1s", "sk-é1s-long"]);
        let text: Vec<char> = "a sk-é1sk-é1s-long b sk-é1s sk-".chars().collect();
        for size in 1..text.len() {
            let mut stream = StreamMask::default();
            let seen: String = text
                .chunks(size)
                .map(|chunk| masker.chunk(&mut stream, chunk.iter().collect()))
                .collect();
            assert_eq!(
                seen + &masker.rest(&mut stream),
                "a ***k-é1s-long b *** sk-",
                "chunks of {size}"
            );
        }
    }

    #[test]
    fn json_is_masked_inside_strings_however_they_are_escaped() {
        let mut fields: Fields =
            serde_json::from_str(r#"{"a": [true, "is \u0074rue", {"true": 1}]}"#).unwrap();
        masking(&["true"]).fields(&mut fields);
        assert_eq!(to_json(&fields), r#"{"a":[true, "is ***", {"***": 1}]}"#);
    }
}
