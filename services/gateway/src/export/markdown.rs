//! Writes an export's records as Markdown. Whatever a person or an agent wrote is in a fence or a
//! code span that it cannot close, so it makes no heading, link, image or HTML.

use chrono::DateTime;
use daybook_api::SessionView;
use daybook_domain::{Fields, Millis, Speaker, TurnEnded, limit, name_of, to_json};

use super::{Record, TurnHeading};

pub(super) fn write(output: &mut String, record: &Record) {
    let mut page = Page(output);
    match record {
        Record::Session { session } => page.session(session),
        Record::Turn(heading) => page.turn(heading),
        Record::Message {
            time,
            role,
            text,
            attachments,
            ..
        } => {
            match role {
                Speaker::User => page.paragraph(&format!("### User, {}", date(*time))),
                Speaker::Assistant => page.paragraph("### Agent"),
            }
            page.fence("markdown", text);
            for attachment in attachments {
                page.attachment(attachment);
            }
        }
        Record::Reasoning { text, .. } => {
            page.paragraph("### Reasoning");
            page.fence("markdown", text);
        }
        Record::ToolCall { call, .. } => page.tool_call(call),
        Record::TurnEnd { ended, .. } => page.turn_end(ended),
        Record::Event { event, data, .. } => page.event(event, data),
    }
}

struct Page<'a>(&'a mut String);

impl Page<'_> {
    fn session(&mut self, session: &SessionView) {
        let title = session.title.as_deref().unwrap_or(session.id.as_str());
        self.paragraph(&format!("# {}", code(title)));
        let mut facts = vec![
            format!("- Session: {}", code(session.id.as_str())),
            format!("- Agent: {}", code(session.adapter.as_str())),
            format!("- Owner: {}", code(&session.owner)),
            format!("- Created: {}", date(session.created_at)),
        ];
        if let Some(from) = &session.forked_from {
            let parent = code(from.session_id.as_str());
            facts.push(format!("- Forked from: {parent}, turn {}", from.turn_id));
        }
        self.paragraph(&facts.join("\n"));
    }

    fn turn(&mut self, heading: &TurnHeading) {
        let remark = match (heading.inherited, heading.rewound) {
            (true, _) => " (inherited)",
            (false, true) => " (rewound)",
            (false, false) => "",
        };
        self.paragraph(&format!("## Turn {}{remark}", heading.turn_id));
    }

    fn attachment(&mut self, block: &Fields) {
        let resource: Fields = block.get("resource").unwrap_or_default();
        let mut parts = Vec::new();
        for fields in [block, &resource] {
            for name in ["type", "mimeType", "name", "uri"] {
                parts.extend(fields.get::<String>(name).map(|part| code(&part)));
            }
        }
        self.paragraph(&format!("Attached: {}", parts.join(", ")));
        if let Some(text) = resource.get::<String>("text") {
            self.fence("", &text);
        }
    }

    fn tool_call(&mut self, call: &Fields) {
        let name = call.get("title").or_else(|| call.get("toolCallId"));
        let name: String = name.unwrap_or_default();
        let level = if call.contains("subagent") {
            "####"
        } else {
            "###"
        };
        self.paragraph(&format!("{level} Tool {}", code(&name)));
        if let Some(status) = call.get::<String>("status") {
            self.paragraph(&format!("Status: {}", code(&status)));
        }
        self.member("Input:", call, "rawInput");
        self.member("Locations:", call, "locations");
        for item in call.get::<Vec<Fields>>("content").unwrap_or_default() {
            self.tool_content(&item);
        }
        self.member("Output:", call, "rawOutput");
        self.member("Only its start was kept:", call, "preview");
    }

    fn tool_content(&mut self, item: &Fields) {
        let block: Fields = item.get("content").unwrap_or_default();
        if let Some(text) = block.get::<String>("text") {
            self.fence("", &text);
        } else if !block.is_empty() {
            self.attachment(&block);
        } else if let Some(path) = item.get::<String>("path") {
            self.member(&format!("{}, before:", code(&path)), item, "oldText");
            self.member(&format!("{}, after:", code(&path)), item, "newText");
        } else {
            self.fence("json", &to_json(item));
        }
    }

    fn turn_end(&mut self, ended: &TurnEnded) {
        self.paragraph(&format!("**Outcome: {}**", name_of(&ended.outcome)));
        if let Some(error) = &ended.error {
            self.fence("", error);
        }
    }

    fn event(&mut self, kind: &str, data: &Fields) {
        let text = |name| code(&data.get::<String>(name).unwrap_or_default());
        let number = |name| data.get::<u64>(name).unwrap_or_default();
        let heading = match kind {
            "interaction.opened" => format!("Asked {}", text("title")),
            "interaction.resolved" => format!("Answered {} by {}", text("decision"), text("by")),
            "file.written" => format!("Wrote {}, {} bytes", text("path"), number("size")),
            "workspace.pushed" => format!("Pushed {} to {}", text("commit"), text("branch")),
            "session.rewound" => format!("Rewound to turn {}", number("turn_id")),
            "session.destroyed" => "Destroyed".into(),
            "shell.ran" => "Shell command".into(),
            "plan.updated" => "Plan".into(),
            _ => "Agent".into(),
        };
        self.paragraph(&format!("### {heading}"));
        for (label, name) in [
            ("Answer:", "answer"),
            ("Command:", "command"),
            ("Output:", "stdout"),
            ("Errors:", "stderr"),
            ("Exit status:", "exitCode"),
            ("Entries:", "entries"),
        ] {
            self.member(label, data, name);
        }
        if let Some(block) = data.get("content") {
            self.attachment(&block);
        }
    }

    /// A string is shown as its text, and anything else as JSON. One that is empty is left out.
    fn member(&mut self, label: &str, fields: &Fields, name: &str) {
        let Some(json) = fields.text_of(name) else {
            return;
        };
        if matches!(json, "null" | "\"\"" | "[]" | "{}") {
            return;
        }
        self.paragraph(label);
        match fields.get::<String>(name) {
            Some(text) => self.fence("", &text),
            None => self.fence("json", json),
        }
    }

    fn fence(&mut self, language: &str, text: &str) {
        let fence = "`".repeat(longest_backticks(text).max(2) + 1);
        let end_of_line = if text.ends_with('\n') { "" } else { "\n" };
        self.0
            .extend([&fence, language, "\n", text, end_of_line, &fence, "\n\n"]);
    }

    fn paragraph(&mut self, markdown: &str) {
        self.0.extend([markdown, "\n\n"]);
    }
}

