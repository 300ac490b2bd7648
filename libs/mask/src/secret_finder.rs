//! Finds known secrets in text or in a file's bytes, and covers them.

use std::{borrow::Cow, ops::Range};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use daybook_domain::to_json;

use crate::cover;

/// Anything shorter is a flag, such as `1`, and masking it would only garble the output.
const SHORTEST_SECRET: usize = 4;

pub struct SecretFinder {
    values: Vec<String>,
    automaton: AhoCorasick,
}

impl SecretFinder {
    /// `None` if there is nothing to look for.
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Option<Self> {
        let mut values = Vec::new();
        for secret in secrets {
            let secret = secret.trim();
            if secret.len() < SHORTEST_SECRET {
                continue;
            }
            values.push(secret.to_owned());
            // Tools print JSON, in which a secret's quotes and line breaks are escaped.
            if !secret.contains('\\') {
                let quoted = to_json(secret);
                values.push(quoted[1..quoted.len() - 1].to_owned());
            }
        }
        if values.is_empty() {
            return None;
        }
        values.sort();
        values.dedup();
        let automaton = AhoCorasick::builder()
            // A DFA is slow to build for long secrets, and every hook builds one.
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .match_kind(MatchKind::LeftmostLongest)
            .build(&values)
            .ok()?;
        Some(Self { values, automaton })
    }

    /// All that it looks for, the escaped forms included.
    pub fn values(&self) -> &[String] {
        &self.values
    }

    /// Where the secrets are, in order and without overlaps.
    pub fn find_all(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        self.automaton
            .find_iter(bytes)
            .map(|found| found.range())
            .collect()
    }

    /// Replaces each secret with `***`.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        cover(text, self.find_all(text.as_bytes()))
    }
}
