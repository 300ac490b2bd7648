//! Tells the keys in a process's environment from its ordinary settings.

use std::path::Path;

use percent_encoding::percent_decode_str;
use url::Url;

/// A word of a name that is one of these, or ends in one as `PGPASSWORD` does.
const SECRET_ENDINGS: [&str; 8] = [
    "KEY",
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "CREDENTIALS",
];
/// These count only as whole words.
const SECRET_WORDS: [&str; 6] = ["AUTH", "AUTHORIZATION", "KEYS", "PASS", "PAT", "PWD"];
/// A name that ends in one of these says something about a key, as `KEY_FILE` does.
const DESCRIPTIONS: [&str; 16] = [
    "BACKEND", "COMMAND", "DIR", "DOMAIN", "FILE", "HELPER", "HOST", "ID", "METHOD", "MODE",
    "NAME", "PATH", "PROVIDER", "SOCK", "TYPE", "USER",
];
const SHORTEST_KEY: usize = 8;
/// A shorter word or number is a setting, such as `disabled`.
const SHORTEST_PLAIN_KEY: usize = 12;

/// The values of variables that are named like keys, and the passwords in URLs.
pub fn secrets_in_environment(variables: impl Iterator<Item = (String, String)>) -> Vec<String> {
    let mut secrets = Vec::new();
    for (name, value) in variables {
        let value = value.trim();
        if let Ok(url) = Url::parse(value)
            && url.has_host()
        {
            if let Some(password) = url.password() {
                secrets.push(password.into());
                secrets.push(percent_decode_str(password).decode_utf8_lossy().into());
            }
        } else if is_secret_name(&name) && !is_path(value) {
            secrets.push(value.into());
            secrets.extend(value.strip_prefix("Bearer ").map(String::from));
        }
    }
    secrets.retain(|secret| !is_plain_setting(secret));
    secrets
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_uppercase();
    let last_word = name.rsplit('_').next().unwrap_or_default();
    // Git's are the names of its settings.
    if DESCRIPTIONS.contains(&last_word) || name.starts_with("GIT_CONFIG_KEY_") {
        return false;
    }
    name.split('_').any(|word| {
        SECRET_WORDS.contains(&word) || SECRET_ENDINGS.iter().any(|end| word.ends_with(end))
    })
}

fn is_plain_setting(value: &str) -> bool {
    let is_word = value.chars().all(|c| c.is_ascii_alphabetic());
    let is_number = value.chars().all(|c| c.is_ascii_digit());
    value.len() < SHORTEST_KEY || (value.len() < SHORTEST_PLAIN_KEY && (is_word || is_number))
}

fn is_path(value: &str) -> bool {
    let starts_like_one = ["/", "~/", "./", "../"]
        .iter()
        .any(|start| value.starts_with(start));
    // One key in 64 that are in base64 begins with a slash.
    let may_be_base64 = value.len() >= 20
        && value.contains(|c: char| c.is_ascii_uppercase())
        && value
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "+/=".contains(c));
    (starts_like_one && !may_be_base64) || Path::new(value).exists()
}

#[cfg(test)]
mod tests {
    use super::secrets_in_environment;

    fn secrets_of(variable: &str) -> Vec<String> {
        let (name, value) = variable.split_once('=').unwrap();
        secrets_in_environment([(name.into(), value.into())].into_iter())
    }

    #[test]
    fn keys_and_passwords_are_secrets() {
        for (variable, secret) in [
            ("ACME_API_KEY=k3y-of-acme", "k3y-of-acme"),
            ("acme_token_2= t0ken-of-acme\n", "t0ken-of-acme"),
            ("PGPASSWORD=correcthorsebattery", "correcthorsebattery"),
            ("MYSQL_PWD=hunter2!", "hunter2!"),
            (
                "AWS_SECRET_ACCESS_KEY=/aB3xY7/aB3xY7+aB3xY7",
                "/aB3xY7/aB3xY7+aB3xY7",
            ),
            ("ACME_AUTH=Bearer t0ken-of-acme", "t0ken-of-acme"),
            ("ACME_CREDENTIALS=ada:hunter2", "ada:hunter2"),
            (
                "DATABASE_URL=postgres://app:p%40ssw0rd-1@db/app",
                "p%40ssw0rd-1",
            ),
            (
                "DATABASE_URL=postgres://app:p%40ssw0rd-1@db/app",
                "p@ssw0rd-1",
            ),
        ] {
            assert!(secrets_of(variable).contains(&secret.into()), "{variable}");
        }
    }

    #[test]
    fn ordinary_values_are_not_whatever_their_names() {
        for variable in [
            "USE_API_KEY=true",
            "TOKEN_CACHE=disabled",
            "TOKEN_LIMIT=100000000",
            "TOKENIZERS_PARALLELISM=not-at-all",
            "KEYBOARD=de-latin1-nodeadkeys",
            "SSH_KEY=/home/ada/.ssh/id_ed25519",
            "SSH_KEY=~/keys/deploy",
            "SIGNING_KEY=src/lib.rs",
            "PWD=/home/ada/app",
            "SECRET_NAME=prod-database-1",
            "GIT_CONFIG_KEY_0=safe.directory",
            "GIT_AUTHOR_EMAIL=ada@example.com",
            "TOKEN_ENDPOINT=https://example.com/oauth/token",
            "DATABASE_URL=postgres://postgres:postgres@localhost/app",
        ] {
            assert_eq!(secrets_of(variable), [""; 0], "{variable}");
        }
    }
}
