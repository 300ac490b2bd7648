//! Writing to a terminal: data on stdout, progress on stderr, and nobody's text as a control sequence.

use std::io::{IsTerminal, Write};

use comfy_table::{Table, presets};
use daybook_domain::{Millis, limit};
use daybook_telemetry::now;
use serde_json::Value;

const CELL_CHARS: usize = 60;

/// Exactly this. If the reader has gone, as with `| head`, so does the command.
pub fn out(text: &str) {
    let mut stdout = std::io::stdout().lock();
    if stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
        .is_err()
    {
        std::process::exit(128 + 13);
    }
}

/// For a patch or a command's output: exact in a pipe, and harmless on a terminal.
pub fn out_verbatim(text: &str) {
    if std::io::stdout().is_terminal() {
        out(&plain(text));
    } else {
        out(text);
    }
}

pub fn note(text: &str) {
    styled("\x1b[2m", text);
}

pub fn notice(text: &str) {
    styled("\x1b[1m", text);
}

pub fn error(text: &str) {
    styled("\x1b[31m", &format!("error: {text}"));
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
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| {
            if is_control(c) || reorders(c) {
                c.escape_default().collect()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// A column is a field's name, or a path such as `usage/costUsd`.
pub fn table(rows: &[Value], columns: &[&str]) -> String {
    let heading = |column: &&str| {
        let name = column
            .trim_end_matches("/reason")
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .trim_end_matches("At");
        name.chars()
            .flat_map(|c| {
                [
                    c.is_uppercase().then_some('_'),
                    Some(c.to_ascii_uppercase()),
                ]
            })
            .flatten()
            .collect()
    };
    let cells = |row: &Value| -> Vec<_> {
        let cell = |column: &&str| {
            describe(
                column,
                row.pointer(&format!("/{column}")).unwrap_or(&Value::Null),
            )
            .replace(['\n', '\t'], " ")
        };
        let is_prose = |column: &str| matches!(column, "title" | "text" | "description" | "head");
        columns
            .iter()
            .map(|column| {
                if is_prose(column) {
                    limit::first_chars(&cell(column), CELL_CHARS).into()
                } else {
                    cell(column)
                }
            })
            .collect()
    };
    render(
        Some(columns.iter().map(heading).collect()),
        rows.iter().map(cells),
    )
}

/// An object's fields, one to a line.
pub fn fields(value: &Value) -> String {
    match value {
        Value::Object(members) => render(
            None,
            members
                .iter()
                .map(|(name, value)| vec![plain(name), describe(name, value)]),
        ),
        Value::Null => String::new(),
        other => describe("", other) + "\n",
    }
}

fn render(header: Option<Vec<String>>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .add_rows(header)
        .add_rows(rows);
    table
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt() + "\n"
}

fn describe(name: &str, value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => plain(text),
        Value::Number(time) if name.ends_with("At") || name == "since" => {
            relative(Millis(time.as_i64().unwrap_or(0)))
        }
        Value::Array(items) if !items.is_empty() => items
            .iter()
            .map(|item| describe(name, item))
            .collect::<Vec<_>>()
            .join(", "),
        Value::Object(members) if !members.is_empty() => members
            .iter()
            .map(|(name, value)| format!("{}={}", plain(name), describe(name, value)))
            .collect::<Vec<_>>()
            .join(" "),
        Value::Array(_) | Value::Object(_) => "-".into(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

fn relative(time: Millis) -> String {
    let span = now().since(time).max(time.since(now())).as_secs();
    let (size, unit) = [(86_400, 'd'), (3_600, 'h'), (60, 'm')]
        .into_iter()
        .find(|(size, _)| span >= *size)
        .unwrap_or((1, 's'));
    if time > now() {
        format!("in {}{unit}", span / size)
    } else {
        format!("{}{unit} ago", span / size)
    }
}

/// The stream drops the colour where it is not wanted: in a pipe, or with `NO_COLOR`.
fn styled(style: &str, text: &str) {
    writeln!(anstream::stderr(), "{style}{}\x1b[0m", plain(text)).ok();
}

fn is_control(c: char) -> bool {
    c.is_control() && c != '\n' && c != '\t'
}
