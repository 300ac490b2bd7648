//! A session's pull request: what is asked for, its events, and how far it has come. The session
//! pushes and answers reviews. Whatever needs the forge is done for it, and comes back as a
//! [`ForgeReport`].

mod evolve;
mod text;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

pub(crate) use self::text::inline_code;
use crate::{
    Check, CheckState, Comment, Files, ForgeKind, Job, Millis, Origin, Outcome, Principal,
    PullRequestState, Refusal, SecretName, Seq, Session, TurnId, limit,
};

/// When a pull request is asked for again, what is left out stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PullRequestOptions {
    /// The default is the session's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// A link to the session is added, and who asked. A task's default is its closing message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// The default is `daybook/SESSION_ID`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The default is the branch that the session began from, or else the repository's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub draft: Option<bool>,
    /// Review comments and failed checks come back as prompts, and a merge or a close archives the
    /// session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follow: Option<bool>,
    /// How many such prompts there may be. The default is 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_rounds: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PullRequest {
    pub url: String,
    pub number: u64,
    pub state: PullRequestState,
    /// Failed ones come first.
    pub checks: Vec<Check>,
    pub branch: String,
    pub follow: bool,
    /// How many prompts its feedback has become, since it was last asked for.
    pub rounds: u32,
    pub max_rounds: u32,
    /// Why it is not being kept up to date or followed, for as long as that lasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PullRequestRequested {
    pub branch: String,
    pub options: PullRequestOptions,
    /// Whom its description credits.
    pub asked_by: String,
    /// Who pays for the turns that its feedback starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<Principal>,
    /// A role opens it, and no caller waits.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unattended: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PullRequestChanged {
    #[serde(flatten)]
    pub pull_request: PullRequest,
    /// It is what the last `pullRequest.requested` has led to.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub requested: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PullRequestFailed {
    /// Set if it is the push of this round that has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn_id: Option<TurnId>,
    pub error: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PullRequestReviewed {
    pub turn_id: TurnId,
    /// The ids of the comments in that turn's prompt.
    pub comments: Vec<String>,
    /// The names of the failed checks in it, which are those of `commit`.
    pub checks: Vec<String>,
    pub commit: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PushPurpose {
    /// To open or update a pull request. It pushes nothing if the session has changed nothing.
    PullRequest,
    /// It has what a turn has made of a pull request's feedback.
    Review,
}

/// What was done on the forge, or seen there. Each names what it is about, so that one which comes
/// late or twice changes nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ForgeReport {
    Opened {
        request: Seq,
        url: String,
        number: u64,
    },
    NotOpened {
        request: Seq,
        error: String,
    },
    /// The forge answers, so a push that has failed may work now.
    Reachable,
    Seen(Sighting),
    Feedback(Feedback),
    Answered(TurnId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    pub number: u64,
    pub state: PullRequestState,
    pub checks: Vec<Check>,
    pub problem: Option<String>,
}

/// What a session has yet to hear of its pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Feedback {
    pub number: u64,
    /// The pull request's last commit.
    pub commit: String,
    /// From people who can write to the repository.
    pub comments: Vec<Comment>,
    pub failures: Vec<CheckFailure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckFailure {
    pub name: String,
    /// Its end.
    pub log: String,
}

/// What a session's state keeps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PullRequestProgress {
    pub opened: Option<PullRequest>,
    /// Until it is carried out or fails.
    pub request: Option<OpenRequest>,
    /// Until its reply is posted.
    pub round: Option<ReviewRound>,
    pub sender: Option<Principal>,
    /// The last that the session pushed to its branch.
    pub commit: Option<String>,
    /// The branch that the session began from.
    pub base: Option<String>,
    /// A push has failed since the last that worked, or the session was rewound.
    may_have_diverged: bool,
    heard_comments: BTreeSet<String>,
    heard_checks: BTreeSet<String>,
    commit_of_heard_checks: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenRequest {
    pub seq: Seq,
    pub since: Millis,
    pub asked: PullRequestRequested,
    pub push: PushAttempts,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PushAttempts {
    pub failures: u32,
    /// Of the last, if that has failed.
    pub error: Option<String>,
    pub(crate) is_given_up: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewRound {
    /// Its first. One that is interrupted has another after it.
    pub turn_id: TurnId,
    since: Millis,
    outcome: Option<Outcome>,
    closing_text: String,
    /// The commit, if it is a new one.
    pushed: Option<String>,
    pub push: PushAttempts,
}

/// What it takes to reach a session's repository on its forge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForgeAccess {
    pub kind: ForgeKind,
    pub repository: String,
    pub credential: SecretName,
}

impl Files {
    pub fn forge_access(&self) -> Result<ForgeAccess, Refusal> {
        let Self::Clone(clone) = self else {
            return Err(Refusal::NotAClone);
        };
        let git = &clone.git;
        let of_host = || ForgeKind::of_host(Url::parse(&git.url).ok()?.host_str()?);
        Ok(ForgeAccess {
            kind: git.forge.or_else(of_host).ok_or(Refusal::NoForge)?,
            repository: git.url.clone(),
            credential: git.credential.clone().ok_or(Refusal::NoForgeCredential)?,
        })
    }
}

impl Session {
    pub fn pull_request(&self) -> Option<&PullRequest> {
        self.pull_request.as_ref()?.opened.as_ref()
    }

    pub fn open_pull_request(&self) -> Option<&PullRequest> {
        self.pull_request()
            .filter(|opened| opened.state == PullRequestState::Open)
    }

    /// Whether there is anything to do on its forge, or to look for there.
    pub fn needs_forge(&self) -> bool {
        let is_watched = self.open_pull_request().is_some() && !self.archived;
        is_watched || self.request_for_forge().is_some()
    }

    /// Whether it waits for something to be done there.
    pub fn awaits_forge(&self) -> bool {
        self.request_for_forge().is_some() || self.round_for_forge().is_some()
    }

    /// Once its push has ended.
    pub fn request_for_forge(&self) -> Option<&OpenRequest> {
        let request = self.pull_request.as_ref()?.request.as_ref();
        request.filter(|_| !self.has_push_for(PushPurpose::PullRequest))
    }

    /// Once its turn and its push have ended.
    pub fn round_for_forge(&self) -> Option<&ReviewRound> {
        let round = self.pull_request.as_ref()?.round.as_ref()?;
        let queued = self.queue.iter().map(|turn| turn.origin);
        let mut origins = queued.chain(self.turn.as_ref().map(|turn| turn.origin));
        let has_turn = origins.any(|origin| origin == Origin::Review);
        (!has_turn && !self.has_push_for(PushPurpose::Review)).then_some(round)
    }

    /// Its progress, if feedback could start a round now.
    pub fn listening(&self) -> Option<&PullRequestProgress> {
        let progress = self.pull_request.as_deref()?;
        let opened = self.open_pull_request()?;
        let is_between_rounds = progress.round.is_none() && progress.request.is_none();
        let is_listening = opened.follow && opened.rounds < opened.max_rounds;
        (is_listening && is_between_rounds && !self.archived).then_some(progress)
    }

    pub(crate) fn has_push_for(&self, purpose: PushPurpose) -> bool {
        let mut jobs = self.jobs.iter();
        jobs.any(|open| open.job.push_purpose() == Some(purpose))
    }
}

impl Job {
    pub(crate) fn push_purpose(&self) -> Option<PushPurpose> {
        match self {
            Self::Push { purpose, .. } => *purpose,
            _ => None,
        }
    }
}

impl PushPurpose {
    pub(crate) const ALL: [Self; 2] = [Self::PullRequest, Self::Review];
}

impl PushAttempts {
    /// A push can be repeated, since its commit is saved before it is sent.
    pub fn is_to_be_repeated(&self) -> bool {
        self.error.is_some() && !self.is_given_up
    }
}

impl PullRequest {
    /// As it would be after this sighting.
    #[must_use]
    pub fn after(&self, sighting: Sighting) -> Self {
        let mut checks = sighting.checks;
        checks.sort_by_key(|check| (check.state != CheckState::Failed, check.name.clone()));
        checks.truncate(limit::CHECKS);
        for check in &mut checks {
            limit::truncate(&mut check.name, limit::NAME_CHARS);
            check.url.take_if(|url| url.len() > limit::URL_BYTES);
        }
        let mut problem = sighting.problem;
        if let Some(problem) = &mut problem {
            limit::truncate(problem, limit::PREVIEW_CHARS);
        }
        Self {
            state: sighting.state,
            checks,
            problem,
            ..self.clone()
        }
    }
}

impl PullRequestProgress {
    /// Whether it asks something new of the session, if its author can write to the repository.
    pub fn is_new_comment(&self, comment: &Comment) -> bool {
        !comment.approves
            && !comment.body.trim().is_empty()
            && !comment.is_daybooks()
            && !self.heard_comments.contains(&comment.id)
    }

    pub fn is_new_failure(&self, commit: &str, name: &str) -> bool {
        let name = limit::first_chars(name, limit::NAME_CHARS);
        self.commit_of_heard_checks != commit || !self.heard_checks.contains(name)
    }

    pub(crate) fn attempts(&self, purpose: PushPurpose) -> Option<&PushAttempts> {
        match purpose {
            PushPurpose::PullRequest => self.request.as_ref().map(|request| &request.push),
            PushPurpose::Review => self.round.as_ref().map(|round| &round.push),
        }
    }

    pub(crate) fn has_heard_too_many(&self) -> bool {
        self.heard_comments.len() >= limit::HEARD_COMMENTS
    }
}

impl Feedback {
    pub fn is_empty(&self) -> bool {
        self.comments.is_empty() && self.failures.is_empty()
    }

    /// Cuts it to what fits in one prompt. What is left out comes in the next round.
    pub fn cut_to_fit(&mut self) {
        let mut room = limit::FEEDBACK_BYTES;
        let mut takes = |text: &mut String, most: usize| {
            let (start, is_whole) = limit::fitting(text, most);
            if !is_whole {
                *text = format!("{start}\n[The rest is cut.]");
            }
            let bytes = crate::to_json(text).len();
            let fits = bytes <= room;
            if fits {
                room -= bytes;
            }
            fits
        };
        self.comments.truncate(limit::ROUND_COMMENTS);
        self.comments.retain_mut(|comment| {
            limit::truncate(&mut comment.author, limit::NAME_CHARS);
            if let Some(path) = &mut comment.path {
                limit::truncate(path, limit::SKIPPED_CHARS);
            }
            takes(&mut comment.body, limit::ARGUMENT_BYTES)
        });
        self.failures.truncate(limit::CHECKS);
        for failure in &mut self.failures {
            limit::truncate(&mut failure.name, limit::NAME_CHARS);
            if !takes(&mut failure.log, 2 * limit::CHECK_LOG_BYTES) {
                failure.log.clear();
            }
        }
    }
}
