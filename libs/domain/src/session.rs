//! A session's state, and the answers that readers take from it.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Author, Checkpoint, Chosen, DailyUsage, FolderUse, Goal, Grant, Heritage, Interaction,
    InteractionKind, Job, JobId, Millis, OpenJob, OptionsState, PastRun, Principal,
    PullRequestProgress, QueuedTurn, Refusal, Rewind, Run, RunId, RunningTurn, Seq, Settings,
    Sharing, Stop, TurnId, Usage, name_of, to_json,
};

/// The fold of a session's events. Only [`LogState::evolve`](crate::LogState::evolve) changes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub head: Seq,
    /// The last event that was not the agent's output.
    pub changed: Seq,
    pub created_at: Millis,
    pub updated_at: Millis,
    pub life: Life,
    pub archived: bool,
    pub title: Option<String>,
    /// The name of its owner.
    pub owner: String,
    pub sharing: Sharing,
    /// Someone has picked an agent's option to allow something from then on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_allowed_always: bool,
    /// The people whose prompts it has run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub contributors: Vec<Author>,
    pub settings: Arc<Settings>,
    pub options: OptionsState,

    pub next_turn: TurnId,
    /// Turns before this one belong to a life that was destroyed.
    pub first_turn: TurnId,
    pub queue: VecDeque<QueuedTurn>,
    pub turn: Option<RunningTurn>,
    /// Whether an agent has been prompted, so that a new one has something to catch up on.
    pub has_history: bool,
    pub interruptions: u32,
    pub interactions: Vec<Interaction>,
    pub interactions_opened: u64,
    pub refused_approvals: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<Grant>,
    pub next_job: JobId,
    pub jobs: Vec<OpenJob>,
    pub goal: Option<Goal>,
    /// Who set the goal or last resumed it, and pays for its turns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goal_sender: Option<Principal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<Box<PullRequestProgress>>,

    pub run: Option<Run>,
    pub past_run: Option<PastRun>,
    pub failed_starts: u32,
    /// Since its last run, a runner has had to leave it to others.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub met_unfit_runner: bool,
    pub checkpoint: Option<Checkpoint>,
    /// Turns that started after the last one that the checkpoint covers, in that order.
    pub unsaved_turns: Vec<TurnId>,
    /// Shell commands whose changes are in the checkpoint, but in that of no turn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub jobs_since_turn: Vec<JobId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rewinds: Vec<Rewind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heritage: Option<Heritage>,
    pub spending: Vec<DailyUsage>,
    /// What counts toward its `maxUsd`.
    pub usd_in_this_life: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Life {
    Live,
    Destroyed,
    Purged,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Idle,
    /// A queued turn counts.
    Running,
    AwaitingApproval,
    AwaitingQuestion,
}

/// Why a session that has work shows no progress.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Waiting {
    pub reason: WaitReason,
    pub since: Millis,
    /// With `model_retry`: why the last call failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WaitReason {
    /// No live runner of its pool offers its adapter, or can enforce its network.
    NoRunner,
    /// Those runners have no free slot, or the tenant is at `maxRuns`.
    PoolFull,
    Starting,
    AgentSilent,
    /// A call to the model failed, and the agent is trying again.
    ModelRetry,
}

/// Whether some runner could take a session now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capacity {
    NoRunner,
    Full,
    Free,
}

impl Session {
    pub(crate) fn new(owner: String, settings: Arc<Settings>, now: Millis) -> Self {
        Self {
            head: Seq(0),
            changed: Seq(0),
            created_at: now,
            updated_at: now,
            life: Life::Live,
            archived: false,
            title: None,
            owner,
            sharing: Sharing::default(),
            was_allowed_always: false,
            contributors: Vec::new(),
            settings,
            options: OptionsState::default(),
            next_turn: TurnId(0),
            first_turn: TurnId(0),
            queue: VecDeque::new(),
            turn: None,
            has_history: false,
            interruptions: 0,
            interactions: Vec::new(),
            interactions_opened: 0,
            refused_approvals: 0,
            grants: Vec::new(),
            next_job: JobId(0),
            jobs: Vec::new(),
            goal: None,
            goal_sender: None,
            pull_request: None,
            run: None,
            past_run: None,
            failed_starts: 0,
            met_unfit_runner: false,
            checkpoint: None,
            unsaved_turns: Vec::new(),
            jobs_since_turn: Vec::new(),
            rewinds: Vec::new(),
            heritage: None,
            spending: Vec::new(),
            usd_in_this_life: 0.0,
        }
    }

    pub fn status(&self) -> Status {
        match self.pending().next().map(|interaction| interaction.kind) {
            Some(InteractionKind::Approval) => Status::AwaitingApproval,
            Some(InteractionKind::Question) => Status::AwaitingQuestion,
            None if self.is_busy() => Status::Running,
            None => Status::Idle,
        }
    }

    /// `last_event` is the time of its newest event, output included.
    pub fn waiting(
        &self,
        capacity: Capacity,
        last_event: Millis,
        now: Millis,
        silence: Duration,
    ) -> Option<Waiting> {
        if let Some(turn) = &self.turn {
            if turn.retry.is_some() {
                return turn.retry.clone();
            }
            // A terminal sends hooks only between tool calls.
            let should_speak = self.status() == Status::Running && !self.settings.in_terminal();
            if should_speak && now.since(last_event) >= silence {
                return Some(Waiting {
                    reason: WaitReason::AgentSilent,
                    since: last_event,
                    detail: None,
                });
            }
            return None;
        }
        let reason = match (&self.run, capacity) {
            (None, Capacity::Free) if self.met_unfit_runner => WaitReason::NoRunner,
            (Some(_), _) | (None, Capacity::Free) => WaitReason::Starting,
            (None, Capacity::Full) => WaitReason::PoolFull,
            (None, Capacity::NoRunner) => WaitReason::NoRunner,
        };
        Some(Waiting {
            reason,
            since: self.queue.front()?.since,
            detail: None,
        })
    }

