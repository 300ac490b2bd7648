//! Prints a session's events: the agent's text on stdout, and all else on stderr.

use daybook_acp::parse_or_null;
use daybook_api::Received;
use daybook_client::Client;
use daybook_domain::{
    Conversation, Event, Fields, ForkedFrom, InteractionOpened, Restored, SessionId, Step,
    ToolCallId, ToolCallStep, TurnEnded, TurnId, TurnQueued, TurnRef, limit, name_of, text_of,
};
use serde_json::Value;

use crate::{
    losses::Losses,
    terminal::{self, visible},
};

const PROMPT_CHARS: usize = 2_000;

pub struct View {
    conversation: Conversation,
    losses: Losses,
    /// Events are printed as they came, for `--json`.
    as_json: bool,
    /// The one turn whose output is shown.
    only_turn: Option<TurnId>,
    /// The agent's text has left the cursor in the middle of a line.
    mid_line: bool,
}

impl View {
    pub fn new(as_json: bool, only_turn: Option<TurnId>) -> Self {
        Self {
            conversation: Conversation::default(),
            losses: Losses::default(),
            as_json,
            only_turn,
            mid_line: false,
        }
    }

    /// Returns the event's step, whether or not it was shown. An unknown type of event has none.
    pub fn show(&mut self, received: &Received) -> Option<Step> {
        let is_shown = !self.is_of_another_turn(received);
        if is_shown && self.as_json {
            terminal::line(&received.line);
        }
        let step = self.conversation.add(received.seq, received.event()?);
        if is_shown {
            self.show_step(&step);
        }
        // Whichever turn they name: a checkpoint in the middle of one names the turn before.
        for line in self.losses.add(&step) {
            self.end_line();
            terminal::notice(&line);
        }
        Some(step)
    }

    pub async fn show_earlier_losses(&mut self, client: &Client, session: &SessionId) {
        for line in self.losses.read(client, session).await {
            terminal::notice(&line);
        }
    }

    pub fn note(&mut self, line: &str) {
        self.end_line();
        terminal::note(line);
    }

    fn is_of_another_turn(&self, received: &Received) -> bool {
        match (self.only_turn, received.data.read::<TurnRef>()) {
            (Some(only_turn), Some(event)) => event.turn_id != only_turn,
            _ => false,
        }
    }

    fn show_step(&mut self, step: &Step) {
        match step {
            Step::Other(Event::InteractionOpened(opened)) => self.show_interaction(opened),
            _ if self.as_json => {}
            Step::Text(delta) => {
                terminal::out(&terminal::plain(&delta.text));
                self.mid_line = !delta.text.ends_with('\n');
            }
            Step::Queued(queued) if self.only_turn.is_none() => self.note(&describe_prompt(queued)),
            Step::ToolCall(call) => {
                if let Some(line) = describe_tool_call(call) {
                    self.note(&line);
                }
            }
            Step::Ended { ended, .. } => self.note(&describe_ending(ended)),
            Step::Other(Event::SessionForked(forked)) if self.only_turn.is_none() => {
                let ForkedFrom {
                    session_id,
                    turn_id,
                } = &forked.forked_from;
                self.note(&format!(
                    "forked from {session_id} at the end of turn {turn_id}"
                ));
            }
            Step::Other(event) => {
                if let Some(line) = describe_event(event) {
                    self.note(&line);
                }
            }
            Step::Queued(_) | Step::Started { .. } | Step::Reasoning(_) => {}
        }
    }

    fn show_interaction(&mut self, opened: &InteractionOpened) {
        self.end_line();
        let kind = name_of(&opened.kind);
        terminal::notice(&format!("{kind}: {}", visible(&opened.title)));
        if let Some(tool_call) = &opened.tool_call {
            let details = approval_details(tool_call);
            if !details.is_empty() {
                terminal::note(&details);
            }
        }
        if let Some(blob) = &opened.blob {
            terminal::note(&format!("    {}", terminal::blob_hint(blob)));
        }
    }

    fn end_line(&mut self) {
        if self.mid_line {
            terminal::out("\n");
            self.mid_line = false;
        }
    }
}

