//! What a caller can ask of a session, and what it is told when that works.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AdapterId, Budget, ForgeReport, Fork, Goal, InteractionId, Job, JobId, LogName, Millis,
    Network, Origin, Permissions, Prompt, PullRequestOptions, Remarks, Response, Rewound, Rules,
    RunId, SandboxKind, Seq, SessionAccess, SessionConfigured, SessionShared, Settings, TurnEnd,
    TurnId,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    /// Creates the session, or resumes it if it exists.
    Create {
        title: Option<String>,
        settings: Arc<Settings>,
        chosen: Chosen,
        prompt: Option<Prompt>,
    },
    /// Creates the session as a fork, or resumes it if it is that fork.
    Fork(Box<Fork>),
    Rewind {
        to: Box<TurnEnd>,
        /// The session's, when it was seen idle and `to` was looked up.
        next_turn: TurnId,
    },
    SetTitle(String),
    Submit {
        prompt: Prompt,
        origin: Origin,
        if_busy: IfBusy,
    },
    Edit(TurnId, Prompt),
    Configure(SessionConfigured),
    Share(SessionShared),
    /// With no id: the running turn, or else the next.
    Cancel(Option<TurnId>),
    Respond(InteractionId, Response, Remarks),
    StartJob {
        job: Job,
        start_by: Millis,
    },
    /// Pushes, and then opens the session's pull request or updates it.
    OpenPullRequest {
        options: PullRequestOptions,
        /// For when neither the options nor an open pull request name one.
        own_branch: String,
        start_by: Millis,
    },
    Forge(ForgeReport),
    Stop,
    Archive,
    Unarchive,
    Destroy,
    Purge,
    /// Ends its run and all that is open, after a restore from backup.
    Recover,
    /// Purges it, unless it has work or has changed since.
    Expire {
        unchanged_since: Millis,
    },
    CreateGoal {
        objective: String,
        completion_criterion: Option<String>,
        budget: Budget,
        start: bool,
    },
    PauseGoal,
    ResumeGoal {
        start: bool,
    },
    CancelGoal,
}

/// What a caller named, and must not be left thinking that it holds if the session exists with
/// another value. A default never conflicts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Chosen {
    pub adapter: Option<AdapterId>,
    pub permissions: Option<Permissions>,
    pub rules: Rules,
    pub sandbox: Option<SandboxKind>,
    pub network: Option<Network>,
    pub max_usd: Option<f64>,
    pub access: Option<SessionAccess>,
}

impl Command {
    pub(crate) fn prompt_mut(&mut self) -> Option<&mut Prompt> {
        match self {
            Self::Create { prompt, .. } => prompt.as_mut(),
            Self::Fork(fork) => fork.prompt.as_mut(),
            Self::Submit { prompt, .. } | Self::Edit(_, prompt) => Some(prompt),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfBusy {
    #[default]
    Queue,
    Reject,
    /// Cancel the running turn, and go next.
    Interrupt,
    /// Give the words to the running turn. If its agent cannot take them, go next.
    Steer,
}

/// The answer to a command. It is stored with the command's events, so that a repeat gets the same
/// answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Accepted {
    Done,
    Created {
        is_resume: bool,
        turn: Option<TurnId>,
    },
    Turn(TurnId),
    /// Its events come after `since`.
    Job {
        id: JobId,
        since: Seq,
    },
    /// The run that is on its way out, if there was one.
    Stopping(Option<RunId>),
    Goal(Goal),
    Rewound(Rewound),
    /// Every log that the command purged: a task and its attempts go together.
    Purged(Vec<LogName>),
    /// A task of that id was there already, and stays as it is.
    Unchanged,
}

impl Accepted {
    /// Whether it repeats what a user wrote, which a purge must then erase from its receipt.
    pub fn holds_content(&self) -> bool {
        matches!(self, Self::Goal(_))
    }
}
