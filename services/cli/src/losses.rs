//! Puts into words the work that a session has lost, or would lose if it moved.

use daybook_api::{NoArg, action};
use daybook_client::Client;
use daybook_domain::{Event, SessionId, Skipped, Step, TurnId};

use crate::terminal::one_line;

/// Remembers what it has said, since every checkpoint repeats what is still left out.
#[derive(Default)]
pub struct Losses {
    skipped: Vec<Skipped>,
    /// Said ahead of the `run.ready` that will repeat them.
    missing: Vec<Skipped>,
}

impl Losses {
    /// For a person who joins a session, and has not seen its earlier events. A prompt does not
    /// depend on these reads, so one that fails is passed over.
    pub async fn read(&mut self, client: &Client, id: &SessionId) -> Vec<String> {
        let (session, checkpoint) = tokio::join!(
            client.call_on::<action::ReadSession>(id, &NoArg {}),
            client.call_on::<action::GetCheckpoint>(id, &NoArg {}),
        );
        let mut lines = Vec::new();
        if let Ok(session) = session {
            lines.extend(session.unsaved_turns.into_iter().map(describe_unsaved));
        }
        if let Ok(Some(checkpoint)) = checkpoint {
            lines.extend(self.describe_missing(&checkpoint.missing));
            lines.extend(self.describe_skipped(&checkpoint.skipped));
            self.missing = checkpoint.missing;
        }
        lines
    }

    pub fn add(&mut self, step: &Step) -> Vec<String> {
        match step {
            Step::Ended { ended, .. } if ended.saved == Some(false) => {
                vec![describe_unsaved(ended.turn_id)]
            }
            Step::Other(Event::CheckpointSaved(saved)) => self.describe_skipped(&saved.skipped),
            Step::Other(Event::RunReady(ready)) => {
                let mut lines = self.describe_missing(&ready.missing);
                self.missing.clear();
                for turn in &ready.lost_turns {
                    lines.push(format!(
                        "restored without turn {turn}: its changes may be gone"
                    ));
                }
                lines
            }
            _ => Vec::new(),
        }
    }

    fn describe_skipped(&mut self, skipped: &[Skipped]) -> Vec<String> {
        let lines = describe_new("not saved:", skipped, &self.skipped);
        self.skipped = skipped.into();
        lines
    }

    fn describe_missing(&self, missing: &[Skipped]) -> Vec<String> {
        describe_new("not restored:", missing, &self.missing)
    }
}

fn describe_unsaved(turn: TurnId) -> String {
    format!("turn {turn} is not saved: what it did is lost if the session moves")
}

fn describe_new(opening: &str, paths: &[Skipped], said: &[Skipped]) -> Vec<String> {
    let mut lines = Vec::new();
    for Skipped { path, reason } in paths {
        if !said.iter().any(|said| said.path == *path) {
            lines.push(one_line(&format!("{opening} {path}: {reason}")));
        }
    }
    lines
}
