//! Gives an agent more words in the middle of a turn, and knows how many it has heard.

use std::collections::VecDeque;

use daybook_domain::{Fields, Json, Steering, text_of};
use serde_json::{Value, json};

use crate::{agent::Agent, incoming::Error};

pub const DRAIN_METHOD: &str = "craft/drainMidTurnQueue";
/// Qwen drops what one answer has beyond this.
const MOST_DRAINED: usize = 10;

/// Of one turn. They reach the agent in order, so those that it has heard are the first.
#[derive(Default)]
pub struct Steers {
    waiting: VecDeque<Vec<Fields>>,
    /// The request for the one that is on its way.
    pub request_id: Option<u64>,
    heard: usize,
    /// The turn takes no more.
    pub is_closed: bool,
}

impl Agent {
    pub fn can_steer(&self) -> bool {
        self.steering.is_some()
    }

    /// Those of the last turn that may have reached the agent.
    pub fn steers_heard(&self) -> usize {
        self.steers.heard + usize::from(self.steers.request_id.is_some())
    }

    pub fn steer(&mut self, blocks: Vec<Fields>) {
        if self.steers.is_closed {
            return;
        }
        match self.steering {
            Some(Steering::Request) => {
                self.steers.waiting.push_back(blocks);
                self.send_next_steer();
            }
            Some(Steering::Drain) => self.steers.waiting.push_back(blocks),
            Some(Steering::Prompt) => {
                self.steers.heard += 1;
                self.send_prompt(&blocks);
            }
            None => {}
        }
    }

    pub(crate) fn read_steer_reply(&mut self, outcome: &Result<Value, Error>) {
        self.steers.request_id = None;
        let word = outcome.as_ref().ok().map(|reply| &reply["outcome"]);
        if word.is_some_and(|word| word != "promptRequired" && word != "failed") {
            self.steers.heard += 1;
            self.send_next_steer();
        } else {
            self.steers.is_closed = true;
        }
    }

    /// The answer to [`DRAIN_METHOD`].
    pub(crate) fn drain_steers(&mut self) -> Value {
        let mut messages = Vec::new();
        while !self.steers.is_closed
            && messages.len() < MOST_DRAINED
            && let Some(blocks) = self.steers.waiting.pop_front()
        {
            messages.push(blocks);
        }
        self.steers.heard += messages.len();
        let text = |blocks: &Vec<Fields>| text_of(&Json::of(blocks));
        let mut answer = json!({"messages": Vec::from_iter(messages.iter().map(text))});
        // It prefers these, which can hold images too.
        if messages
            .iter()
            .flatten()
            .any(|block| !block.contains("text"))
        {
            let item = |blocks| json!({"content": blocks, "displayText": text(blocks)});
            answer["items"] = messages.iter().map(item).collect();
        }
        answer
    }

    fn send_next_steer(&mut self) {
        if self.steers.request_id.is_none()
            && !self.steers.is_closed
            && let Some(blocks) = self.steers.waiting.pop_front()
        {
            // Without it, words that come too late would start a turn that no prompt owns.
            let meta = json!({"steering": {"idleBehavior": "promptRequired"}});
            let params = Fields::default()
                .with("sessionId", &self.session_id)
                .with("prompt", &blocks)
                .with("_meta", &meta);
            self.steers.request_id = Some(self.request("_session/steering", &params));
        }
    }
}
