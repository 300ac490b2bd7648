//! Splits text into terms.
//!
//! A *unit* is a word, or one character of a script that is written without spaces. The terms of a
//! text are its units, and each pair of neighbours that no space parts. So `retry_queue.rs` and
//! `数据库` are both found by their pairs, and the index needs no positions.

use std::ops::Range;

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    /// Without case or accents. A pair has a space between its units.
    pub folded: String,
    /// Where it is in the text.
    pub range: Range<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Space,
    Punctuation,
    Letter,
    Unspaced,
    /// It belongs to the character before it.
    Mark,
}

/// Every unit and pair, in the order of their starts.
pub fn terms(text: &str) -> Vec<Term> {
    let mut terms = Vec::new();
    for chain in chains(text) {
        let mut pairs = pairs(&chain).into_iter();
        for unit in chain {
            terms.push(unit);
            terms.extend(pairs.next());
        }
    }
    terms
}

/// The units of each stretch that has no space in it.
pub(super) fn chains(text: &str) -> Vec<Vec<Term>> {
    let mut chains = Vec::new();
    let mut chain = Vec::new();
    let mut open_unit: Option<(usize, Class)> = None;
    for (at, character) in text.char_indices().chain([(text.len(), ' ')]) {
        let class = class_of(character);
        if let Some((start, open_class)) = open_unit {
            if class == Class::Mark || (class == Class::Letter && open_class == Class::Letter) {
                continue;
            }
            chain.push(Term {
                folded: fold(&text[start..at]),
                range: start..at,
            });
            open_unit = None;
        }
        match class {
            Class::Letter | Class::Unspaced => open_unit = Some((at, class)),
            Class::Space if !chain.is_empty() => chains.push(std::mem::take(&mut chain)),
            Class::Space | Class::Punctuation | Class::Mark => {}
        }
    }
    chains
}

pub(super) fn pairs(chain: &[Term]) -> Vec<Term> {
    let pair = |units: &[Term]| Term {
        folded: format!("{} {}", units[0].folded, units[1].folded),
        range: units[0].range.start..units[1].range.end,
    };
    chain.windows(2).map(pair).collect()
}

fn class_of(character: char) -> Class {
    match character {
        'a'..='z' | 'A'..='Z' | '0'..='9' => Class::Letter,
        _ if character.is_whitespace() => Class::Space,
        _ if character.is_ascii() => Class::Punctuation,
        // The rest of a decomposed Hangul syllable, and the voicing of half-width katakana.
        '\u{1160}'..='\u{11ff}' | '\u{ff9e}' | '\u{ff9f}' => Class::Mark,
        _ if is_combining_mark(character) => Class::Mark,
        _ if !character.is_alphanumeric() => Class::Punctuation,
        // Thai, Lao, Tibetan, Myanmar and Khmer.
        '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' => Class::Unspaced,
        // Hangul has spaces, but joins its particles to the word.
        '\u{1100}'..='\u{115f}' | '\u{ac00}'..='\u{d7af}' => Class::Unspaced,
        // Kana and Han.
        '\u{3005}'..='\u{9fff}'
        | '\u{f900}'..='\u{faff}'
        | '\u{ff66}'..='\u{ff9d}'
        | '\u{20000}'..='\u{3ffff}' => Class::Unspaced,
        _ => Class::Letter,
    }
}

fn fold(unit: &str) -> String {
    if unit.is_ascii() {
        return unit.to_ascii_lowercase();
    }
    let bare: String = unit.nfkd().filter(|mark| !is_accent(*mark)).collect();
    let mut folded = String::new();
    // Upper case has one form where lower case has two, as with ς and σ, or ß and ss.
    for letter in bare.to_lowercase().to_uppercase().chars() {
        match letter {
            // Unicode does not decompose these.
            'Æ' => folded.push_str("ae"),
            'Œ' => folded.push_str("oe"),
            'Đ' => folded.push('d'),
            'Ł' => folded.push('l'),
            'Ø' => folded.push('o'),
            _ => folded.extend(letter.to_lowercase()),
        }
    }
    folded
}

/// The marks that people leave out when they type: those of Latin, Greek and Cyrillic, and the
/// vowels of Hebrew and Arabic. In other scripts a mark makes another letter.
fn is_accent(mark: char) -> bool {
    matches!(mark, '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5c7}' | '\u{64b}'..='\u{65f}')
}
