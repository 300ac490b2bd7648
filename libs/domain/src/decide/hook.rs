//! Turns a terminal's hooks into the same events that an ACP agent's reports become.

use std::sync::Arc;

use super::Draft;
use crate::{
    Answer, Ask, Decision, Delta, Ending, Event, Fault, Fields, Hook, InteractionKind, Json, Life,
    Origin, Prompt, Refusal, Requester, SessionUpdated, Settings, ToolUse, TurnId, TurnRef,
    UpdateKind, Usage, WorkspaceId,
};

/// Who answered an approval in a terminal is not known.
const BY_TERMINAL: &str = "terminal";

impl Draft<'_> {
    /// Creates the session at its first hook.
    pub(super) fn open_terminal_session(
        &mut self,
        settings: Arc<Settings>,
        requester: &Requester,
    ) -> Result<(), Refusal> {
        if let Some(session) = &self.log.state {
            match session.life {
                Life::Purged => return Err(Refusal::Purged),
                _ if !session.settings.in_terminal() => return Err(Refusal::DrivenByRunner),
                Life::Live => return Ok(()),
                Life::Destroyed => {}
            }
        }
        let created = self.new_session(requester, None, settings, None)?;
        self.emit(Event::SessionCreated(created));
        Ok(())
    }

    pub(super) fn hook(&mut self, hook: Hook) {
        let turn = self.session().running_turn_id();
        match hook {
            Hook::Prompt(text) => {
                self.close_terminal_turn("the next prompt came before its end");
                let prompt = Prompt::text(&text);
                self.set_default_title(&prompt);
                let turn_id = self.queue(prompt, Origin::Prompt, false);
                self.emit(Event::TurnStarted(TurnRef { turn_id }));
            }
            Hook::ToolCall(tool) => self.tool_called(turn, &tool),
            Hook::Permission(tool) if turn.is_some() => {
                let ask = Ask {
                    grant: None,
                    kind: InteractionKind::Approval,
                    title: tool.title(),
                    options: Vec::new(),
                    tool_call: Some(tool.call()),
                    schema: None,
                };
                self.open_interaction(tool.correlation_id(), Vec::new(), ask);
            }
            // Outside a turn, nothing would ever close it.
            Hook::Permission(_) => {}
            Hook::ToolResult {
                tool,
                output,
                failed,
            } => self.tool_result(turn, &tool, output, failed),
            Hook::Stop { text, error } => {
                if !text.is_empty() {
                    self.emit_text(Event::Text, Delta::new(turn, text));
                }
                let ending = match error {
                    Some(error) => Ending::Failed(error),
                    None => Ending::Stopped("end_turn".into()),
                };
                self.finish(ending, Usage::default(), None);
            }
            Hook::SessionEnd => self.close_terminal_turn("the session ended before it did"),
            Hook::Dropped => {
                let reason = "hooks were dropped: the spool filled while the server was away";
                self.emit(Event::Fault(Fault::new("hook", reason)));
            }
            Hook::Other(fields) => self.update(turn, UpdateKind::Other, fields),
        }
    }

    /// A session belongs to the workspace of the first pane that holds it.
    pub(super) fn assign_workspace(&mut self, workspace: &WorkspaceId) {
        if self.session().settings.workspace_id.is_none() {
            self.emit(Event::SessionUpdated(SessionUpdated {
                workspace_id: Some(workspace.clone()),
                ..SessionUpdated::default()
            }));
        }
    }

    pub(super) fn expire_terminal_turn(&mut self) {
        if let Some(deadline) = self.session().terminal_deadline()
            && deadline <= self.context.now
        {
            self.close_terminal_turn("no hook came in time");
        }
    }

    pub(super) fn close_terminal_turn(&mut self, why: &str) {
        self.finish(Ending::Interrupted(why.into()), Usage::default(), None);
    }

    fn tool_called(&mut self, turn: Option<TurnId>, tool: &ToolUse) {
        // A refused approval has no hook. The agent going on is the only sign of it.
        self.close_interactions(|_| true);
        let id = tool.id.clone().unwrap_or_else(|| self.new_call_id(tool));
        let call = tool
            .call()
            .with("toolCallId", &id)
            .with("status", &"in_progress");
        self.update(turn, UpdateKind::ToolCall, call);
    }

    fn tool_result(
        &mut self,
        turn: Option<TurnId>,
        tool: &ToolUse,
        output: Option<Json>,
        failed: bool,
    ) {
        let id = match tool.id.as_ref().or_else(|| self.open_call_of(tool)) {
            Some(id) => id.clone(),
            None => self.new_call_id(tool),
        };
        let approval = self
            .session()
            .pending()
            .find(|open| open.request == tool.correlation_id() || open.request == ToolUse::UNNAMED);
        if let Some(approval) = approval {
            let answer = Answer {
                decision: Decision::Approved,
                option_id: None,
                content: None,
            };
            self.resolve(approval.id.clone(), answer, BY_TERMINAL);
        }
        let status = if failed { "failed" } else { "completed" };
        let update = Fields::default()
            .with("toolCallId", &id)
            .with("title", &tool.title())
            .with("rawOutput", &output)
            .with("status", &status);
        self.update(turn, UpdateKind::ToolUpdate, update);
    }

    /// For a tool that gives its calls no id.
    fn new_call_id(&self, tool: &ToolUse) -> String {
        format!("{}-{}", tool.correlation_id(), self.log.head)
    }

    /// An open call that got its id from [`Self::new_call_id`].
    fn open_call_of(&self, tool: &ToolUse) -> Option<&String> {
        let prefix = format!("{}-", tool.correlation_id());
        let turn = self.session().turn.as_ref()?;
        turn.open_tool_calls
            .iter()
            .find(|id| id.starts_with(&prefix))
    }
}
