//! What a new agent remembers of its session: when the state that an earlier one saved is loaded
//! or given up, and what the agent must be told instead. The runner supplies the facts.

use crate::{Assignment, Restored, Skipped, TurnId, limit};

/// The agent's state in the checkpoint, and what the agent needs in order to load it.
#[derive(Clone, Copy, Debug)]
pub struct SavedMemory<'a> {
    /// The agent's own id of its session. `None` if it had none, or that was discredited.
    pub agent_session: Option<&'a str>,
    /// The working directory in which it was saved.
    pub cwd: Option<&'a str>,
    /// Whether the adapter names any files that hold the agent's state.
    pub has_state_paths: bool,
    /// Whether the state loads only in the directory where it was saved.
    pub needs_same_cwd: bool,
}

/// A prompt that the agent answered with an error, or that it died or hung in.
#[derive(Clone, Copy, Debug)]
pub struct FailedPrompt {
    pub restored: Restored,
    /// Whether it was the first prompt of its run.
    pub is_first: bool,
    /// Whether the agent had begun to answer.
    pub had_output: bool,
    pub was_cancelled: bool,
    /// Whether the trouble was with the model: its key, its quota, or reaching it.
    pub is_about_model: bool,
}

/// What an agent is told with its first prompt, of turns that it cannot remember or whose changes
/// to files may be gone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CatchUp {
    /// It loaded its own state, which lacks these turns.
    LostTurns(Vec<TurnId>),
    /// It remembers nothing.
    Conversation { lost_turns: Vec<TurnId> },
}

/// The agent's own session that it should load when it starts in `cwd`, or why it starts a new one.
pub fn session_to_resume<'a>(
    assignment: &Assignment,
    saved: SavedMemory<'a>,
    cwd: &str,
) -> Result<&'a str, &'static str> {
    if !assignment.has_history {
        return Err("there is nothing to remember");
    }
    if !saved.has_state_paths {
        return Err("its adapter names no state to save");
    }
    // The saved state may be what the agent dies of, so the last try goes without it.
    if assignment.failed_starts + 1 >= limit::FAILED_STARTS {
        return Err("it failed to start with its saved state");
    }
    let session = saved
        .agent_session
        .ok_or("the checkpoint has no state that it can load")?;
    if saved.needs_same_cwd && saved.cwd != Some(cwd) {
        return Err(
            "its state loads only in the directory where it was saved, and this is another",
        );
    }
    Ok(session)
}

/// `resumed` is whether the agent did load its own session.
pub fn restored(assignment: &Assignment, resumed: bool) -> Restored {
    if !assignment.has_history {
        Restored::None
    } else if resumed {
        Restored::Native
    } else {
        Restored::Transcript
    }
}

/// `None` if the agent has missed nothing.
pub fn catch_up(assignment: &Assignment, restored: Restored) -> Option<CatchUp> {
    let lost_turns = assignment.lost_turns.clone();
    match restored {
        Restored::None => None,
        Restored::Native if lost_turns.is_empty() => None,
        Restored::Native => Some(CatchUp::LostTurns(lost_turns)),
        Restored::Transcript => Some(CatchUp::Conversation { lost_turns }),
    }
}

impl FailedPrompt {
    /// A state that loads and then cannot be prompted would fail every turn from now on, so the
    /// next run goes without it.
    pub fn discredits_memory(self) -> bool {
        self.restored == Restored::Native
            && self.is_first
            && !self.had_output
            && !self.was_cancelled
            && !self.is_about_model
    }
}

impl CatchUp {
    /// The turns whose transcript the agent needs. `None` is all of them.
    pub fn turns(&self) -> Option<Vec<TurnId>> {
        match self {
            Self::LostTurns(turns) => Some(turns.clone()),
            Self::Conversation { .. } => None,
        }
    }

    /// The text for the agent, around the transcript of [`Self::turns`].
    pub fn message(&self, transcript: &str) -> String {
        let (opening, lost_turns) = match self {
            Self::LostTurns(lost_turns) => (
                "This session was restored from a checkpoint that lacks the turns below.",
                lost_turns,
            ),
            Self::Conversation { lost_turns } => (
                "You are taking over this session. Here is the conversation so far.",
                lost_turns,
            ),
        };
        let mut caution = String::new();
        if !lost_turns.is_empty() {
            let turns: Vec<_> = lost_turns.iter().map(ToString::to_string).collect();
            caution = format!(
                " Changes to files from these turns may be missing, so check before you rely on \
                 them: {}.",
                turns.join(", ")
            );
        }
        format!("<daybook-history>\n{opening}{caution}\n\n{transcript}</daybook-history>")
    }
}

/// For an agent whose files were restored without these.
pub fn missing_notice(missing: &[Skipped]) -> Option<String> {
    notice(
        "This session was restored from a checkpoint, without these, or with older versions:",
        missing,
    )
}

/// For an agent whose last checkpoint has left these out.
pub fn skipped_notice(skipped: &[Skipped]) -> Option<String> {
    notice(
        "These cannot be saved, and will be lost if this session moves to another machine:",
        skipped,
    )
}

fn notice(opening: &str, paths: &[Skipped]) -> Option<String> {
    if paths.is_empty() {
        return None;
    }
    let mut text = format!("<daybook-notice>\n{opening}\n");
    for Skipped { path, reason } in paths {
        text += &format!("- {path:?}: {reason}\n");
    }
    Some(text + "</daybook-notice>")
}
