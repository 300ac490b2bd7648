//! Puts a command's arguments in place of `$ARGUMENTS`, `$ARGUMENTS[N]`, `$N` and `$name`.

enum Placeholder {
    All,
    Position(usize),
    Named(usize),
}

/// What is put in is not read again. If no argument finds a place, they follow the body.
pub fn substitute(body: &str, names: &[String], args: &str, max_bytes: usize) -> Option<String> {
    let words = split_words(args);
    let first = usize::from(names.is_empty() && counts_from_one(body));
    let mut prompt = String::new();
    let mut is_placed = false;
    let mut rest = body;
    while let Some((before, after)) = rest.split_once('$') {
        prompt += before;
        rest = after;
        let Some((placeholder, following)) = read_placeholder(after, names) else {
            prompt.push('$');
            continue;
        };
        let value = match placeholder {
            _ if before.ends_with('\\') => {
                prompt.pop();
                None
            }
            Placeholder::All => Some(args),
            Placeholder::Position(number) => {
                let place = number.checked_sub(first);
                place.and_then(|place| words.get(place).copied())
            }
            Placeholder::Named(place) => Some(words.get(place).copied().unwrap_or_default()),
        };
        match value {
            Some(value) => {
                prompt += value;
                is_placed = true;
                rest = following;
            }
            None => prompt.push('$'),
        }
        if prompt.len() > max_bytes {
            return None;
        }
    }
    prompt += rest;
    if !is_placed && !args.is_empty() {
        prompt += &format!("\n\n{args}");
    }
    (prompt.len() <= max_bytes).then_some(prompt)
}

/// The format counts from `$0`. It once counted from `$1`, and many published commands still do.
/// Code blocks show nothing either way, since scripts have a `$0` and a `$1` of their own.
fn counts_from_one(body: &str) -> bool {
    let mut numbers = Vec::new();
    for prose in body.split("```").step_by(2) {
        for after in prose.split('$').skip(1) {
            numbers.extend(read_number(after).map(|(number, _)| number));
        }
    }
    numbers.contains(&1) && !numbers.contains(&0) && !body.contains("$ARGUMENTS[")
}

/// `text` follows a `$`. Returns what follows the placeholder too.
fn read_placeholder<'a>(text: &'a str, names: &[String]) -> Option<(Placeholder, &'a str)> {
    if let Some(rest) = text.strip_prefix("ARGUMENTS") {
        if let Some((number, rest)) = rest.strip_prefix('[').and_then(read_number)
            && let Some(rest) = rest.strip_prefix(']')
        {
            return Some((Placeholder::Position(number), rest));
        }
        return Some((Placeholder::All, rest));
    }
    if let Some((number, rest)) = read_number(text) {
        return Some((Placeholder::Position(number), rest));
    }
    names.iter().enumerate().find_map(|(place, name)| {
        let rest = text.strip_prefix(name.as_str())?;
        let is_whole = !name.is_empty() && !rest.starts_with(is_in_word);
        is_whole.then_some((Placeholder::Named(place), rest))
    })
}

/// Not the start of a price such as `$1.50` or `$1M`.
fn read_number(text: &str) -> Option<(usize, &str)> {
    let is_digit = |c: char| c.is_ascii_digit();
    let rest = text.trim_start_matches(is_digit);
    let goes_on = rest.strip_prefix(['.', ',']);
    if rest.starts_with(is_in_word) || goes_on.is_some_and(|more| more.starts_with(is_digit)) {
        return None;
    }
    Some((text[..text.len() - rest.len()].parse().ok()?, rest))
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Quotes around words make them one. Unlike in a shell, `#12` and `don't` are words too.
fn split_words(args: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = args.trim_start();
    while let Some(first) = rest.chars().next() {
        let quoted = match first {
            '"' | '\'' => rest[1..].split_once(first),
            _ => None,
        };
        let (word, after) = quoted
            .or_else(|| rest.split_once(char::is_whitespace))
            .unwrap_or((rest, ""));
        words.push(word);
        rest = after.trim_start();
    }
    words
}

#[cfg(test)]
mod tests {
    use super::substitute;

    #[test]
    fn arguments_take_their_places() {
        for (body, args, prompt) in [
            ("Fix $ARGUMENTS.", r#""a b" c"#, r#"Fix "a b" c."#),
            ("From $0 to $1", r#""a b" c"#, "From a b to c"),
            ("$ARGUMENTS[1], $ARGUMENTS[0]", "a b", "b, a"),
            ("Only $ARGUMENTS[1]", "a b", "Only b"),
            ("Issue $1, as $2", "#12 don't", "Issue #12, as don't"),
            ("Fix $1\n```\ncd $0\n```", "a", "Fix a\n```\ncd $0\n```"),
            ("$0 and $1", "a", "a and $1"),
            ("$0 $1", "$1 $ARGUMENTS", "$1 $ARGUMENTS"),
            (r"\$0, $1.50, $HOME", "a b", "$0, $1.50, $HOME\n\na b"),
            (
                "```\nawk '{print $1}'\n```",
                "a",
                "```\nawk '{print $1}'\n```\n\na",
            ),
            ("Plain", "", "Plain"),
        ] {
            assert_eq!(substitute(body, &[], args, 100).unwrap(), prompt);
        }
        let names = ["issue".into(), "branch".into()];
        let prompt = substitute("$issue on [$branch] $issues", &names, "7", 100);
        assert_eq!(prompt.unwrap(), "7 on [] $issues");
        assert_eq!(substitute("$0$0$0", &[], "four", 11), None);
    }
}
