//! Rewinding: the log only grows, so the conversation is the log without the parts that were
//! rewound.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Checkpoint, JobId, Seq, Session, TurnId};

/// The end of a turn, which a session can be forked at or rewound to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnEnd {
    pub turn_id: TurnId,
    /// Where its `turn.ended` is, or `session.forked` for the turn that a fork began with.
    pub seq: Seq,
    pub checkpoint: Checkpoint,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionRewound {
    #[serde(rename = "turn_id")]
    pub turn_id: TurnId,
    /// The event with which that turn ended. The conversation is again as it was there.
    pub sequence: Seq,
    /// False in a directory workspace, whose files are left as they are.
    pub files: bool,
    /// Shell commands that changed files after the last turn. No rewind brings that back.
    pub lost_jobs: Vec<JobId>,
    /// The last turns, if they were not saved. No rewind leads back to them.
    pub lost_turns: Vec<TurnId>,
    pub checkpoint: Checkpoint,
}

/// The answer to a rewind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rewound {
    #[serde(rename = "turn_id")]
    pub turn_id: TurnId,
    /// False in a directory workspace, whose files are left as they are.
    pub files: bool,
    /// Shell commands that changed files after the last turn. No rewind brings that back.
    pub lost_jobs: Vec<JobId>,
    /// The last turns, if they were not saved. No rewind leads back to them.
    pub lost_turns: Vec<TurnId>,
}

/// What the state keeps of a `session.rewound`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rewind {
    pub at: Seq,
    pub to: Seq,
}

/// The events with a sequence between these two, and neither of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RewoundRange {
    pub after: Seq,
    pub before: Seq,
}

impl TurnEnd {
    /// A turn that changed nothing has the checkpoint of an earlier one, which now covers it.
    pub(crate) fn into_checkpoint(self) -> Checkpoint {
        Checkpoint {
            turn_id: Some(self.turn_id),
            ..self.checkpoint
        }
    }
}

impl RewoundRange {
    pub fn contains(&self, seq: Seq) -> bool {
        self.after < seq && seq < self.before
    }
}

impl Session {
    /// The parts of the log that are not in the conversation as it was at `seq`, newest first.
    pub fn rewound_as_of(&self, mut seq: Seq) -> Vec<RewoundRange> {
        let mut ranges = Vec::new();
        for rewind in self.rewinds.iter().rev() {
            // A rewind in a part that was rewound itself no longer counts.
            if rewind.at <= seq {
                ranges.push(RewoundRange {
                    after: rewind.to,
                    before: rewind.at,
                });
                seq = rewind.to;
            }
        }
        ranges
    }

    /// The parts of the log that are not in the conversation now.
    pub fn rewound(&self) -> Vec<RewoundRange> {
        self.rewound_as_of(self.head)
    }

    pub fn is_rewound(&self, seq: Seq) -> bool {
        self.rewound().iter().any(|range| range.contains(seq))
    }
}
