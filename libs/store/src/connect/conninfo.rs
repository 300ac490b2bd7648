//! Reads libpq's two forms of connection string, a URL and `key=value` pairs, into parameters. No
//! message quotes the string, which may hold a password.

use std::{collections::BTreeMap, iter::Peekable, str::Chars, str::FromStr};

use percent_encoding::percent_decode_str;

/// The parameters that can also come from libpq's variables. None of them changes the meaning of a
/// whole URL with `sslmode=disable`, such as that of `daybook dev`.
const VARIABLES: [(&str, &str); 11] = [
    ("dbname", "PGDATABASE"),
    ("host", "PGHOST"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("sslcert", "PGSSLCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("user", "PGUSER"),
];

/// Each parameter is taken out by whoever applies it, so that those left over are known to be
/// unsupported.
#[derive(Default)]
pub struct Parameters(BTreeMap<String, String>);

impl Parameters {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut parameters = Self::default();
        match text.split_once("://") {
            Some(("postgres" | "postgresql", rest)) => parameters.read_url(rest)?,
            Some((scheme, _)) if !scheme.contains('=') => {
                return Err("it must begin with postgres:// or postgresql://".into());
            }
            _ => parameters.read_pairs(text)?,
        }
        Ok(parameters)
    }

    pub fn fill_from_environment(&mut self) {
        for (name, variable) in VARIABLES {
            if let Ok(value) = std::env::var(variable) {
                self.0.entry(name.into()).or_insert(value);
            }
        }
    }

    /// An empty value is the same as none.
    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name).filter(|value| !value.is_empty())
    }

    pub fn take_list(&mut self, name: &str) -> Vec<String> {
        match self.take(name) {
            Some(list) => list.split(',').map(String::from).collect(),
            None => Vec::new(),
        }
    }

    pub fn take_number<T: FromStr>(&mut self, name: &str) -> Result<Option<T>, String> {
        let Some(text) = self.take(name) else {
            return Ok(None);
        };
        match text.trim().parse() {
            Ok(number) => Ok(Some(number)),
            Err(_) => Err(format!("{name} must be a whole number")),
        }
    }

    pub fn take_choice<T: Copy>(
        &mut self,
        name: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, String> {
        let Some(text) = self.take(name) else {
            return Ok(None);
        };
        if let Some((_, choice)) = choices.iter().find(|(word, _)| *word == text) {
            return Ok(Some(*choice));
        }
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        Err(format!("{name} must be one of {}", words.join(", ")))
    }

    pub fn refuse_the_rest(self) -> Result<(), String> {
        match self.0.into_iter().find(|(_, value)| !value.is_empty()) {
            Some((name, _)) => Err(format!("the parameter {name:?} is not supported")),
            None => Ok(()),
        }
    }

    /// `[USER[:PASSWORD]@][HOST[:PORT],...][/DBNAME][?NAME=VALUE&...]`
    fn read_url(&mut self, mut rest: &str) -> Result<(), String> {
        if let Some((login, after)) = rest.split_once('@')
            && !login.contains('/')
        {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            self.set_from_url("user", user)?;
            self.set_from_url("password", password)?;
            rest = after;
        }
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (servers, dbname) = rest.split_once('/').unwrap_or((rest, ""));
        self.set_from_url("dbname", dbname)?;

        let mut hosts = Vec::new();
        let mut ports = Vec::new();
        for server in servers.split(',') {
            let (host, port) = split_port(server)?;
            hosts.push(host);
            ports.push(port);
        }
        self.set_from_url("host", &hosts.join(","))?;
        self.set_from_url("port", &ports.join(","))?;

        for pair in query.split_terminator('&') {
            match pair.split_once('=') {
                // JDBC's spelling, which libpq also takes.
                Some(("ssl", "true")) => self.0.insert("sslmode".into(), "require".into()),
                Some((name, value)) => self.0.insert(decode(name)?, decode(value)?),
                None => return Err("each parameter after `?` must be NAME=VALUE".into()),
            };
        }
        Ok(())
    }

    fn set_from_url(&mut self, name: &str, encoded: &str) -> Result<(), String> {
        if !encoded.is_empty() {
            self.0.insert(name.into(), decode(encoded)?);
        }
        Ok(())
    }

    fn read_pairs(&mut self, text: &str) -> Result<(), String> {
        let mut chars = text.chars().peekable();
        skip_spaces(&mut chars);
        while chars.peek().is_some() {
            let mut name = String::new();
            while let Some(next) = chars.next_if(|next| *next != '=' && !next.is_whitespace()) {
                name.push(next);
            }
            skip_spaces(&mut chars);
            if chars.next() != Some('=') {
                return Err("it must be postgres://..., or pairs such as host=db user=me".into());
            }
            skip_spaces(&mut chars);
            self.0.insert(name, read_value(&mut chars)?);
            skip_spaces(&mut chars);
        }
        Ok(())
    }
}

fn split_port(server: &str) -> Result<(&str, &str), String> {
    let Some(ipv6) = server.strip_prefix('[') else {
        return Ok(server.split_once(':').unwrap_or((server, "")));
    };
    match ipv6.split_once(']') {
        Some((host, "")) => Ok((host, "")),
        Some((host, port)) if port.starts_with(':') => Ok((host, &port[1..])),
        _ => Err("an IPv6 address must be written [ADDRESS] or [ADDRESS]:PORT".into()),
    }
}

fn decode(encoded: &str) -> Result<String, String> {
    match percent_decode_str(encoded).decode_utf8() {
        Ok(text) => Ok(text.into_owned()),
        Err(_) => Err("a percent-encoded part is not UTF-8".into()),
    }
}

fn skip_spaces(chars: &mut Peekable<Chars>) {
    while chars.next_if(|next| next.is_whitespace()).is_some() {}
}

/// Up to a space, or between single quotes. A backslash makes the next character plain.
fn read_value(chars: &mut Peekable<Chars>) -> Result<String, String> {
    let is_quoted = chars.next_if_eq(&'\'').is_some();
    let mut value = String::new();
    loop {
        match chars.next() {
            None if is_quoted => return Err("a quote is not closed".into()),
            None => return Ok(value),
            Some('\'') if is_quoted => return Ok(value),
            Some(space) if space.is_whitespace() && !is_quoted => return Ok(value),
            Some('\\') => value.extend(chars.next()),
            Some(other) => value.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_give_their_parameters() {
        for (text, expected) in [
            ("postgresql://", ""),
            (
                "postgres://me:p%40s?s@db:6432/app?sslmode=require&",
                "dbname=app|host=db|password=p@s?s|port=6432|sslmode=require|user=me",
            ),
            ("postgres://a,[::1]:2,c/", "host=a,::1,c|port=,2,"),
            (
                "postgres://%2Frun%2Fpg/app?user=me@example.com",
                "dbname=app|host=/run/pg|user=me@example.com",
            ),
            (
                "postgres://db?host=other&options=-c%20a%3Db+c&ssl=true",
                "host=other|options=-c a=b+c|sslmode=require",
            ),
            (
                " host = db\r\n password='it\\'s a://b' user=a\\ b sslcert=''",
                "host=db|password=it's a://b|sslcert=|user=a b",
            ),
        ] {
            let pairs: Vec<_> = Parameters::parse(text)
                .unwrap()
                .0
                .iter()
                .map(|(name, value)| format!("{name}={value}"))
                .collect();
            assert_eq!(pairs.join("|"), expected);
        }
    }
}
