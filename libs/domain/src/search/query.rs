//! What a person looks for, and the part of a passage that shows it.

use std::{cmp::Reverse, collections::HashSet};

use super::terms::{chains, pairs, terms};
use crate::limit::{first_chars, last_chars};

const CHARS_BEFORE: usize = 40;
const SNIPPET_CHARS: usize = 160;

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    terms: Vec<String>,
}

impl Query {
    /// `None` if it has no letter or digit.
    pub fn parse(text: &str) -> Option<Self> {
        let mut terms = Vec::new();
        for chain in chains(text) {
            let wanted = if chain.len() == 1 {
                chain
            } else {
                pairs(&chain)
            };
            terms.extend(wanted.into_iter().map(|term| term.folded));
        }
        terms.sort_by_key(|term| (Reverse(term.len()), term.clone()));
        terms.dedup();
        if terms.is_empty() {
            return None;
        }
        Some(Self { terms })
    }

    /// A match has them all. The longest, which tend to be the rarest, come first.
    pub fn terms(&self) -> &[String] {
        &self.terms
    }

    /// One line of the passage, from where the most of the terms are close together.
    pub fn snippet(&self, passage: &str) -> String {
        let text = passage.split_whitespace().collect::<Vec<_>>().join(" ");
        let (before, rest) = text.split_at(self.best_start(&text));
        let mut lead = last_chars(before, CHARS_BEFORE);
        let mut snippet = String::new();
        if lead.len() < before.len() {
            snippet.push('…');
            lead = lead.split_once(' ').map_or(lead, |(_, words)| words);
        }
        let shown = first_chars(rest, SNIPPET_CHARS - CHARS_BEFORE);
        snippet.extend([lead, shown]);
        if shown.len() < rest.len() {
            snippet.push('…');
        }
        snippet
    }

    fn best_start(&self, text: &str) -> usize {
        let mut found = terms(text);
        found.retain(|term| self.terms.contains(&term.folded));
        let mut best_start = 0;
        let mut most = 0;
        for (place, first) in found.iter().enumerate() {
            let end = first.range.start + SNIPPET_CHARS - CHARS_BEFORE;
            let near = found[place..]
                .iter()
                .take_while(|term| term.range.start < end);
            let count = HashSet::<_>::from_iter(near.map(|term| &term.folded)).len();
            if count > most {
                best_start = first.range.start;
                most = count;
            }
        }
        best_start
    }
}
