//! Keeps the secrets that a run was given out of all that it reports.

use std::sync::{Arc, Mutex};

use daybook_domain::{Fault, Fields, Report, limit};
use daybook_mask::SecretFinder;

use crate::sync::lock;

/// Clones share their secrets, so one that is added when a login is refreshed is masked everywhere
/// at once.
#[derive(Clone, Default)]
pub struct Masker {
    known: Arc<Mutex<Known>>,
}

#[derive(Default)]
struct Known {
    /// Finds every secret, login tokens included. `None` while there is none.
    finder: Option<Arc<SecretFinder>>,
    login_tokens: Vec<String>,
}

/// The end of a stream of chunks, held back because it could be the start of a secret.
#[derive(Default)]
pub struct HeldText {
    text: String,
}

impl Masker {
    pub fn add(&self, secrets: impl IntoIterator<Item = String>) {
        let mut known = lock(&self.known);
        let mut all = Vec::from_iter(secrets);
        if let Some(finder) = &known.finder {
            all.extend_from_slice(finder.values());
        }
        known.finder = SecretFinder::new(all).map(Arc::new);
    }

    /// These are masked like any secret, and also kept out of every file of a checkpoint.
    pub fn add_login_tokens(&self, tokens: Vec<String>) {
        self.add(tokens.clone());
        let mut known = lock(&self.known);
        known.login_tokens.extend(tokens);
        known.login_tokens.sort();
        known.login_tokens.dedup();
    }

    pub fn secrets(&self) -> Vec<String> {
        match self.finder() {
            Some(finder) => finder.values().to_vec(),
            None => Vec::new(),
        }
    }

    pub fn login_tokens(&self) -> Vec<String> {
        lock(&self.known).login_tokens.clone()
    }

    pub fn mask(&self, text: &str) -> String {
        match self.finder() {
            Some(finder) => finder.mask(text).into_owned(),
            None => text.to_owned(),
        }
    }

    /// For an error or a reason. It is cut after it is masked, so that the cut cannot fall inside a
    /// secret.
    pub fn mask_and_shorten(&self, text: &str) -> String {
        limit::first_chars(&self.mask(text), limit::ERROR_CHARS).into()
    }

    /// The report of a fault, with its reason masked.
    pub fn fault(&self, kind: &str, reason: &str) -> Report {
        Report::Fault(Fault::new(kind, self.mask(reason)))
    }

    /// Masks inside strings only, however the agent escaped them, so the JSON stays valid.
    pub fn mask_fields(&self, fields: &mut Fields) {
        if let Some(finder) = self.finder() {
            fields.replace_strings(|text| finder.mask(text));
        }
    }

    /// Returns as much of the stream as is safe to let out, and leaves the rest in `held`.
    pub fn mask_chunk(&self, held: &mut HeldText, chunk: String) -> String {
        let Some(finder) = self.finder() else {
            return chunk;
        };
        let mut text = std::mem::take(&mut held.text) + &chunk;
        if let Some(start) = start_of_unfinished_secret(&finder, &text) {
            held.text = text.split_off(start);
        }
        finder.mask(&text).into_owned()
    }

    /// What was held back, now that no more is coming.
    pub fn release(&self, held: &mut HeldText) -> String {
        self.mask(&std::mem::take(&mut held.text))
    }

    fn finder(&self) -> Option<Arc<SecretFinder>> {
        lock(&self.known).finder.clone()
    }
}

/// Where the longest end of `text` begins that more text could make into a secret. A whole secret
/// that begins a longer one counts too, so that no part of the longer one shows.
fn start_of_unfinished_secret(finder: &SecretFinder, text: &str) -> Option<usize> {
    let secrets = finder.values();
    let longest = secrets.iter().map(String::len).max()?;
    let mut whole_secrets = finder.find_all(text.as_bytes()).into_iter().peekable();
    for start in text.len().saturating_sub(longest)..text.len() {
        while whole_secrets.next_if(|whole| whole.end <= start).is_some() {}
        // A cut there would leave the two halves of that secret unmasked.
        let is_inside_secret = whole_secrets
            .peek()
            .is_some_and(|whole| whole.start < start);
        if is_inside_secret || !text.is_char_boundary(start) {
            continue;
        }
        let end = &text[start..];
        if secrets
            .iter()
            .any(|secret| secret.len() > end.len() && secret.starts_with(end))
        {
            return Some(start);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use daybook_domain::to_json;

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
            let mut held = HeldText::default();
            let seen: String = text
                .chunks(size)
                .map(|chunk| masker.mask_chunk(&mut held, chunk.iter().collect()))
                .collect();
            assert_eq!(
                seen + &masker.release(&mut held),
                "a ***k-é1s-long b *** sk-",
                "chunks of {size}"
            );
        }
    }

    #[test]
    fn json_is_masked_inside_strings_however_they_are_escaped() {
        let mut fields: Fields =
            serde_json::from_str(r#"{"a": [true, "is \u0074rue", {"true": 1}]}"#).unwrap();
        masking(&["true"]).mask_fields(&mut fields);
        assert_eq!(to_json(&fields), r#"{"a":[true, "is ***", {"***": 1}]}"#);
    }
}