    /// The interactions that nobody has answered, oldest first.
    pub fn pending(&self) -> impl Iterator<Item = &Interaction> {
        self.interactions
            .iter()
            .filter(|interaction| interaction.answer.is_none())
    }

    pub fn usage(&self) -> Usage {
        let mut total = Usage::default();
        for day in &self.spending {
            total += day.usage;
        }
        total
    }

    /// Whether the session takes work.
    pub fn check_open(&self) -> Result<(), Refusal> {
        match self.life {
            Life::Live if self.archived => Err(Refusal::Archived),
            Life::Live if self.settings.in_terminal() => Err(Refusal::InTerminal),
            Life::Live => Ok(()),
            Life::Destroyed => Err(Refusal::Destroyed),
            Life::Purged => Err(Refusal::NoSession),
        }
    }

    /// A session keeps its safeguards, and its adapter, since no other can read its checkpoint.
    pub fn check_resumable(&self, chosen: &Chosen) -> Result<(), Refusal> {
        let kept = &self.settings;
        let other = |name: &str, kept| {
            Err(Refusal::OtherSetting {
                name: name.into(),
                kept,
            })
        };
        if chosen
            .adapter
            .as_ref()
            .is_some_and(|adapter| *adapter != kept.adapter)
        {
            return Err(Refusal::OtherAdapter(kept.adapter.clone()));
        }
        if chosen
            .permissions
            .is_some_and(|permissions| permissions != kept.permissions)
        {
            return other("permissions", name_of(&kept.permissions));
        }
        if chosen
            .access
            .is_some_and(|access| access != self.sharing.access)
        {
            return other("access", name_of(&self.sharing.access));
        }
        if !kept.rules.include(&chosen.rules) {
            return other("rules", to_json(&kept.rules));
        }
        if chosen.network.is_some() && chosen.network != kept.network {
            return other("network", to_json(&kept.network));
        }
        if chosen.max_usd.is_some() && chosen.max_usd != kept.max_usd {
            return other("maxUsd", to_json(&kept.max_usd));
        }
        if chosen.sandbox.is_some() && chosen.sandbox != kept.sandbox {
            return match kept.sandbox {
                Some(kind) => other("sandbox", name_of(&kind)),
                None => other("sandbox", "its runner's default".into()),
            };
        }
        Ok(())
    }

    pub fn running_turn_id(&self) -> Option<TurnId> {
        self.turn.as_ref().map(|turn| turn.id)
    }

    /// The turns that have ended, and that no checkpoint covers.
    pub fn ended_unsaved_turns(&self) -> Vec<TurnId> {
        let mut turns = self.unsaved_turns.clone();
        turns.retain(|id| Some(*id) != self.running_turn_id());
        turns
    }

    /// Whether its run has been told to stop.
    pub fn is_stopping(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.stop.is_some())
    }

    /// Whether its run has been told to save nothing.
    pub(crate) fn is_discarding_files(&self) -> bool {
        self.run
            .as_ref()
            .is_some_and(|run| run.stop == Some(Stop::Discard))
    }

    pub fn has_idle_run(&self) -> bool {
        self.run.is_some() && !self.is_stopping() && !self.has_work()
    }

    /// When a terminal's turn is given up, if no hook comes first.
    pub(crate) fn terminal_deadline(&self) -> Option<Millis> {
        let timeout = Duration::from_millis(self.settings.terminal_timeout_ms?);
        Some(self.turn.as_ref()?.last_heard.plus(timeout))
    }

    pub(crate) fn job_that_lists_options(&self) -> Option<JobId> {
        let mut jobs = self.jobs.iter();
        Some(jobs.find(|open| open.job == Job::ListOptions {})?.id)
    }

    pub fn is_busy(&self) -> bool {
        self.turn.is_some() || !self.queue.is_empty()
    }

    /// A turn, a shell command or a push is waiting or running.
    pub fn has_work(&self) -> bool {
        self.is_busy() || !self.jobs.is_empty()
    }

    pub fn needs_run(&self) -> bool {
        let is_waiting = !self.queue.is_empty() || !self.jobs.is_empty();
        is_waiting && self.run.is_none()
    }

    pub fn is_held_by(&self, run: &RunId) -> bool {
        self.run.as_ref().is_some_and(|held| held.id == *run)
    }

    pub fn use_of_folder(&self, run: &RunId) -> FolderUse {
        if !self.keeps_files_of(run) {
            return FolderUse::None;
        }
        match (&self.past_run, self.rewinds.last()) {
            (Some(past), Some(rewind)) if past.id == *run && past.ended < rewind.at => {
                FolderUse::Cache
            }
            _ => FolderUse::Newest,
        }
    }

    /// Whether the files that `run` left on its runner's disk are still this session's newest.
    pub fn keeps_files_of(&self, run: &RunId) -> bool {
        self.is_held_by(run) || self.past_run.as_ref().is_some_and(|past| past.id == *run)
    }
}
