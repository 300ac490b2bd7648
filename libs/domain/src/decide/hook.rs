//! Hooks into the same events that an ACP agent's reports become.

use std::{sync::Arc, time::Duration};

use super::Draft;
use crate::{
    Answer, Ask, Decision, Delta, Ending, Event, Fault, Fields, Hook, InteractionKind, Json, Life,
    Millis, Origin, Prompt, Refusal, RequestNo, Session, SessionCreated, SessionUpdated, Settings,
    ToolUse, TurnId, TurnRef, UpdateKind, Usage, WorkspaceId,
};

/// Who answered an approval in a terminal is not known.
const BY_TERMINAL: &str = "terminal";

impl Draft<'_> {
    pub(super) fn hook(
        &mut self,
        hook: Hook,
        settings: Arc<Settings>,
        owner: &str,
    ) -> Result<(), Refusal> {
        match self
            .state
            .as_ref()
            .map(|session| (session.life, session.settings.in_terminal()))
        {
            Some((Life::Purged, _)) => return Err(Refusal::Purged),
            Some((_, false)) => return Err(Refusal::DrivenByRunner),
            Some((Life::Live, true)) => {}
            Some((Life::Destroyed, true)) | None => {
                self.emit(Event::SessionCreated(SessionCreated {
                    title: None,
                    owner: owner.into(),
                    settings,
                }));
            }
        }
        let turn = self.session().turn.as_ref().map(|turn| turn.id);
        match hook {
            Hook::Prompt(text) => {
                self.close_terminal_turn("the next prompt came before its end");
                let prompt = Prompt::text(&text);
                self.entitle(&prompt);
                let turn_id = self.queue(prompt, Origin::Prompt, false);
                self.emit(Event::TurnStarted(TurnRef { turn_id }));
            }
            Hook::ToolCall(tool) => {
                // A refusal has no hook. The agent going on is the only sign of it.
                self.close_interactions(|_| true);
                let id = tool
                    .id
                    .clone()
                    .unwrap_or_else(|| format!("{}-{}", tool.tie(), self.session().head));
                self.update(
                    turn,
                    UpdateKind::ToolCall,
                    tool.call()
                        .with("toolCallId", &id)
                        .with("status", &"in_progress"),
                );
            }
            // Outside a turn, nothing would ever close it.
            Hook::Permission(tool) if turn.is_some() => {
                let (kind, tool_call) = (InteractionKind::Approval, Some(tool.call()));
                let ask = Ask {
                    kind,
                    title: tool.title(),
                    options: Vec::new(),
                    tool_call,
                    schema: None,
                };
                self.open_interaction(tool.tie(), Vec::new(), ask);
            }
            Hook::Permission(_) => {}
            Hook::ToolResult {
                tool,
                output,
                failed,
            } => self.tool_result(turn, &tool, output, failed),
            Hook::Stop { text, error } => {
                if !text.is_empty() {
                    self.emit(Event::Text(Delta {
                        turn_id: turn,
                        text,
                    }));
                }
                self.finish(
                    error.map_or(Ending::Stopped("end_turn".into()), Ending::Failed),
                    Usage::default(),
                );
            }
            Hook::SessionEnd => self.close_terminal_turn("the session ended before it did"),
            Hook::Dropped => self.emit(Event::Fault(Fault::new(
                "hook",
                "hooks were dropped: the spool filled while the server was away",
            ))),
            Hook::Other(fields) => self.update(turn, UpdateKind::Other, fields),
        }
        Ok(())
    }

    /// A session belongs to the first lane whose pane holds it.
    pub(super) fn stamp(&mut self, workspace: &WorkspaceId) {
        if self.session().settings.workspace_id.is_none() {
            let workspace_id = Some(workspace.clone());
            self.emit(Event::SessionUpdated(SessionUpdated {
                workspace_id,
                ..SessionUpdated::default()
            }));
        }
    }

    pub(super) fn expire_terminal_turn(&mut self) {
        if self
            .session()
            .terminal_deadline()
            .is_some_and(|deadline| deadline <= self.context.now)
        {
            self.close_terminal_turn("no hook came in time");
        }
    }

    pub(super) fn close_terminal_turn(&mut self, why: &str) {
        self.finish(Ending::Interrupted(why.into()), Usage::default());
    }

    fn tool_result(
        &mut self,
        turn: Option<TurnId>,
        tool: &ToolUse,
        output: Option<Json>,
        failed: bool,
    ) {
        let session = self.session();
        let asked = session
            .pending()
            .find(|open| [tool.tie(), RequestNo(0)].contains(&open.request));
        let (asked, prefix) = (
            asked.map(|open| open.id.clone()),
            format!("{}-", tool.tie()),
        );
        let called = || {
            session
                .turn
                .iter()
                .flat_map(|turn| &turn.open_tool_calls)
                .find(|id| id.starts_with(&prefix))
        };
        let id = tool
            .id
            .as_ref()
            .or_else(called)
            .cloned()
            .unwrap_or_else(|| format!("{prefix}{}", session.head));
        if let Some(id) = asked {
            self.resolve(
                id,
                Answer {
                    decision: Decision::Approved,
                    option_id: None,
                    content: None,
                },
                BY_TERMINAL,
            );
        }
        let update = Fields::default()
            .with("toolCallId", &id)
            .with("title", &tool.title())
            .with("rawOutput", &output);
        self.update(
            turn,
            UpdateKind::ToolUpdate,
            update.with("status", &if failed { "failed" } else { "completed" }),
        );
    }
}

impl Session {
    /// When a terminal's turn is given up, if no hook comes first.
    pub(crate) fn terminal_deadline(&self) -> Option<Millis> {
        Some(
            self.turn
                .as_ref()?
                .last_heard
                .plus(Duration::from_millis(self.settings.terminal_timeout_ms?)),
        )
    }
}
