//! Gitea, and Forgejo.

mod writers;

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use daybook_domain::{CheckState, Comment, PullRequestState};
use hyper::Method;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use url::Url;

use crate::{
    Change, CheckRun, NewPullRequest, Opened, Status,
    address::escape,
    checks::{Log, latest_of_each_name},
    comments::{Dated, GHOST},
    draft::DraftMarks,
    error::{Failure, if_allowed, if_found},
    http::Api,
};

const DRAFT: DraftMarks = DraftMarks(&["WIP:", "[WIP]"]);

pub struct Gitea<'a> {
    pub api: &'a mut Api,
    pub repository: &'a str,
}

impl Gitea<'_> {
    pub async fn find_open(&mut self, branch: &str) -> Result<Option<Opened>, Failure> {
        // It has no filter for the head.
        let path = format!("{}/pulls?state=open", self.repository);
        for pull in self.api.list::<Option<Pull>>(&path).await? {
            // One whose branches it cannot read is listed as null.
            if let Some(pull) = pull
                && pull.head.repo_id == pull.base.repo_id
                && pull.head.branch == branch
            {
                return Opened::at(pull.number, &pull.html_url, false).map(Some);
            }
        }
        Ok(None)
    }

    pub async fn create(&mut self, new: &NewPullRequest) -> Result<Opened, Failure> {
        let repository: Repository = self.api.get(self.repository).await?;
        let body = json!({
            "head": new.branch,
            "base": new.base.as_ref().unwrap_or(&repository.default_branch),
            "title": DRAFT.title(&new.title, new.draft),
            "body": new.body,
        });
        let path = format!("{}/pulls", self.repository);
        let pull: Pull = self.api.write(Method::POST, &path, body).await?;
        Opened::at(pull.number, &pull.html_url, true)
    }

    pub async fn update(&mut self, number: u64, change: &Change) -> Result<(), Failure> {
        let path = format!("{}/pulls/{number}", self.repository);
        let pull: Pull = self.api.get(&path).await?;
        let title = DRAFT.changed_title(&pull.title, change);
        if title.is_none() && change.body.is_none() && change.base.is_none() {
            return Ok(());
        }
        let body = json!({"title": title, "body": change.body, "base": change.base});
        let _: IgnoredAny = self.api.write(Method::PATCH, &path, body).await?;
        Ok(())
    }

    pub async fn status(&mut self, number: u64) -> Result<Status, Failure> {
        let path = format!("{}/pulls/{number}", self.repository);
        let pull: Pull = self.api.get(&path).await?;
        let head = pull.head.sha;
        let path = format!("{}/commits/{}/status", self.repository, escape(&head));
        let statuses = self
            .api
            .list_within(&path, |page: Statuses| page.statuses.unwrap_or_default());
        let mut checks = Vec::new();
        for status in if_allowed(statuses.await)?.unwrap_or_default() {
            checks.push(status.into_check(&self.api.root, &head));
        }
        let state = match pull.state.as_str() {
            _ if pull.merged => PullRequestState::Merged,
            "closed" => PullRequestState::Closed,
            _ => PullRequestState::Open,
        };
        Ok(Status {
            state,
            head,
            checks: latest_of_each_name(checks),
        })
    }

    pub async fn comments(&mut self, number: u64) -> Result<Vec<Dated>, Failure> {
        // This list has no pages, nor has that of a review's comments.
        let path = format!("{}/issues/{number}/comments", self.repository);
        let conversation: Vec<Note> = self.api.get(&path).await?;
        let mut comments: Vec<Dated> = conversation.into_iter().map(Note::dated).collect();

        let reviews = format!("{}/pulls/{number}/reviews", self.repository);
        for review in self.api.list::<Review>(&reviews).await? {
            if matches!(review.state.as_str(), "PENDING" | "REQUEST_REVIEW") {
                continue;
            }
            let mut on_lines = Vec::new();
            if review.comments_count > 0 {
                let path = format!("{reviews}/{}/comments", review.id);
                on_lines = if_found(self.api.get(&path).await)?.unwrap_or_default();
            }
            if !review.dismissed {
                comments.push(review.dated());
            }
            comments.extend(unresolved(on_lines).into_iter().map(Note::dated));
        }
        Ok(comments)
    }

    pub async fn comment(&mut self, number: u64, body: &str) -> Result<(), Failure> {
        let path = format!("{}/issues/{number}/comments", self.repository);
        let body = json!({"body": body});
        let _: IgnoredAny = self.api.write(Method::POST, &path, body).await?;
        Ok(())
    }

    /// The path of the log of the commit's job that has this page. The numbers in a page's URL are
    /// not the ids that the API takes, and Gitea 1.25 lists runs to the repository's owner alone.
    pub async fn find_log(&mut self, commit: &str, page: &str) -> Result<Option<String>, Failure> {
        let actions = format!("{}/actions", self.repository);
        let path = format!("{actions}/runs?head_sha={}", escape(commit));
        let runs = self.api.list_within(&path, |all: Runs| all.workflow_runs);
        for run in runs.await? {
            if !page.starts_with(&format!("{}/", run.html_url.path())) {
                continue;
            }
            let path = format!("{actions}/runs/{}/jobs", run.id);
            let jobs = self.api.list_within(&path, |all: Jobs| all.jobs).await?;
            let job = jobs.iter().find(|job| job.html_url.path() == page);
            return Ok(job.map(|job| format!("{actions}/jobs/{}/logs", job.id)));
        }
        Ok(None)
    }
}

