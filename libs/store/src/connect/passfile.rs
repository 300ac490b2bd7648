//! libpq's password file, whose lines are `HOST:PORT:DBNAME:USER:PASSWORD`.

use std::path::PathBuf;

pub fn path(named: Option<String>) -> Option<PathBuf> {
    match named {
        Some(file) => Some(file.into()),
        None => Some(std::env::home_dir()?.join(".pgpass")),
    }
}

/// The password of the first line that matches. A field of `*` matches anything.
pub fn find(text: &str, login: [&str; 4]) -> Option<String> {
    for line in text.trim_start_matches('\u{feff}').lines() {
        let fields = fields(line);
        let matches = |(field, wanted): (&String, &str)| field == "*" || field == wanted;
        if fields.len() > 4 && fields.iter().zip(login).all(matches) {
            return Some(fields[4].clone());
        }
    }
    None
}

fn fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut chars = line.chars();
    while let Some(next) = chars.next() {
        match next {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.extend(chars.next()),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_that_matches_gives_the_password() {
        let text = "\u{feff}db:1:*:me:one\r\n\r\n#db:*:*:me:no\r\n*:*:app:me:t\\:wo\r\n";
        assert_eq!(find(text, ["db", "1", "app", "me"]).unwrap(), "one");
        assert_eq!(find(text, ["db", "2", "app", "me"]).unwrap(), "t:wo");
        assert_eq!(find(text, ["db", "1", "app", "you"]), None);
    }
}
