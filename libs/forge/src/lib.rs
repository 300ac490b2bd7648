//! Pull requests on GitHub, GitLab and Gitea or Forgejo, behind one interface. It knows nothing of
//! sessions or NATS.

mod address;
mod cache;
mod checks;
mod comments;
mod draft;
mod error;
mod gitea;
mod github;
mod gitlab;
mod http;
mod log;
mod rate_limit;

use std::sync::Arc;

pub use checks::CheckRun;
use daybook_domain::{Comment, ForgeKind, PullRequestState};
use daybook_proxy::Dialer;
pub use error::Error;

use crate::{
    address::{Address, Credential, web_url},
    error::Failure,
    gitea::Gitea,
    github::Github,
    gitlab::Gitlab,
    http::Api,
    log::Tail,
};

/// One repository. Keep it between polls: it remembers the answers that make the next requests
/// conditional, and a rate limit that is used up.
pub struct Forge {
    api: Api,
    kind: ForgeKind,
    /// The repository's path under the API's root.
    repository: String,
}

#[derive(Clone, Debug)]
pub struct NewPullRequest {
    pub branch: String,
    /// `None` is the repository's default branch.
    pub base: Option<String>,
    pub title: String,
    pub body: String,
    pub draft: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Change {
    pub title: Option<String>,
    pub body: Option<String>,
    pub base: Option<String>,
    pub draft: Option<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Opened {
    pub number: u64,
    /// Always one of HTTP.
    pub url: String,
    pub is_new: bool,
}

#[derive(Clone, Debug)]
pub struct Status {
    pub state: PullRequestState,
    /// The last commit.
    pub head: String,
    /// Those of `head`: the latest of each name, in the order of their names.
    pub checks: Vec<CheckRun>,
}

/// Awaits a method that all three forges have.
macro_rules! on_forge {
    ($forge:ident.$method:ident($($argument:expr),*)) => {{
        let api = &mut $forge.api;
        let repository = $forge.repository.as_str();
        match $forge.kind {
            ForgeKind::Github => Github { api, repository }.$method($($argument),*).await,
            ForgeKind::Gitlab => Gitlab { api, repository }.$method($($argument),*).await,
            ForgeKind::Gitea => Gitea { api, repository }.$method($($argument),*).await,
        }
    }};
}

impl Forge {
    /// `repository` is the clone URL. `credential` is a token, or `user:password`.
    pub fn new(
        kind: ForgeKind,
        repository: &str,
        credential: &str,
        dialer: Arc<Dialer>,
    ) -> Result<Self, Error> {
        let address = Address::parse(kind, repository)?;
        let credential = Credential::parse(kind, credential)?;
        Ok(Self {
            api: Api::new(kind, address.api_root, credential, dialer),
            kind,
            repository: address.repository,
        })
    }

    /// Whether it answers, and shows the repository to the credential.
    pub async fn probe(&mut self) -> Result<(), Error> {
        let _: serde::de::IgnoredAny = self.api.get(&self.repository).await?;
        Ok(())
    }

    /// If the branch already has an open pull request, returns that one unchanged.
    pub async fn open(&mut self, new: &NewPullRequest) -> Result<Opened, Error> {
        if let Some(found) = on_forge!(self.find_open(&new.branch))? {
            return Ok(found);
        }
        match on_forge!(self.create(new)) {
            // Each forge has its own words for a duplicate, so look again after any refusal.
            Err(failure) if failure.is_refusal() => match on_forge!(self.find_open(&new.branch))? {
                Some(found) => Ok(found),
                None => Err(failure.error),
            },
            created => Ok(created?),
        }
    }

    /// Changes only the fields that are given. A new title keeps the draft state.
    pub async fn update(&mut self, number: u64, change: &Change) -> Result<(), Error> {
        Ok(on_forge!(self.update(number, change))?)
    }

    /// Checks of a kind that the credential may not read are left out.
    pub async fn status(&mut self, number: u64) -> Result<Status, Error> {
        Ok(on_forge!(self.status(number))?)
    }

    /// Every published comment, oldest first: those of the conversation, those on lines, and the
    /// texts of reviews that are not dismissed. Resolved threads are left out, except on GitHub,
    /// whose REST API does not tell.
    pub async fn comments(&mut self, number: u64) -> Result<Vec<Comment>, Error> {
        let dated = on_forge!(self.comments(number))?;
        Ok(comments::oldest_first(dated))
    }

    /// Whether this is a person who can write to the repository.
    ///
    /// Gitea hides an organization's other teams from most of its members. Where that leaves the
    /// answer open, this is [`Error::Refused`] for the one login, and will stay so.
    pub async fn is_writer(&mut self, login: &str) -> Result<bool, Error> {
        // In a URL, these would name another path however they are escaped.
        if matches!(login, "" | "." | "..") {
            return Ok(false);
        }
        Ok(on_forge!(self.is_writer(login))?)
    }

    /// The last `bytes` of the check's log as plain text, or else what the forge says of the check.
    pub async fn log_tail(&mut self, check: &CheckRun, bytes: usize) -> Result<String, Error> {
        let log = match self.read_log(check, bytes).await {
            Ok(log) => log,
            Err(failure) if failure.is_refusal() => String::new(),
            Err(failure) => return Err(failure.error),
        };
        let log = log::up_to_last_error(&log);
        let text = if log.trim().is_empty() {
            &check.summary
        } else {
            &log
        };
        let masked = self.api.mask(text);
        Ok(log::last_bytes(masked.trim(), bytes).to_owned())
    }

    pub async fn comment(&mut self, number: u64, body: &str) -> Result<(), Error> {
        Ok(on_forge!(self.comment(number, body))?)
    }

    async fn read_log(&mut self, check: &CheckRun, bytes: usize) -> Result<String, Failure> {
        let path = match &check.log {
            checks::Log::None => None,
            checks::Log::At(path) => Some(path.clone()),
            checks::Log::OfGiteaJob { commit, page } => {
                let mut gitea = Gitea {
                    api: &mut self.api,
                    repository: &self.repository,
                };
                gitea.find_log(commit, page).await?
            }
        };
        let mut tail = Tail::new(bytes);
        if let Some(path) = path {
            self.api.download(&path, &mut tail).await?;
        }
        Ok(tail.into_text())
    }
}

impl Opened {
    fn at(number: u64, url: &str, is_new: bool) -> Result<Self, Failure> {
        let Some(url) = web_url(url) else {
            return Err(Failure::refused(
                "the forge gave the pull request a URL that is not one of HTTP",
            ));
        };
        Ok(Self {
            number,
            url,
            is_new,
        })
    }
}
