//! Calls the parser, on input that is known to be safe for it. This runs in the leader, on whatever
//! an agent sends. The parser recurses, takes twice as long for each bracket that is not closed,
//! and never ends on a here-document with an empty tag.

use std::panic::catch_unwind;

use brush_parser::{ParserOptions, Token, ast::Program, parse_tokens, uncached_tokenize_str};

use super::{Result, TOO_COMPLEX, UNKNOWN, Unreadable};
use crate::limit;

pub const SYNTAX_ERROR: Unreadable = "it cannot be parsed";

const MOST_EXPANSIONS: usize = 32;
const MOST_BLOCKS: usize = 32;
/// How often the parser's time may double.
const MOST_DOUBLINGS: usize = 8;

/// What is left for one line, with all the scripts and commands in it.
pub struct Budget {
    bytes: usize,
    tokens: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            bytes: 8 * limit::JUDGED_BYTES,
            tokens: 4_000,
        }
    }
}

impl Budget {
    pub fn spend(&mut self, bytes: usize, tokens: usize) -> Result {
        self.bytes = self.bytes.checked_sub(bytes).ok_or(TOO_COMPLEX)?;
        self.tokens = self.tokens.checked_sub(tokens).ok_or(TOO_COMPLEX)?;
        Ok(())
    }

    pub fn parse(&mut self, text: &str) -> Result<Program> {
        self.spend(text.len(), 1)?;
        check_text(text)?;
        // With these, the parser would pass over a substitution inside `@(...)`.
        let options = ParserOptions {
            enable_extended_globbing: false,
            ..ParserOptions::default()
        };
        // It unwraps in places, which must not end the leader's term.
        let tokens = catch_unwind(|| uncached_tokenize_str(text, &options.tokenizer_options()));
        let Ok(Ok(tokens)) = tokens else {
            return Err(SYNTAX_ERROR);
        };
        self.spend(0, tokens.len())?;
        check_tokens(&tokens)?;
        match catch_unwind(|| parse_tokens(&tokens, &options)) {
            Ok(Ok(program)) => Ok(program),
            Ok(Err(_)) | Err(_) => Err(SYNTAX_ERROR),
        }
    }
}

fn check_text(text: &str) -> Result {
    if text.contains(UNKNOWN) {
        return Err("it runs text that is known only later");
    }
    let count = |opener: &&str| text.matches(opener).count();
    let expansions: usize = ["$(", "${", "$["].iter().map(count).sum();
    if expansions > MOST_EXPANSIONS {
        return Err(TOO_COMPLEX);
    }
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("<<") {
        rest = match after.strip_prefix('<') {
            Some(here_string) if !before.ends_with('\\') => here_string,
            None if begins_with_plain_tag(after) => after,
            Some(_) | None => return Err(TOO_COMPLEX),
        };
    }
    Ok(())
}

/// Such as `EOF` or `'EOF'`. The parser can take a second space, or a part of a substitution, for
/// the tag.
fn begins_with_plain_tag(text: &str) -> bool {
    let text = text.strip_prefix('-').unwrap_or(text);
    let text = text.strip_prefix(' ').unwrap_or(text);
    let mut words = text.split([' ', '\n', ';', '&', '|', '<', '>', ')']);
    let tag = words.next().unwrap_or_default();
    let name = match tag.chars().next() {
        Some(quote @ ('\'' | '"')) => tag[1..].strip_suffix(quote).unwrap_or_default(),
        Some('\\') => &tag[1..],
        Some(_) | None => tag,
    };
    !name.is_empty() && name.chars().all(is_in_name)
}

fn check_tokens(tokens: &[Token]) -> Result {
    let mut blocks = 0;
    let mut doublings = 0;
    for token in tokens {
        match token.to_str() {
            "(" => doublings += 1,
            // What is inside these is slow to parse again.
            "case" | "coproc" | "function" => doublings += 3,
            "{" | "[[" | "!" | "if" | "for" | "while" | "until" => blocks += 1,
            word if has_computed_index(word) => return Err(TOO_COMPLEX),
            _ => {}
        }
    }
    if blocks > MOST_BLOCKS || doublings > MOST_DOUBLINGS {
        return Err(TOO_COMPLEX);
    }
    Ok(())
}

/// The parser tries every word as `NAME[INDEX]=VALUE`, and backtracks in the index.
fn has_computed_index(word: &str) -> bool {
    let index = word.trim_start_matches(is_in_name).strip_prefix('[');
    word.starts_with(is_in_name) && index.is_some_and(|index| index.contains(['(', '[', '$', '`']))
}

pub fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}
