//! Reads one word: takes its quotes off, and follows its substitutions. The parser's own reader of
//! words backtracks without bound, and this one looks at each character once.

use super::{
    HAS_SUBSTITUTION, Reader, Result, TOO_COMPLEX,
    parse::{SYNTAX_ERROR, is_in_name},
};
use crate::rules::analysis::{MASK, Standing};

/// Stands for text that is known only when the command runs. No command or rule has it.
pub const UNKNOWN: char = '\0';

#[derive(Clone, Debug, Default)]
pub struct Word {
    pub text: String,
    /// Where in the text a glob or braces begin.
    glob_at: Option<usize>,
}

impl Word {
    pub fn unknown() -> Self {
        Self {
            text: UNKNOWN.into(),
            glob_at: None,
        }
    }

    pub fn is_known(&self) -> bool {
        self.glob_at.is_none() && !self.text.contains(UNKNOWN)
    }

    pub fn is_option(&self) -> bool {
        self.text.starts_with('-')
    }

    pub fn known_parts(&self) -> String {
        match self.glob_at {
            Some(at) => format!("{}{UNKNOWN}", &self.text[..at]),
            None => self.text.clone(),
        }
    }
}

impl Reader<'_> {
    pub(super) fn word(&mut self, written: &str) -> Result<Word> {
        let mut word = Word::default();
        let mut is_quoted = false;
        let may_have_class = written.contains(']');
        let may_have_braces = written.contains(',') || written.contains("..");
        let mut rest = written;
        while let Some(character) = take_first(&mut rest) {
            match character {
                '"' => is_quoted = !is_quoted,
                '\'' if !is_quoted => {
                    let (inner, after) = rest.split_once('\'').ok_or(SYNTAX_ERROR)?;
                    word.text.push_str(inner);
                    rest = after;
                }
                '\\' if !is_quoted || rest.starts_with(['$', '`', '"', '\\']) => {
                    word.text.extend(take_first(&mut rest));
                }
                '$' if !is_quoted && rest.starts_with(['\'', '"']) => {
                    self.dollar_quotes(&mut rest, &mut word)?;
                }
                '$' | '`' => word.text.push(self.expansion(character, &mut rest)?),
                // The parser and this reader disagree on where the word ends.
                ' ' | '\t' | '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')' if !is_quoted => {
                    return Err(SYNTAX_ERROR);
                }
                _ => {
                    let is_glob = matches!(character, '*' | '?')
                        || (character == '[' && may_have_class)
                        || (character == '{' && may_have_braces);
                    if is_glob && !is_quoted {
                        word.glob_at.get_or_insert(word.text.len());
                    }
                    word.text.push(character);
                }
            }
        }
        if is_quoted {
            return Err(SYNTAX_ERROR);
        }
        if let Some(at) = word.text.find(MASK) {
            word.glob_at = Some(word.glob_at.map_or(at, |glob| glob.min(at)));
        }
        Ok(word)
    }

    /// Follows the substitutions in text where quotes mean nothing, as in a here-document.
    pub(super) fn expanded_text(&mut self, text: &str) -> Result {
        let mut rest = text;
        while let Some(character) = take_first(&mut rest) {
            match character {
                // The shell joins the two lines, perhaps into the tag that ends the document.
                '\\' if rest.starts_with('\n') => return Err(TOO_COMPLEX),
                '\\' => {
                    take_first(&mut rest);
                }
                '$' | '`' => {
                    self.expansion(character, &mut rest)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// `$'...'` is unknown if it has escapes. Before `"`, the dollar sign changes nothing.
    fn dollar_quotes(&mut self, rest: &mut &str, word: &mut Word) -> Result {
        self.note_obstacle(HAS_SUBSTITUTION);
        let Some(quoted) = rest.strip_prefix('\'') else {
            return Ok(());
        };
        let (inner, after) = quoted.split_once('\'').ok_or(SYNTAX_ERROR)?;
        if inner.ends_with('\\') {
            return Err(TOO_COMPLEX);
        } else if inner.contains('\\') {
            word.text.push(UNKNOWN);
        } else {
            word.text.push_str(inner);
        }
        *rest = after;
        Ok(())
    }

    /// Takes what follows a `$` or a backquote off `rest`, and returns what stands for it.
    fn expansion(&mut self, opener: char, rest: &mut &str) -> Result<char> {
        let text = *rest;
        *rest = if opener == '`' {
            let (script, after) = split_plain(text, "`", &['\\'])?;
            self.nested(Standing::Implied, |reader| reader.script(script))?;
            after
        } else if let Some(arithmetic) = text.strip_prefix("((") {
            split_plain(arithmetic, "))", &['(', ')', '[', '`', '\'', '"', '\\'])?.1
        } else if let Some(inner) = text.strip_prefix('(') {
            self.substitution(inner)?
        } else if let Some(parameter) = text.strip_prefix('{') {
            // With a space first, it runs a command.
            if !parameter.starts_with(|c| is_in_name(c) || "#@*?".contains(c)) {
                return Err(TOO_COMPLEX);
            }
            split_plain(parameter, "}", &['(', '{', '`', '\'', '"', '\\'])?.1
        } else if text.starts_with('[') {
            return Err(TOO_COMPLEX);
        } else if text.starts_with(is_in_name) {
            text.trim_start_matches(is_in_name)
        } else if let Some(after) = text.strip_prefix(['$', '?', '!', '#', '@', '*', '-']) {
            after
        } else {
            return Ok('$');
        };
        self.note_obstacle(HAS_SUBSTITUTION);
        Ok(UNKNOWN)
    }

    /// It ends at the first `)` that makes it a whole subshell. Returns what follows that.
    fn substitution<'t>(&mut self, text: &'t str) -> Result<&'t str> {
        for (end, _) in text.match_indices(')') {
            match self.budget.parse(&format!("( {})", &text[..end])) {
                Ok(program) => {
                    self.nested(Standing::Implied, |reader| reader.program(&program))?;
                    return Ok(&text[end + 1..]);
                }
                Err(SYNTAX_ERROR) => {}
                Err(why) => return Err(why),
            }
        }
        Err(SYNTAX_ERROR)
    }
}

fn take_first(text: &mut &str) -> Option<char> {
    let mut characters = text.chars();
    let first = characters.next();
    *text = characters.as_str();
    first
}

/// Splits at `closer`, if none of `tricky` comes first and could move where the shell ends it.
fn split_plain<'t>(text: &'t str, closer: &str, tricky: &[char]) -> Result<(&'t str, &'t str)> {
    let parts = text.split_once(closer);
    let parts = parts.filter(|(inner, _)| !inner.contains(tricky));
    parts.ok_or(TOO_COMPLEX)
}
