//! Writes data to stdout and progress to stderr, and keeps other people's text from acting as a
//! control sequence.

use std::{
    fmt::Display,
    io::{IsTerminal, Write},
};

use daybook_domain::BlobId;

/// The shell's exit status for SIGPIPE.
const BROKEN_PIPE: i32 = 128 + 13;

const DIM: &str = "\x1b[2m";
const BOLD: &str = "\x1b[1m";
const RED: &str = "\x1b[31m";
const GREEN: &str = "\x1b[32m";
const CYAN: &str = "\x1b[36m";
const RESET: &str = "\x1b[0m";

/// Writes exactly this to stdout. If the reader has gone, as with `| head`, the command exits.
pub fn out(text: &str) {
    out_bytes(text.as_bytes());
}

pub fn out_bytes(bytes: &[u8]) {
    write_or_exit(std::io::stdout().lock(), bytes);
}

/// For a person to review: nothing in it is hidden or acts on the terminal.
pub fn out_patch(patch: &str) {
    let mut coloured = String::new();
    let mut is_in_hunk = false;
    for line in visible(patch).lines() {
        is_in_hunk = line.starts_with("@@") || (is_in_hunk && !line.starts_with("diff --git "));
        let style = match line.chars().next() {
            _ if !is_in_hunk => BOLD,
            Some('@') => CYAN,
            Some('+') => GREEN,
            Some('-') => RED,
            _ => "",
        };
        coloured += &format!("{style}{line}{RESET}\n");
    }
    write_or_exit(anstream::stdout().lock(), coloured.as_bytes());
}

fn write_or_exit(mut stdout: impl Write, bytes: &[u8]) {
    if stdout.write_all(bytes).is_err() || stdout.flush().is_err() {
        std::process::exit(BROKEN_PIPE);
    }
}

/// As [`out`], with a line feed.
pub fn line(text: impl Display) {
    out(&format!("{text}\n"));
}

/// For a command's output: exact in a pipe, and harmless on a terminal.
pub fn out_verbatim(text: &str) {
    if std::io::stdout().is_terminal() {
        out(&plain(text));
    } else {
        out(text);
    }
}

pub fn note(text: &str) {
    styled(DIM, text);
}

pub fn notice(text: &str) {
    styled(BOLD, text);
}

pub fn error(text: &str) {
    styled(RED, &format!("error: {text}"));
}

/// What is shown beside a preview, or in its place.
pub fn blob_hint(blob: &BlobId) -> String {
    format!("(too large to show whole; see `daybook sessions blob SESSION {blob}`)")
}

/// Without escape sequences, or any control character but line feeds and tabs.
pub fn plain(text: &str) -> String {
    anstream::adapter::strip_str(text)
        .flat_map(str::chars)
        .filter(|c| !is_control(*c))
        .collect()
}

/// For what a person is to approve: nothing is hidden, and control characters show as escapes.
pub fn visible(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        if is_control(c) || changes_text_direction(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// As [`visible`], for a path or a reason that must not pass for a line of its own.
pub fn one_line(text: &str) -> String {
    visible(text).replace('\n', "\\n").replace('\t', "\\t")
}

/// The stream drops the colour where it is not wanted: in a pipe, or with `NO_COLOR`.
fn styled(style: &str, text: &str) {
    writeln!(anstream::stderr(), "{style}{}{RESET}", plain(text)).ok();
}

fn is_control(c: char) -> bool {
    c.is_control() && c != '\n' && c != '\t'
}

fn changes_text_direction(c: char) -> bool {
    matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
