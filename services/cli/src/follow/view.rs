//! Prints a session's events: the agent's text on stdout, and all else on stderr.

use daybook_acp::parse_or_null;
use daybook_api::Received;
use daybook_client::Client;
use daybook_domain::{
    Conversation, Decision, Event, Fields, ForkedFrom, InteractionId, InteractionOpened,
    InteractionResolved, PullRequest, Restored, SessionId, Step, TurnEnded, TurnId, TurnQueued,
    TurnRef, limit, name_of, text_of,
};
use serde_json::Value;

use super::tools::{Tools, approval_details};
use crate::{
    losses::Losses,
    terminal::{self, visible},
};

const PROMPT_CHARS: usize = 2_000;

pub struct View {
    conversation: Conversation,
    losses: Losses,
    tools: Tools,
    /// Approvals of tool calls, whose answers are shown under those calls.
    approvals: Vec<InteractionId>,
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
            tools: Tools::default(),
            approvals: Vec::new(),
            as_json,
            only_turn,
            mid_line: false,
        }
    }

    pub fn show_only(&mut self, turn: TurnId) {
        self.only_turn = Some(turn);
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

    /// Shows all that a person needs in order to answer an interaction that waits for one.
    pub fn ask(&mut self, opened: &InteractionOpened) {
        if is_about_tool_call(opened) {
            self.show_interaction(opened);
        }
    }

    pub fn note(&mut self, line: &str) {
        self.tools.interrupt();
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
            Step::Other(Event::InteractionOpened(opened)) if !is_about_tool_call(opened) => {
                self.tools.interrupt();
                self.show_interaction(opened);
            }
            _ if self.as_json => {}
            Step::Other(Event::InteractionOpened(opened)) => {
                self.approvals.push(opened.id.clone());
                if let Some(call) = &opened.tool_call {
                    let heading = self.tools.note_approval(call);
                    self.show_lines(under_parent(call, heading));
                }
            }
            Step::Other(Event::InteractionResolved(resolved))
                if self.approvals.contains(&resolved.id) =>
            {
                self.approvals.retain(|id| *id != resolved.id);
                let is_automatic = resolved.by == "policy" || resolved.rule.is_some();
                if resolved.decision != Decision::Approved || !is_automatic {
                    self.show_lines([format!("  {}", describe_answer(resolved))]);
                }
            }
            Step::Started { .. } => self.tools.begin_turn(),
            Step::Text(delta) => {
                self.tools.interrupt();
                terminal::out(&terminal::plain(&delta.text));
                self.mid_line = !delta.text.ends_with('\n');
            }
            Step::Queued(queued) if self.only_turn.is_none() => self.note(&describe_prompt(queued)),
            Step::Steered(words) => self.note(&describe_prompt(words)),
            Step::Media { block, .. } => self.note(&describe_media(block)),
            Step::ToolCall(call) => {
                let lines = self.tools.update(call);
                self.show_lines(under_parent(&call.fields, lines));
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
            Step::Queued(_) | Step::Reasoning(_) => {}
        }
    }

    /// For the lines of a tool call.
    fn show_lines(&mut self, lines: impl IntoIterator<Item = String>) {
        for line in lines {
            self.end_line();
            terminal::note(&line);
        }
    }

    fn show_interaction(&mut self, opened: &InteractionOpened) {
        self.end_line();
        let kind = name_of(&opened.kind);
        terminal::notice(&format!("{kind}: {}", visible(&opened.title)));
        if let Some(tool_call) = &opened.tool_call {
            let details = approval_details(&opened.title, &self.tools.complete(tool_call));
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

/// Indents the lines of a subagent's call.
fn under_parent(call: &Fields, lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let indent = if call.contains("subagent") {
        "  | "
    } else {
        ""
    };
    lines
        .into_iter()
        .map(|line| format!("{indent}{line}"))
        .collect()
}

fn describe_media(block: &Fields) -> String {
    if let Some(blob) = block.get("blob") {
        return format!("[an attachment] {}", terminal::blob_hint(&blob));
    }
    let kind: Option<String> = block.get("mimeType").or_else(|| block.get("uri"));
    let kind = kind.unwrap_or_else(|| "an attachment".into());
    let kind = limit::first_chars(&kind, limit::NAME_CHARS);
    format!("[{kind}] `daybook --json sessions messages SESSION` has it")
}

/// A policy answers most of these at once, so one is shown in full only if it waits for a person.
fn is_about_tool_call(opened: &InteractionOpened) -> bool {
    let tool_call = opened.tool_call.as_ref();
    opened.turn_id.is_some()
        && opened.grant.is_none()
        && tool_call.is_some_and(|call| call.contains("toolCallId"))
}

fn describe_answer(resolved: &InteractionResolved) -> String {
    let decision = name_of(&resolved.decision);
    match &resolved.rule {
        Some(rule) => format!("{decision} by the rule {rule}"),
        None => format!("{decision} by {}", resolved.by),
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
        Event::InteractionResolved(resolved) => describe_answer(resolved),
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
        Event::ModelRetrying(retry) => format!("retrying: {}", retry.detail),
        Event::SessionConfigured(change) => {
            format!("configured: {}", daybook_domain::to_json(change))
        }
        Event::PullRequestOpened(changed) | Event::PullRequestUpdated(changed) => {
            let PullRequest { url, state, .. } = &changed.pull_request;
            format!("pull request {url} is {}", name_of(state))
        }
        Event::PullRequestFailed(failed) => format!("pull request failed: {}", failed.error),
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

fn items_of(fields: &Fields, name: &str) -> Option<Vec<Value>> {
    match parse_or_null(fields.text_of(name)?) {
        Value::Array(items) => Some(items),
        _ => None,
    }
}
