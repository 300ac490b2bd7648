//! What is inside `Bash(...)`: one simple command, in which `*` is any text.

use super::{
    Match,
    shell::{SimpleCommand, UNKNOWN, Word},
};

#[derive(Clone, Debug)]
pub struct CommandPattern {
    /// Without quotes, and with one space between words.
    text: String,
    words: Vec<String>,
}

impl CommandPattern {
    pub fn parse(written: &str) -> Result<Self, &'static str> {
        let words = match written.strip_suffix(":*") {
            Some("") => return Err("it names no command"),
            Some(start) => unquoted(&format!("{start} *"))?,
            None => unquoted(written)?,
        };
        Ok(Self {
            text: words.join(" "),
            words,
        })
    }

    pub fn allows(&self, command: &SimpleCommand) -> bool {
        // `"npm test"` in quotes is another program than `npm`.
        let program = command.words.first();
        if program.is_some_and(|program| program.text.contains(' ')) {
            return false;
        }
        if self.text.contains('*') {
            return self.matches(&command.as_written());
        }
        // `rm 'old src'` is not `rm old src`.
        let words = command.assignments.iter().chain(&command.words);
        words.map(|word| &word.text).eq(&self.words)
    }

    pub fn restricts(&self, command: &SimpleCommand) -> Match {
        if self.matches(&command.as_written()) || self.matches(&command.by_name()) {
            Match::Yes
        } else if self.could_match(&command.known_parts()) || self.has_same_words(command) {
            Match::Maybe
        } else {
            Match::No
        }
    }

    /// `ls *` is also `ls` alone.
    fn matches(&self, command: &str) -> bool {
        let alone = self.text.strip_suffix(" *");
        matches_stars(&self.text, command) || alone == Some(command)
    }

    /// Whether some text in place of what is unknown would match. All between the first and the
    /// last unknown is taken as unknown, and so are the spaces around, as a word can be empty.
    fn could_match(&self, command: &str) -> bool {
        let Some((start, end)) = ends_around(command, UNKNOWN) else {
            return false;
        };
        let start = start.trim_end();
        let end = end.trim_start();
        match ends_around(&self.text, '*') {
            Some((own_start, own_end)) => {
                (start.starts_with(own_start) || own_start.starts_with(start))
                    && (end.ends_with(own_end) || own_end.ends_with(end))
            }
            None => self.text.starts_with(start) && self.text.ends_with(end),
        }
    }

    /// Whether the command has the pattern's words in other places, as `git -C . push origin -uf`
    /// has those of `git push -f *`.
    fn has_same_words(&self, command: &SimpleCommand) -> bool {
        let mut wanted = self.text.split(' ');
        if !self.text.contains('*') || wanted.next() != command.program() {
            return false;
        }
        let wanted: Vec<_> = wanted.filter(|word| *word != "*").collect();
        let arguments = command.arguments();
        let found = wanted.iter().filter(|word| has_word(arguments, word));
        let found = found.count();
        if found == wanted.len() {
            return true;
        }
        // After options, any word can be the subcommand.
        let begins_with_option = arguments.first().is_some_and(Word::is_option);
        (found > 0 || begins_with_option) && !arguments.iter().all(Word::is_known)
    }
}

/// The pattern for this command alone. A `*` cannot be escaped.
pub fn exactly(command: &SimpleCommand) -> Option<String> {
    let mut written = Vec::new();
    for word in command.assignments.iter().chain(&command.words) {
        let is_plain = |c: char| c.is_alphanumeric() || "_-+=.,/:@%~".contains(c);
        if word.text.contains('*') {
            return None;
        } else if !word.text.is_empty() && word.text.chars().all(is_plain) {
            written.push(word.text.clone());
        } else {
            written.push(single_quoted(&word.text));
        }
    }
    Some(written.join(" "))
}

pub fn single_quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Whether `text` is `pattern` with any text in place of each `*`.
pub fn matches_stars(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(start);
    let Some(mut inner) = inner.and_then(|rest| rest.strip_suffix(end)) else {
        return false;
    };
    for piece in middle.split('*') {
        match inner.split_once(piece) {
            Some((_, after)) => inner = after,
            None => return false,
        }
    }
    true
}

/// What is before the first `mark`, and what is after the last.
fn ends_around(text: &str, mark: char) -> Option<(&str, &str)> {
    Some((text.split_once(mark)?.0, text.rsplit_once(mark)?.1))
}

fn has_word(arguments: &[Word], wanted: &str) -> bool {
    let is_wanted = |word: &Word| matches_stars(wanted, &word.text);
    if arguments.iter().any(is_wanted) {
        return true;
    }
    let Some(letters) = short_options(wanted.trim_end_matches('*')) else {
        return false;
    };
    let given = arguments
        .iter()
        .filter_map(|word| short_options(&word.text));
    let given: String = given.collect();
    letters.chars().all(|letter| given.contains(letter))
}

/// The letters of a word such as `-rf`.
fn short_options(word: &str) -> Option<&str> {
    let letters = word.strip_prefix('-')?;
    let is_cluster = !letters.is_empty() && letters.chars().all(|c| c.is_ascii_alphabetic());
    is_cluster.then_some(letters)
}

fn unquoted(written: &str) -> Result<Vec<String>, &'static str> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut characters = written.chars().peekable();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (None, '\'' | '"') => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            (None, ' ') => words.extend(word.take()),
            (None, '\\') => word.get_or_insert_default().extend(characters.next()),
            (Some('"'), '\\') => {
                let escaped = characters.next_if(|next| "\"\\$`".contains(*next));
                word.get_or_insert_default().push(escaped.unwrap_or('\\'));
            }
            (None, '|' | '&' | ';' | '<' | '>' | '(' | ')') => {
                return Err(
                    "each command of a line is judged alone, and no redirection is part \
                            of it; write a rule for each command, or quote the character",
                );
            }
            (None | Some('"'), '$' | '`') => {
                return Err("a variable or a substitution is never matched; write `*` for it");
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    if quote.is_some() {
        return Err("a quote is not closed");
    }
    words.extend(word);
    Ok(words)
}
