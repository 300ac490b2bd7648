//! The one reading of events as a conversation, which the API, the CLI and the editor bridge share.
//!
//! The console has the same rules in `session/steps.js`, and `cases/conversation.json` tests both.

use std::{collections::HashMap, fmt};

use crate::{Delta, Event, Fields, Origin, Seq, TurnEnded, TurnId, TurnQueued, limit};

/// Reads a session's events in order, from any point in its log.
#[derive(Default)]
pub struct Conversation {
    queued: HashMap<TurnId, TurnQueued>,
    /// Each known tool call, with its title. They are kept until the next turn starts, because
    /// agents update calls after a turn has ended, and use the same ids again in later turns.
    calls: HashMap<ToolCallId, Option<String>>,
    last_call_without_id: Option<Seq>,
}

/// What one event means to a reader of the conversation.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Also when its prompt is edited.
    Queued(TurnQueued),
    Started {
        turn_id: TurnId,
        /// `None` if it was queued before the first event that was read.
        prompt: Option<TurnQueued>,
    },
    /// The running turn is given more words. They have the shape of a prompt.
    Steered(TurnQueued),
    Text(Delta),
    Reasoning(Delta),
    /// A part of the agent's message that is not text: an ACP content block, or for a large one
    /// only its `blob`.
    Media {
        turn_id: Option<TurnId>,
        block: Fields,
    },
    ToolCall(ToolCallStep),
    Ended {
        ended: TurnEnded,
        /// Its prompt, if it ended while still queued. That can be in the middle of another turn.
        unstarted: Option<TurnQueued>,
    },
    Other(Event),
}

/// A tool call begins or changes.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolCallStep {
    pub id: ToolCallId,
    /// `None` between turns.
    pub turn_id: Option<TurnId>,
    pub is_new: bool,
    /// The last title that the call was given, by this step or an earlier one.
    pub title: Option<String>,
    pub title_changed: bool,
    /// The ACP fields that this step sets.
    pub fields: Fields,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ToolCallId {
    /// The agent's own `toolCallId`.
    Given(String),
    /// The agent gave none, so the call is named after the event that began it.
    Minted(Seq),
}

impl Conversation {
    pub fn add(&mut self, seq: Seq, event: Event) -> Step {
        match event {
            Event::TurnQueued(queued) | Event::TurnEdited(queued) => {
                self.queued.insert(queued.turn_id, queued.clone());
                Step::Queued(queued)
            }
            Event::TurnStarted(started) => {
                self.calls.clear();
                self.last_call_without_id = None;
                Step::Started {
                    turn_id: started.turn_id,
                    prompt: self.queued.remove(&started.turn_id),
                }
            }
            Event::TurnSteered(steered) => Step::Steered(TurnQueued::new(
                steered.turn_id,
                steered.into(),
                Origin::Prompt,
            )),
            Event::AgentUpdate(update) if is_own_message(&update) => Step::Media {
                turn_id: update.get("turn_id"),
                block: update
                    .get("content")
                    .unwrap_or_else(|| update.select(&["blob"], limit::NAME_CHARS)),
            },
            Event::Text(delta) => Step::Text(delta),
            Event::Reasoning(delta) => Step::Reasoning(delta),
            Event::ToolCalled(fields) => {
                let id = given_id(&fields).unwrap_or(ToolCallId::Minted(seq));
                self.tool_call(id, fields)
            }
            Event::ToolUpdated(fields) => {
                let began_at = self.last_call_without_id.unwrap_or(seq);
                let id = given_id(&fields).unwrap_or(ToolCallId::Minted(began_at));
                self.tool_call(id, fields)
            }
            Event::TurnEnded(ended) => Step::Ended {
                unstarted: self.queued.remove(&ended.turn_id),
                ended,
            },
            other => Step::Other(other),
        }
    }

    /// Only the id decides whether a call is new: agents announce some calls twice, and some never.
    fn tool_call(&mut self, id: ToolCallId, mut fields: Fields) -> Step {
        if let ToolCallId::Minted(began_at) = id {
            self.last_call_without_id = Some(began_at);
        }
        let is_new = !self.calls.contains_key(&id);
        let title = self.calls.entry(id.clone()).or_default();
        let given_title = non_empty_text(&fields, "title");
        let title_changed = given_title.is_some() && given_title != *title;
        if title_changed {
            *title = given_title;
        }
        let turn_id = fields.get("turn_id");
        fields.remove("turn_id");
        Step::ToolCall(ToolCallStep {
            id,
            turn_id,
            is_new,
            title: title.clone(),
            title_changed,
            fields,
        })
    }
}

impl fmt::Display for ToolCallId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Given(id) => f.write_str(id),
            Self::Minted(seq) => write!(f, "daybook-call-{seq}"),
        }
    }
}

fn is_own_message(update: &Fields) -> bool {
    update.text_of("sessionUpdate") == Some(r#""agent_message_chunk""#)
        && !update.contains("subagent")
}

fn given_id(fields: &Fields) -> Option<ToolCallId> {
    non_empty_text(fields, "toolCallId").map(ToolCallId::Given)
}

fn non_empty_text(fields: &Fields, name: &str) -> Option<String> {
    fields.get::<String>(name).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests;
