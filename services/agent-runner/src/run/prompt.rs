//! What goes to the agent in `session/prompt`: a turn's input, and the briefing around the first.

use anyhow::{Context, Result};

use daybook_domain::{Assignment, Author, Fields, Prompt, Restored, Skipped, memory, text_block};

use crate::uplink::RunStore;

/// A turn's own content blocks.
pub struct Input {
    pub blocks: Vec<Fields>,
    pub traceparent: Option<String>,
    /// If a person sent it.
    pub author: Option<Author>,
}

/// What a new agent is told along with its first prompt.
pub struct Briefing {
    /// The turns that it must catch up on.
    pub history: Option<Fields>,
    /// What its files were restored without.
    missing: Option<Fields>,
    /// The session's instructions, unless they are in its system prompt.
    instructions: Option<Fields>,
}

impl Input {
    /// A large prompt is in a blob, which this downloads.
    pub async fn read(prompt: Prompt, store: &RunStore) -> Result<Self> {
        let Prompt {
            input,
            blob,
            traceparent,
            sender,
        } = prompt;
        let blocks = match blob {
            None => serde_json::from_str(input.text())?,
            Some(blob) => {
                let mut payload = Vec::new();
                store.download_blob(&blob, &mut payload).await?;
                let payload: Fields = serde_json::from_slice(&payload)?;
                payload.get("input").context("its blob has no input")?
            }
        };
        Ok(Self {
            blocks,
            traceparent,
            author: sender.and_then(|sender| sender.person),
        })
    }
}

impl Briefing {
    pub async fn load(
        assignment: &Assignment,
        restored: Restored,
        missing: &[Skipped],
        instructions: Option<&str>,
        store: &RunStore,
    ) -> Result<Self> {
        let mut history = None;
        if let Some(catch_up) = memory::catch_up(assignment, restored) {
            let transcript = store.transcript(catch_up.turns()).await?;
            history = Some(text_block(&catch_up.message(&transcript)));
        }
        let instructions = instructions.map(|text| {
            text_block(&format!(
                "<daybook-instructions>\n{text}\n</daybook-instructions>"
            ))
        });
        Ok(Self {
            history,
            missing: memory::missing_notice(missing).as_deref().map(text_block),
            instructions,
        })
    }

    /// Puts the history before a prompt's blocks, and the rest after them.
    pub fn wrap(&self, blocks: &mut Vec<Fields>) {
        if let Some(history) = &self.history {
            blocks.insert(0, history.clone());
        }
        blocks.extend(self.missing.iter().chain(&self.instructions).cloned());
    }
}
