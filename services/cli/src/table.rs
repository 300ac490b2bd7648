//! Lays out the API's data for people: a list as a table, and an object field by field.

use comfy_table::{Table, presets};
use daybook_acp::parse_or_null;
use daybook_domain::{Millis, limit, to_json};
use daybook_telemetry::now;
use serde::Serialize;
use serde_json::Value;

use crate::terminal::plain;

/// Columns of free text, which is cut to keep the table narrow.
const PROSE_COLUMNS: [&str; 4] = ["title", "text", "description", "head"];
const PROSE_CHARS: usize = 60;

/// A column is a field's name, or a path such as `usage/costUsd`. One that ends in `?` is left out
/// if no item has it.
pub fn rows(items: &[impl Serialize], columns: &[&str]) -> String {
    let items: Vec<_> = items.iter().map(sorted_value).collect();
    let mut shown = Vec::new();
    for column in columns {
        match column.strip_suffix('?') {
            Some(name) if items.iter().all(|item| value_in(item, name).is_null()) => {}
            Some(name) => shown.push(name),
            None => shown.push(column),
        }
    }
    let mut table = Table::new();
    table.add_row(shown.iter().map(|column| heading(column)));
    for item in &items {
        table.add_row(shown.iter().map(|column| cell(item, column)));
    }
    render(table)
}

/// An object's fields, one to a line.
pub fn fields(data: &impl Serialize) -> String {
    match sorted_value(data) {
        Value::Object(members) => {
            let mut table = Table::new();
            for (name, value) in &members {
                table.add_row([plain(name), describe(name, value)]);
            }
            render(table)
        }
        Value::Null => String::new(),
        other => describe("", &other) + "\n",
    }
}

/// Fields are shown in the order of their names.
fn sorted_value(data: &impl Serialize) -> Value {
    let mut value = parse_or_null(&to_json(data));
    value.sort_all_objects();
    value
}

fn render(mut table: Table) -> String {
    table.load_style(presets::NOTHING);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}

/// `usage/costUsd` gives `COST_USD`, `updatedAt` gives `UPDATED`, and `waiting/reason` `WAITING`.
fn heading(column: &str) -> String {
    let path = column
        .trim_end_matches("/reason")
        .trim_end_matches("/state");
    let name = path.rsplit('/').next().unwrap_or(path);
    let mut heading = String::new();
    for letter in name.trim_end_matches("At").chars() {
        if letter.is_uppercase() {
            heading.push('_');
        }
        heading.push(letter.to_ascii_uppercase());
    }
    heading
}

fn value_in<'a>(item: &'a Value, column: &str) -> &'a Value {
    item.pointer(&format!("/{column}")).unwrap_or(&Value::Null)
}

fn cell(item: &Value, column: &str) -> String {
    let text = describe(column, value_in(item, column)).replace(['\n', '\t'], " ");
    if PROSE_COLUMNS.contains(&column) {
        limit::first_chars(&text, PROSE_CHARS).into()
    } else {
        text
    }
}

/// The field's name tells whether a number is a time.
fn describe(name: &str, value: &Value) -> String {
    match value {
        Value::String(text) => plain(text),
        Value::Number(time) if name.ends_with("At") || matches!(name, "since" | "time") => {
            relative_time(Millis(time.as_i64().unwrap_or(0)))
        }
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::Array(items) if !items.is_empty() => {
            let items: Vec<_> = items.iter().map(|item| describe(name, item)).collect();
            items.join(", ")
        }
        Value::Object(members) if !members.is_empty() => {
            let mut pairs = Vec::new();
            for (name, value) in members {
                pairs.push(format!("{}={}", plain(name), describe(name, value)));
            }
            pairs.join(" ")
        }
        Value::Null | Value::Array(_) | Value::Object(_) => "-".into(),
    }
}

/// Such as `5m ago` or `in 2d`.
fn relative_time(time: Millis) -> String {
    let now = now();
    if time > now {
        format!("in {}", in_largest_unit(time.since(now).as_secs()))
    } else {
        format!("{} ago", in_largest_unit(now.since(time).as_secs()))
    }
}

fn in_largest_unit(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3_600 => format!("{}m", seconds / 60),
        3_600..86_400 => format!("{}h", seconds / 3_600),
        86_400.. => format!("{}d", seconds / 86_400),
    }
}
