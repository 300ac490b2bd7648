//! Reads what a command takes on stdin: a prompt, or a secret.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result, ensure};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// The words of a command line, or for `-` all of stdin.
pub fn words_or_stdin(words: &[String]) -> Result<String> {
    if words != ["-"] {
        return Ok(words.join(" "));
    }
    let mut text = String::new();
    io::stdin()
        .take(daybook_api::MAX_PROMPT_BODY_BYTES as u64 + 1)
        .read_to_string(&mut text)
        .context("cannot read stdin")?;
    Ok(text.trim_start_matches(BYTE_ORDER_MARK).into())
}

/// From stdin, so that it is in no command line or shell history. A terminal does not echo it.
pub fn read_secret(label: &str) -> Result<String> {
    let text = if io::stdin().is_terminal() {
        prompt_without_echo(label)?
    } else {
        // All of it, since a key can have many lines.
        io::read_to_string(io::stdin())?
    };
    let secret = text
        .trim_start_matches(BYTE_ORDER_MARK)
        .trim_end_matches(['\r', '\n']);
    ensure!(!secret.is_empty(), "nothing came on stdin");
    Ok(secret.into())
}

fn prompt_without_echo(label: &str) -> io::Result<String> {
    let mut stderr = io::stderr();
    let config = rpassword::ConfigBuilder::new()
        .output_writer(&mut stderr)
        .build();
    match rpassword::prompt_password_with_config(format!("{label}: "), config) {
        // The person pressed Ctrl-D.
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(String::new()),
        result => result,
    }
}
