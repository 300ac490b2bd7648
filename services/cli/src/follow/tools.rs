//! Shows a tool call as an agent's own terminal does: one line that says what it is, and under it
//! the start of its result.

use std::{collections::HashMap, time::Duration};

use daybook_acp::parse_or_null;
use daybook_domain::{BlobId, Fields, ToolCallId, ToolCallStep, limit, to_json};
use serde_json::Value;
use similar::TextDiff;

use crate::terminal::{self, one_line, plain, visible};

const RESULT_LINES: usize = 10;
const LINE_CHARS: usize = 200;
/// Of output that comes in pieces.
const KEPT_BYTES: usize = 1024 * 1024;
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Tools {
    calls: HashMap<ToolCallId, Call>,
    /// The call whose heading is the last thing that was shown, so its result needs no other.
    current: Option<ToolCallId>,
}

#[derive(Default)]
struct Call {
    /// As its updates have left them.
    fields: Fields,
    /// Once it has been shown.
    heading: Option<String>,
    output: String,
    /// Some agents give the edit only before it is made.
    changed_lines: Vec<String>,
    has_ended: bool,
}

impl Tools {
    /// Agents use the same ids again in later turns.
    pub fn begin_turn(&mut self) {
        *self = Self::default();
    }

    /// Something else has been shown.
    pub fn interrupt(&mut self) {
        self.current = None;
    }

    /// Returns the lines to show for this step.
    pub fn update(&mut self, step: &ToolCallStep) -> Vec<String> {
        let call = self.calls.entry(step.id.clone()).or_default();
        if call.has_ended {
            return Vec::new();
        }
        call.fields.apply_update(&step.fields);
        let fields = value_of(&call.fields);
        let update = value_of(&step.fields);
        call.note_edits(&update);
        let is_pending = fields["status"] == "pending";
        if !is_pending {
            call.add_output(&update, &fields);
        }
        call.has_ended = fields["status"] == "completed" || fields["status"] == "failed";
        let mut result = Vec::new();
        if call.has_ended {
            result = describe_result(&fields, call);
            *call = Call {
                heading: call.heading.take(),
                has_ended: true,
                ..Call::default()
            };
        }
        let is_announced = call.heading.is_some() || (is_pending && lacks_input(&fields));
        if is_announced && result.is_empty() {
            return result;
        }
        let mut lines = Vec::from_iter(self.heading(&step.id, &fields));
        lines.extend(result);
        lines
    }

    /// An approval may say more of its call than the updates have. Returns the heading, if that is
    /// yet to be shown.
    pub fn note_approval(&mut self, tool_call: &Fields) -> Option<String> {
        let id = ToolCallId::Given(tool_call.get("toolCallId")?);
        let fields = self.complete(tool_call);
        let call = self.calls.entry(id.clone()).or_default();
        call.fields = fields.clone();
        call.note_edits(&value_of(tool_call));
        self.heading(&id, &value_of(&fields))
    }

    /// Adds what is known of the call. Its own fields win.
    pub fn complete(&self, tool_call: &Fields) -> Fields {
        let id = tool_call.get("toolCallId").map(ToolCallId::Given);
        let known = id.and_then(|id| self.calls.get(&id));
        let mut fields = known.map(|call| call.fields.clone()).unwrap_or_default();
        fields.apply_update(tool_call);
        fields
    }

    fn heading(&mut self, id: &ToolCallId, fields: &Value) -> Option<String> {
        let call = self.calls.get_mut(id)?;
        if self.current.as_ref() == Some(id) {
            return None;
        }
        self.current = Some(id.clone());
        let heading = call.heading.get_or_insert_with(|| describe_call(fields));
        Some(format!("tool: {heading}"))
    }
}

impl Call {
    fn note_edits(&mut self, update: &Value) {
        if diffs(update).next().is_some() {
            self.changed_lines = diffs(update).flat_map(changed_lines).collect();
        }
    }
    /// Each agent has a place of its own for a command's output.
    fn add_output(&mut self, update: &Value, fields: &Value) {
        if let Some(piece) = update["_meta"]["terminal_output_delta"]["data"].as_str() {
            if self.output.len() < KEPT_BYTES {
                self.output += piece;
            }
            return;
        }
        let raw = &update["rawOutput"];
        let mut raw_texts = Vec::from_iter(raw.as_str());
        for name in ["output", "stdout", "stderr", "returnDisplay"] {
            raw_texts.extend(raw[name].as_str().filter(|text| !text.is_empty()));
        }
        let content = items(&update["content"]).iter();
        let texts = content.filter_map(|item| item["content"]["text"].as_str());
        let texts: Vec<_> = texts.map(without_fence).collect();
        if !raw_texts.is_empty() && (fields["kind"] == "execute" || texts.is_empty()) {
            self.output = raw_texts.join("\n");
        } else if update["content"].is_array() {
            self.output = texts.join("\n");
        }
    }
}

