//! What a run is told: the committed state that it should bring about. A directive is complete in
//! itself, so it can be lost, repeated or overtaken.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    Answer, Checkpoint, Grant, OpenJob, QueuedTurn, RequestNo, RunId, Seq, Session, Settings, Stop,
    TurnId,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Directive {
    pub run: RunId,
    /// A run ignores a directive that is not newer than the last.
    pub seq: Seq,
    pub turn: Option<DirectedTurn>,
    pub answers: BTreeMap<RequestNo, Answer>,
    pub jobs: Vec<OpenJob>,
    pub stop: Option<Stop>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DirectedTurn {
    pub id: TurnId,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// It is next. Its prompt is in the event at this sequence.
    Offered(Seq),
    Started,
    Cancelling,
}

/// What a new run starts from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub settings: Arc<Settings>,
    pub checkpoint: Option<Checkpoint>,
    /// Files that this run left on a disk are at least as new as the checkpoint.
    pub past_run: Option<RunId>,
    /// Where its last `session.rewound` is. A folder from before that must be restored too.
    pub rewound_at: Option<Seq>,
    pub open_network: bool,
    /// What people have approved for the whole session.
    pub grants: Vec<Grant>,
    pub has_history: bool,
    pub lost_turns: Vec<TurnId>,
    /// How many runs before this one have failed to start, in a row.
    pub failed_starts: u32,
}

impl Session {
    pub fn directive(&self) -> Option<Directive> {
        let run = self.run.as_ref()?;
        let directed = |id, stage| DirectedTurn { id, stage };
        let turn = match &self.turn {
            Some(turn) if turn.cancelling => Some(directed(turn.id, Stage::Cancelling)),
            Some(turn) => Some(directed(turn.id, Stage::Started)),
            None => self
                .next_turn_to_start()
                .map(|turn| directed(turn.id, Stage::Offered(turn.seq))),
        };
        let mut answers = BTreeMap::new();
        for interaction in &self.interactions {
            if let Some(answer) = &interaction.answer {
                answers.insert(interaction.request, answer.clone());
            }
        }
        let jobs = self
            .jobs
            .iter()
            .filter(|job| job.started || run.stop.is_none());
        Some(Directive {
            run: run.id.clone(),
            seq: self.changed,
            turn,
            answers,
            jobs: jobs.cloned().collect(),
            stop: run.stop,
        })
    }

    pub fn assignment(&self) -> Assignment {
        Assignment {
            settings: self.settings.clone(),
            checkpoint: self.checkpoint.clone(),
            past_run: self.past_run.as_ref().map(|run| run.id.clone()),
            rewound_at: self.rewinds.last().map(|rewind| rewind.at),
            open_network: self.run.as_ref().is_some_and(|run| run.open_network),
            grants: self.grants.clone(),
            has_history: self.has_history,
            lost_turns: self.unsaved_turns.clone(),
            failed_starts: self.failed_starts,
        }
    }

    pub(crate) fn next_turn_to_start(&self) -> Option<&QueuedTurn> {
        if self.turn.is_some() || self.run.is_none() || self.is_stopping() {
            return None;
        }
        self.queue.front()
    }
}
