//! The messages between the services. Within one [`PROTOCOL`], a field that is added must have a
//! default.

use std::collections::BTreeMap;

use daybook_domain::{
    Accepted, AdapterId, AuditEntry, BlobId, ChunkId, ChunkProof, Claimant, Command, Directive,
    FileError, FileListing, FilePath, Hook, HookSource, Json, LogName, Millis, PaneCommand,
    PluginId, Prompt, Refusal, ReportNo, Requester, RunId, Runner, Seq, SessionId, SessionRef,
    Settings, TaskCommand, TaskId, TenantId, TurnId, decide::Claim,
};
use serde::{Deserialize, Serialize};

/// Raise it when runners of the last release cannot keep the promises of this one. They then get no
/// work. Those of 0.1.0 state none.
pub const PROTOCOL: u32 = 2;

/// Gateway to leader. It is repeated until it is answered with a [`CommandReply`].
#[derive(Debug, Serialize, Deserialize)]
pub struct CommandRequest {
    /// The same in every repeat.
    pub id: String,
    pub idempotency: Option<Idempotency>,
    pub requester: Requester,
    /// It commits with the change, if that is made.
    pub audit: Option<AuditEntry>,
    pub tenant: TenantId,
    pub change: Change,
    /// Content was uploaded under `id`. It is kept if the change is made.
    pub has_upload: bool,
    pub traceparent: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Change {
    Session(SessionId, Command),
    Task(TaskId, TaskCommand),
    Pane(RunId, PaneCommand),
    /// With the settings of its session, should that be new.
    Hook(HookSource, Hook, std::sync::Arc<Settings>),
}

impl CommandRequest {
    /// A command of the projector's own. `actor` names the job that sends it.
    pub fn internal(actor: &str, tenant: &TenantId, change: Change) -> Self {
        Self {
            id: crate::random_id("cmd"),
            idempotency: None,
            requester: Requester::internal(actor),
            audit: None,
            tenant: tenant.clone(),
            change,
            has_upload: false,
            traceparent: None,
        }
    }
}

impl Change {
    /// The log that it is addressed to.
    pub fn log(&self, tenant: &TenantId) -> LogName {
        match self {
            Self::Session(id, _) => SessionRef::new(tenant, id).log(),
            Self::Task(id, _) => LogName::Task(tenant.clone(), id.clone()),
            Self::Pane(id, _) => LogName::Pane(tenant.clone(), id.clone()),
            Self::Hook(source, ..) => SessionRef::new(tenant, &source.session).log(),
        }
    }
}

/// Hashes of the caller's key, and of the request that it came with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Idempotency {
    pub key: String,
    pub fingerprint: String,
}

pub type CommandReply = Result<Applied, Refusal>;

/// Receipts hold this. Those of 0.1.0 have it as an array, so its fields keep their order.
#[derive(Debug, Serialize, Deserialize)]
pub struct Applied {
    /// Of the log that was changed. A repeated create names the one that the first made.
    pub id: String,
    pub accepted: Accepted,
}

