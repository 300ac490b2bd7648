//! Why a command was not carried out. A refusal leaves no event.

use serde::{Deserialize, Serialize};

use crate::{AdapterId, InteractionId, Selector, SessionId, TurnId, limit};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("no such session")]
    NoSession,
    #[error("the session has no turn {0}")]
    NoTurn(TurnId),
    #[error("turn {0} no longer waits, so its prompt cannot change; steer it, or send another")]
    NotQueued(TurnId),
    #[error("{why}")]
    NotOffered { selector: Selector, why: String },
    #[error("the session has no interaction {0}")]
    NoInteraction(InteractionId),
    #[error("{0} is already answered")]
    AlreadyAnswered(InteractionId),
    #[error("{0}")]
    InvalidResponse(String),
    #[error("the session is busy; leave out ifBusy to queue the prompt")]
    Busy,
    #[error(
        "the session is still busy; wait for its turns and commands to end, or cancel them with \
         `session:stop`"
    )]
    NotIdle,
    #[error("no turn of the session has run and ended yet")]
    NoEndedTurn,
    #[error("turn {0} never reached the agent, so it has no checkpoint")]
    NeverRan(TurnId),
    #[error("turn {0} has not ended yet")]
    NotEnded(TurnId),
    #[error("turn {0} was not saved, so it has no checkpoint; choose another turn")]
    NotSaved(TurnId),
    #[error("the checkpoint of turn {0} is no longer kept; choose a later turn")]
    NotKept(TurnId),
    #[error("turn {turn} is inherited, and only the session {parent} has its checkpoint")]
    Inherited { turn: TurnId, parent: SessionId },
    #[error("the session was rewound {} times; fork it instead", limit::REWINDS)]
    TooManyRewinds,
    #[error("another session has this id; choose a new one")]
    IdInUse,
    #[error("you may only view this session; {0} can share it, with `daybook sessions share`")]
    ViewOnly(String),
    #[error("this is for the session's owner, {0}")]
    NotOwner(String),
    #[error(
        "this session approves in advance, so words from anyone but its owner, {0}, need the scope \
         `approve`"
    )]
    ApprovesInAdvance(String),
    #[error("its role approves in advance for the task alone, so a fork needs the scope `approve`")]
    ApprovedForTask,
    #[error("the session is {0}, and whether one is private is settled when it is created")]
    PrivacyIsFixed(String),
    #[error(
        "a session can be shared with at most {} people by name",
        limit::SHARES
    )]
    TooManyShares,
    #[error("the session is archived; unarchive it first")]
    Archived,
    #[error("the session was destroyed; create it again to reuse its id")]
    Destroyed,
    #[error("this id was purged and cannot be used again")]
    Purged,
    #[error("the session's checkpoint belongs to {0}")]
    OtherAdapter(AdapterId),
    #[error("this session exists, and keeps {kept}; use a new id")]
    OtherSetting { name: String, kept: String },
    #[error("the session already has {} prompts waiting", limit::QUEUED_TURNS)]
    QueueFull,
    #[error(
        "the session already has {} shell commands or pushes under way",
        limit::OPEN_JOBS
    )]
    TooManyJobs,
    #[error(
        "only a session in a git workspace can push; start it with a git URL (--repo), as a \
         directory's changes are on disk already"
    )]
    NotAClone,
    #[error(
        "{branch} is {role}; push to another branch, or have an admin set the workspace's \
         pushToBase"
    )]
    PushToBase { branch: String, role: String },
    #[error(
        "the tenant's monthly spending cap (monthlyUsd) is reached; an operator can raise it with \
         `daybook tenants put ID --monthly-usd N`"
    )]
    SpendingCap,
    #[error(
        "the monthly spending cap (monthlyUsd) of {0} is reached; an admin can raise it with \
         `daybook people put {0} --monthly-usd N`"
    )]
    PersonCap(String),
    #[error("the session's spending cap is reached: its maxUsd is {max_usd}")]
    SessionCap { max_usd: f64 },
    #[error("the role's spending cap for a task is reached: its maxUsd is {max_usd}")]
    RoleCap { max_usd: f64 },
    #[error(
        "the repository's forge does not follow from its URL; register the workspace with \
         git.forge (--forge): github, gitlab or gitea"
    )]
    NoForge,
    #[error("a pull request needs a workspace with git.credential (--credential)")]
    NoForgeCredential,
    #[error("the session's open pull request is from {0}; leave out branch, or close that first")]
    OtherBranch(String),
    #[error("the session's pull request is being opened or updated already; try again after that")]
    PullRequestUnderWay,
    #[error(
        "the session has heard {} comments of this pull request, and hears no more",
        limit::HEARD_COMMENTS
    )]
    TooManyComments,
    #[error("the schedule's next time has come")]
    Overtaken,
    #[error("the session already has a goal; cancel it first")]
    GoalExists,
    #[error("the session has no goal")]
    NoGoal,
    #[error("not allowed for this goal: {0}")]
    GoalStatus(String),
    #[error("no such task")]
    NoTask,
    #[error("not allowed for this task: {0}")]
    TaskState(String),
    #[error("the role already has {} tasks waiting", limit::QUEUED_TASKS)]
    TooManyTasks,
    #[error("no such pane")]
    NoPane,
    #[error("this session runs in a person's terminal, and can be steered only there")]
    InTerminal,
    #[error("a runner drives this session, so hooks cannot change it")]
    DrivenByRunner,
    #[error("this idempotency key was used with another request")]
    KeyReused,
}