/// A code span of the text's start, on one line.
fn code(text: &str) -> String {
    let is_break = |c: char| c.is_control() || c.is_whitespace();
    let line = limit::first_chars(text, limit::PREVIEW_CHARS).replace(is_break, " ");
    let ticks = "`".repeat(longest_backticks(&line) + 1);
    if line.is_empty() || line.contains('`') {
        format!("{ticks} {line} {ticks}")
    } else {
        format!("{ticks}{line}{ticks}")
    }
}

fn longest_backticks(text: &str) -> usize {
    let runs = text.split(|c| c != '`');
    runs.map(str::len).max().unwrap_or(0)
}

fn date(time: Millis) -> String {
    let time = DateTime::from_timestamp_millis(time.0).unwrap_or_default();
    time.format("%F %T UTC").to_string()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use pulldown_cmark::{Event, Options, Parser};

    use super::*;

    /// The document's structure, without its text.
    fn outline(text: &str) -> Vec<String> {
        let call = Fields::default()
            .with("title", &text)
            .with("status", &text)
            .with("rawOutput", &text);
        let mut output = String::new();
        let mut page = Page(&mut output);
        page.tool_call(&call);
        page.fence("markdown", text);
        page.paragraph("## The next turn");
        let structure = Parser::new_ext(&output, Options::all()).filter_map(|event| match event {
            Event::Text(_) | Event::Code(_) => None,
            other => Some(format!("{other:?}")),
        });
        structure.collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_text_changes_the_outline(
            text in r"(`|```|~~~|\n|\r|\u{2028}| |\\|# |<b>|<!--|!\[a\]\(b\)|\||---|\{#a\}|x){1,12}"
        ) {
            prop_assert_eq!(outline(&text), outline("x"));
        }
    }
}