/// Runner to leader.
#[derive(Debug, Serialize, Deserialize)]
pub enum FromRunner {
    /// Answered with a [`ClaimReply`].
    Claim {
        session: SessionRef,
        claimed: Claimant,
        #[serde(default)]
        protocol: u32,
    },
    /// Answered with a [`Confirmation`], as is a heartbeat.
    Reports(Vec<RunReports>),
    Heartbeat {
        runner: Runner,
        runs: Vec<HeldRun>,
        leaving: bool,
        #[serde(default)]
        protocol: u32,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ClaimReply {
    pub claim: Claim,
    pub lease_ms: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RunReports {
    pub session: SessionRef,
    pub run: RunId,
    pub first: ReportNo,
    /// Each is read on its own, so that a bad one spoils no other.
    pub reports: Vec<Json>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldRun {
    pub session: SessionRef,
    pub run: RunId,
    /// The newest directive that it has.
    pub directive: Seq,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Confirmation {
    /// Each run's last committed report.
    pub committed: Vec<(RunId, ReportNo)>,
    /// Runs that no longer hold their session.
    pub revoked: Vec<RunId>,
    /// Runs that send so much that they would delay another tenant. Each pauses, and then sends a
    /// smaller share.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slowed: Vec<RunId>,
    /// How long the other runs' leases last from the heartbeat.
    pub lease_ms: u64,
}

/// Leader to runner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DirectiveMessage {
    pub directive: Directive,
    /// With a turn that is offered.
    pub prompt: Option<Prompt>,
}

/// An item in a pool's work queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Work {
    pub session: SessionRef,
}

/// Runner to any projector, as a frame. The answer is a frame too, headed by a [`StoreReply`].
#[derive(Debug, Serialize, Deserialize)]
pub enum StoreRequest {
    /// Make sure that the pool has a work queue for this adapter.
    Queue(AdapterId),
    /// Does this session need a run? Answered with a boolean, or with null if the pool has no such
    /// session.
    Wanted(SessionRef),
    /// Is the folder that this run left on my disk still needed? Answered with a `FolderUse`.
    Needed(SessionRef, RunId),
    /// Only for the run that holds the session.
    For {
        session: SessionRef,
        run: RunId,
        need: RunNeed,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum RunNeed {
    /// Store the frame's body.
    PutBlob(Part),
    /// The body of the answer is empty past the last part.
    GetBlob(Part),
    /// Answered with those of these chunks that the tenant lacks. The session now holds the others.
    HoldChunks(Vec<(ChunkId, ChunkProof)>),
    /// Store the chunks in the frame's body, for the session to hold.
    PutChunks,
    /// Answered with the first of these: as many as fit in [`CHUNK_MESSAGE_BYTES`], or one.
    GetChunks(Vec<ChunkId>),
    /// As `GetBlob`, for the files of one of the session's plugins.
    GetPlugin { id: PluginId, number: i32 },
    /// Answered with [`Secrets`].
    Secrets(Vec<String>),
    /// Answered with the session's [`NetworkPolicy`](daybook_domain::NetworkPolicy) as it is now.
    Network,
    /// Answered with its [`Allowance`](daybook_domain::Allowance).
    Allowance,
    /// Answered with the text of these turns, or with `None` of the whole conversation.
    Recap(Option<Vec<TurnId>>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub blob: BlobId,
    pub number: i32,
}

/// While Postgres is unavailable there is no answer, and the runner asks again.
pub type StoreReply = Result<(), StoreError>;

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Refused(String),
    /// The object store does not work for now. Unlike the loss of Postgres, that stops no turn.
    #[error("{0}")]
    Unavailable(String),
}

/// With one more chunk, a message still fits in NATS's 1 MiB.
pub const CHUNK_MESSAGE_BYTES: usize = 384 * 1024;

pub type Secrets = BTreeMap<String, String>;

/// Gateway to runner, about what only the runner has. Each but `Files` is answered with a string.
#[derive(Debug, Serialize, Deserialize)]
pub enum RunnerRequest {
    Stderr(RunId),
    /// Answered once a checkpoint of the files as they are now is committed, or with why there is
    /// none.
    Checkpoint(RunId),
    /// Answered once this session's folder, if it is no longer needed, is gone.
    Sweep(SessionRef),
    /// It heads a frame, and is answered with one that a [`FileReply`] heads.
    Files(RunId, FileRequest),
}

/// The most of a file in one message.
pub const FILE_PART_BYTES: usize = 512 * 1024;

/// A `transfer` is an id that the gateway chooses. None of these may be repeated.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FileRequest {
    List {
        path: FilePath,
        after: FilePath,
        limit: usize,
        with_secrets: bool,
    },
    Download {
        transfer: String,
        path: FilePath,
        with_secrets: bool,
    },
    /// The body of the answer is the download's next part.
    Read {
        transfer: String,
    },
    /// The job `WriteFile` takes what is uploaded.
    Upload {
        transfer: String,
    },
    /// Adds the frame's body to the upload.
    Write {
        transfer: String,
    },
    Close {
        transfer: String,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FileAnswer {
    Listing(FileListing),
    /// Of the file that a download has opened.
    Size(u64),
    Done,
}

pub type FileReply = Result<FileAnswer, FileError>;

/// Heads a frame of a log's CloudEvents, one to a line.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LiveEvents {
    pub first: Seq,
    pub last: Seq,
    /// When they were decided.
    pub time: Millis,
    /// Whether any of them ends something that a caller may be waiting for.
    pub ends_something: bool,
}