fn describe_prompt(queued: &TurnQueued) -> String {
    let text = text_of(&queued.input);
    let start = limit::first_chars(&text, PROMPT_CHARS);
    match &queued.blob {
        Some(blob) => format!("> {start}\n{}", terminal::blob_hint(blob)),
        None if start.len() < text.len() => format!("> {start}…"),
        None => format!("> {start}"),
    }
}

/// A call gets a line when it begins, when its title changes and when it ends.
fn describe_tool_call(call: &ToolCallStep) -> Option<String> {
    let title = match (&call.title, &call.id) {
        (Some(title), _) => title,
        (None, ToolCallId::Given(id)) => id,
        (None, ToolCallId::Minted(_)) => "a tool call",
    };
    match call.fields.get::<String>("status").as_deref() {
        Some(status @ ("completed" | "failed")) => Some(format!("tool: {title} ({status})")),
        _ if call.is_new || call.title_changed => Some(format!("tool: {title}")),
        _ => None,
    }
}

fn describe_ending(ended: &TurnEnded) -> String {
    let line = format!("turn {} {}", ended.turn_id, name_of(&ended.outcome));
    match &ended.error {
        Some(error) => format!("{line}: {error}"),
        None => line,
    }
}

fn describe_event(event: &Event) -> Option<String> {
    let line = match event {
        Event::PlanUpdated(plan) => describe_plan(plan)?,
        Event::InteractionResolved(resolved) => {
            format!("{} by {}", name_of(&resolved.decision), resolved.by)
        }
        Event::RunReady(ready) if ready.restored != Restored::None => {
            let line = format!("restored: {}", name_of(&ready.restored));
            match &ready.reason {
                Some(reason) => format!("{line}, in place of the agent's own memory: {reason}"),
                None => line,
            }
        }
        Event::SessionRewound(rewound) => {
            format!("rewound to the end of turn {}", rewound.turn_id)
        }
        Event::ShellRan(ran) => {
            let exit_code = ran.output.exit_code.unwrap_or(-1);
            format!("$ {} (exit {exit_code})", ran.command)
        }
        Event::NetworkRefused(refused) => format!("refused: {}", refused.reason),
        Event::Fault(fault) => format!("fault ({}): {}", fault.kind, fault.reason),
        Event::GoalCompleted(goal) | Event::GoalBlocked(goal) | Event::GoalPaused(goal) => {
            let reason = goal.reason.as_deref().unwrap_or("by request");
            format!("{}: {reason}", event.kind())
        }
        _ => return None,
    };
    Some(line)
}

fn describe_plan(plan: &Fields) -> Option<String> {
    let mut text = String::from("plan:");
    for entry in items_of(plan, "entries")? {
        let mark = match entry["status"].as_str() {
            Some("completed") => 'x',
            Some("in_progress") => '>',
            _ => ' ',
        };
        let content = entry["content"].as_str().unwrap_or_default();
        text += &format!("\n  [{mark}] {content}");
    }
    Some(text)
}

/// What a person needs to see in order to approve a tool call: its edits, or else its input.
fn approval_details(tool_call: &Fields) -> String {
    let mut lines = Vec::new();
    for item in items_of(tool_call, "content").unwrap_or_default() {
        if item["type"] == "diff" {
            let text = |name| item[name].as_str().unwrap_or_default();
            lines.push(text("path").to_owned());
            lines.extend(text("oldText").lines().map(|line| format!("- {line}")));
            lines.extend(text("newText").lines().map(|line| format!("+ {line}")));
        }
    }
    if lines.is_empty()
        && let Some(Value::Object(mut input)) = tool_call.text_of("rawInput").map(parse_or_null)
    {
        input.sort_keys();
        for (name, value) in input {
            match value {
                Value::String(text) => lines.push(format!("{name}: {text}")),
                other => lines.push(format!("{name}: {other}")),
            }
        }
    }
    let indented: Vec<_> = lines.iter().map(|line| format!("    {line}")).collect();
    visible(&indented.join("\n"))
}

fn items_of(fields: &Fields, name: &str) -> Option<Vec<Value>> {
    match parse_or_null(fields.text_of(name)?) {
        Value::Array(items) => Some(items),
        _ => None,
    }
}
