//! Reads what a command takes on stdin: a prompt, or a secret.

use std::io::Read;

use anyhow::{Context, Result, ensure};

/// The words of a command line, or for `-` all of stdin.
pub fn words_or_stdin(words: &[String]) -> Result<String> {
    if words != ["-"] {
        return Ok(words.join(" "));
    }
    let mut text = String::new();
    std::io::stdin()
        .take(2 * daybook_api::MAX_BODY_BYTES as u64)
        .read_to_string(&mut text)
        .context("cannot read stdin")?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// From stdin, so that it is in no command line or shell history. A terminal does not echo it.
pub fn read_secret(what: &str) -> Result<String> {
    use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};
    let (mut stdin, mut secret) = (std::io::stdin(), String::new());
    if let Ok(usual) = tcgetattr(&stdin) {
        eprint!("{what}: ");
        let mut silent = usual.clone();
        silent.local_modes = (silent.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
        tcsetattr(&stdin, OptionalActions::Now, &silent)?;
        let read = stdin.read_line(&mut secret);
        tcsetattr(&stdin, OptionalActions::Now, &usual)?;
        read?;
    } else {
        stdin.read_to_string(&mut secret)?;
    }
    let secret = secret
        .trim_start_matches('\u{feff}')
        .trim_end_matches(['\r', '\n']);
    ensure!(!secret.is_empty(), "nothing came on stdin");
    Ok(secret.into())
}
