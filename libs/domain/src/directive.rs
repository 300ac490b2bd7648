//! What a run is told: the committed state that it should bring about. A directive is complete in
//! itself, so it can be lost, repeated or overtaken.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    Answer, Checkpoint, Grant, Offer, OpenJob, Permissions, Prompt, QueuedTurn, RequestNo, RunId,
    Selector, Seq, Session, Settings, Stop, Tool, TurnId,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Directive {
    pub run: RunId,
    /// A run ignores a directive that is not newer than the last.
    pub seq: Seq,
    pub turn: Option<DirectedTurn>,
    /// All that the running turn has been given, in order.
    pub steers: Vec<Prompt>,
    /// The agent is told each before its next turn, once.
    pub selections: Vec<Selection>,
    pub permissions: Permissions,
    pub answers: BTreeMap<RequestNo, Answer>,
    pub jobs: Vec<OpenJob>,
    pub stop: Option<Stop>,
}

/// The session's model or mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub selector: Selector,
    pub id: String,
    /// An agent can leave a mode by itself, so choosing the same one again is another selection.
    pub chosen_at: Seq,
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
    /// The tools that have `deny` or `ask` rules.
    pub restricted: Vec<Tool>,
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
            steers: self
                .turn
                .iter()
                .flat_map(|turn| turn.steers.clone())
                .collect(),
            selections: self.selections(),
            permissions: self.settings.permissions,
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
            restricted: self
                .run
                .iter()
                .flat_map(|run| run.restricted.clone())
                .collect(),
            grants: self.grants.clone(),
            has_history: self.has_history,
            lost_turns: self.unsaved_turns.clone(),
            failed_starts: self.failed_starts,
        }
    }

    /// The model comes first, since the modes can depend on it.
    fn selections(&self) -> Vec<Selection> {
        let Self {
            settings, options, ..
        } = self;
        let mut selections = Vec::new();
        for (selector, id, chosen_at) in [
            (Selector::Model, &settings.model, options.model_chosen_at),
            (Selector::Mode, &settings.mode, options.mode_chosen_at),
        ] {
            selections.extend(id.clone().map(|id| Selection {
                selector,
                id,
                chosen_at,
            }));
        }
        selections
    }

    /// Whether that turn is still the next, and would run as it was offered.
    pub(crate) fn still_offers(&self, offer: Offer) -> bool {
        let chosen_at = self
            .options
            .model_chosen_at
            .max(self.options.mode_chosen_at);
        self.next_turn_to_start()
            .is_some_and(|next| next.id == offer.turn && next.seq.max(chosen_at) <= offer.as_of)
    }

    pub(crate) fn next_turn_to_start(&self) -> Option<&QueuedTurn> {
        if self.turn.is_some() || self.run.is_none() || self.is_stopping() {
            return None;
        }
        // Or half of that turn's work could go into the pull request.
        let mut jobs = self.jobs.iter();
        if jobs.any(|open| open.job.push_purpose().is_some()) {
            return None;
        }
        self.queue.front()
    }
}