/// What a person needs to see in order to approve a tool call: its edits, or else what its title
/// does not say of its input.
pub fn approval_details(title: &str, tool_call: &Fields) -> String {
    let mut fields = value_of(tool_call);
    let mut lines = Vec::new();
    for diff in diffs(&fields) {
        lines.push(diff["path"].as_str().unwrap_or_default().to_owned());
        lines.extend(changed_lines(diff));
    }
    if lines.is_empty()
        && let Some(Value::Object(input)) = fields.get_mut("rawInput")
    {
        input.sort_keys();
        for (name, value) in input {
            match value {
                Value::String(text) if text == title => {}
                Value::String(text) => lines.push(format!("{name}: {text}")),
                other => lines.push(format!("{name}: {other}")),
            }
        }
    }
    let indented: Vec<_> = lines.iter().map(|line| format!("    {line}")).collect();
    visible(&indented.join("\n"))
}

/// Claude, opencode and Qwen announce a call before the model has written its input.
fn lacks_input(fields: &Value) -> bool {
    let input = fields["rawInput"].as_object();
    input.is_some_and(|input| input.keys().all(|name| name == "cwd"))
}

fn describe_call(fields: &Value) -> String {
    let title = fields["title"].as_str().or(fields["toolCallId"].as_str());
    let title = title.unwrap_or("a tool call");
    let kind = fields["kind"].as_str().unwrap_or_default();
    let path = fields["locations"][0]["path"].as_str();
    let path = path.or(fields["content"][0]["path"].as_str());
    let file = path.and_then(|path| path.rsplit('/').next());
    let text = match (kind, fields["rawInput"]["command"].as_str(), file) {
        ("execute", Some(command), _) => command.into(),
        ("read" | "edit", _, Some(file)) if !title.contains(file) => format!("{title} {file}"),
        ("read" | "edit", _, Some(_)) if !title.contains(' ') => format!("{kind} {title}"),
        _ => title.to_owned(),
    };
    shortened(&one_line(text.trim()))
}

/// Each line has a bar in front, so that none can pass for one of Daybook's own.
fn describe_result(fields: &Value, call: &Call) -> Vec<String> {
    let has_failed = fields["status"] == "failed";
    let result: Vec<&str> = if has_failed || call.changed_lines.is_empty() {
        call.output.trim_end().lines().collect()
    } else {
        call.changed_lines.iter().map(String::as_str).collect()
    };
    if !has_failed && fields["kind"] == "read" {
        return Vec::new();
    }
    let mut lines = Vec::new();
    for line in result.iter().take(RESULT_LINES) {
        lines.push(format!(
            "  │ {}",
            shortened(visible(&plain(line)).trim_end())
        ));
    }
    if result.len() > RESULT_LINES {
        lines.push(format!("  … {} more lines", result.len() - RESULT_LINES));
    }
    if let Some(Ok(blob)) = fields["blob"].as_str().map(str::parse::<BlobId>) {
        lines.push(format!("  {}", terminal::blob_hint(&blob)));
    }
    if has_failed {
        lines.push(match exit_code(fields) {
            Some(code) => format!("  failed (exit {code})"),
            None => "  failed".into(),
        });
    }
    lines
}

fn exit_code(fields: &Value) -> Option<i64> {
    const PLACES: [&str; 3] = [
        "/rawOutput/exitCode",
        "/rawOutput/metadata/exit",
        "/_meta/terminal_exit/exit_code",
    ];
    PLACES
        .iter()
        .find_map(|place| fields.pointer(place)?.as_i64())
}

fn diffs(fields: &Value) -> impl Iterator<Item = &Value> {
    let content = items(&fields["content"]).iter();
    content.filter(|item| item["type"] == "diff")
}

/// Some agents give the whole file, before and after.
fn changed_lines(diff: &Value) -> Vec<String> {
    let lines = |name| -> Vec<&str> {
        let text = diff[name].as_str().unwrap_or_default();
        text.split_terminator('\n').collect()
    };
    let old = lines("oldText");
    let new = lines("newText");
    let diff = TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_slices(&old, &new);
    let mut changed = Vec::new();
    for operation in diff.grouped_ops(1).iter().flatten() {
        for change in diff.iter_changes(operation) {
            changed.push(format!("{} {}", change.tag(), change.value()));
        }
    }
    changed
}

/// Claude writes each result as a block of Markdown.
fn without_fence(text: &str) -> &str {
    if text.starts_with("```")
        && let Some((_, rest)) = text.split_once('\n')
        && let Some((inside, fence)) = rest.trim_end().rsplit_once('\n')
        && fence.starts_with("```")
    {
        return inside;
    }
    text
}

fn shortened(line: &str) -> String {
    match limit::first_chars(line, LINE_CHARS) {
        start if start.len() < line.len() => format!("{start}…"),
        whole => whole.into(),
    }
}

fn value_of(fields: &Fields) -> Value {
    parse_or_null(&to_json(fields))
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}