/// A review's comments on one line are a thread, of which only the first says that it is resolved.
fn unresolved(mut notes: Vec<Note>) -> Vec<Note> {
    let thread_of = |note: &Note| (note.path.clone(), note.position, note.original_position);
    let resolved = notes.iter().filter(|note| note.resolver.is_some());
    let resolved: HashSet<_> = resolved.map(thread_of).collect();
    notes.retain(|note| !resolved.contains(&thread_of(note)));
    // Gitea lists them in no fixed order.
    notes.sort_by_key(|note| note.id);
    notes
}

#[derive(Deserialize)]
struct Repository {
    owner: User,
    default_branch: String,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    html_url: String,
    title: String,
    state: String,
    merged: bool,
    head: Branch,
    base: Branch,
}

#[derive(Deserialize)]
struct Branch {
    #[serde(rename = "ref")]
    branch: String,
    sha: String,
    repo_id: i64,
}

#[derive(Deserialize)]
struct Statuses {
    statuses: Option<Vec<CommitStatus>>,
}

#[derive(Deserialize)]
struct CommitStatus {
    id: u64,
    context: String,
    status: String,
    description: String,
    target_url: String,
}

impl CommitStatus {
    fn into_check(self, api_root: &Url, commit: &str) -> CheckRun {
        // Actions gives a path alone.
        let url = match self.target_url.as_str() {
            path if path.starts_with('/') => api_root.join(path).ok(),
            whole => Url::parse(whole).ok(),
        };
        let job_page = url.as_ref().filter(|url| {
            url.origin() == api_root.origin() && url.path().contains("/actions/runs/")
        });
        let state = match self.status.as_str() {
            "success" => CheckState::Passed,
            // Actions reports that as a failure.
            _ if job_page.is_some() && self.description == "Has been cancelled" => {
                CheckState::Skipped
            }
            "failure" | "error" => CheckState::Failed,
            "warning" | "skipped" => CheckState::Skipped,
            _ => CheckState::Pending,
        };
        let mut check = CheckRun::new(self.id, self.context, state)
            .with_url(url.as_ref().map(Url::as_str))
            .with_summary([Some(self.description)]);
        if let Some(page) = job_page {
            check.log = Log::OfGiteaJob {
                commit: commit.into(),
                page: page.path().into(),
            };
        }
        check
    }
}

#[derive(Deserialize)]
struct Runs {
    workflow_runs: Vec<RunOrJob>,
}

#[derive(Deserialize)]
struct Jobs {
    jobs: Vec<RunOrJob>,
}

#[derive(Deserialize)]
struct RunOrJob {
    id: u64,
    html_url: Url,
}

/// A comment of the conversation, or on a line. Both kinds share one series of ids.
#[derive(Deserialize)]
struct Note {
    id: u64,
    user: Option<User>,
    body: String,
    created_at: DateTime<Utc>,
    resolver: Option<IgnoredAny>,
    path: Option<String>,
    /// The line in the new file, or 0.
    #[serde(default)]
    position: u32,
    /// The line in the old file, or 0.
    #[serde(default)]
    original_position: u32,
}

impl Note {
    fn dated(self) -> Dated {
        let lines = [self.position, self.original_position];
        Dated {
            at: self.created_at,
            comment: Comment {
                id: format!("comment-{}", self.id),
                author: login_of(self.user),
                body: self.body,
                path: self.path,
                line: lines.into_iter().find(|line| *line > 0),
                approves: false,
            },
        }
    }
}

#[derive(Deserialize)]
struct Review {
    id: u64,
    user: Option<User>,
    body: String,
    state: String,
    dismissed: bool,
    comments_count: u32,
    submitted_at: DateTime<Utc>,
}

impl Review {
    fn dated(self) -> Dated {
        Dated {
            at: self.submitted_at,
            comment: Comment {
                id: format!("review-{}", self.id),
                author: login_of(self.user),
                body: self.body,
                path: None,
                line: None,
                approves: self.state == "APPROVED",
            },
        }
    }
}

fn login_of(user: Option<User>) -> String {
    user.map_or(GHOST.into(), |user| user.login)
}
