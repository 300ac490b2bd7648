//! GitLab, where a pull request is a merge request.

use chrono::{DateTime, Utc};
use daybook_domain::{CheckState, Comment, PullRequestState};
use hyper::Method;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use crate::{
    Change, CheckRun, NewPullRequest, Opened, Status,
    address::escape,
    checks::{Log, latest_of_each_name},
    comments::Dated,
    draft::DraftMarks,
    error::{Failure, if_allowed, if_found},
    http::Api,
};

const DRAFT: DraftMarks = DraftMarks(&["Draft:", "[Draft]", "(Draft)"]);
/// The lowest role that can push.
const DEVELOPER: u32 = 30;

/// Writes name the project by its id, since after a rename its path is good only for reads.
pub struct Gitlab<'a> {
    pub api: &'a mut Api,
    pub repository: &'a str,
}

impl Gitlab<'_> {
    pub async fn find_open(&mut self, branch: &str) -> Result<Option<Opened>, Failure> {
        let path = format!(
            "{}/merge_requests?state=opened&source_branch={}",
            self.repository,
            escape(branch)
        );
        for request in self.api.list::<MergeRequest>(&path).await? {
            let is_from_here = request.source_project_id == Some(request.project_id);
            if is_from_here && request.source_branch == branch {
                return Opened::at(request.iid, &request.web_url, false).map(Some);
            }
        }
        Ok(None)
    }

    pub async fn create(&mut self, new: &NewPullRequest) -> Result<Opened, Failure> {
        let project: Project = self.api.get(self.repository).await?;
        let body = json!({
            "source_branch": new.branch,
            "target_branch": new.base.as_ref().or(project.default_branch.as_ref()),
            "title": DRAFT.title(&new.title, new.draft),
            "description": without_quick_actions(&new.body),
        });
        let path = format!("projects/{}/merge_requests", project.id);
        let request: MergeRequest = self.api.write(Method::POST, &path, body).await?;
        Opened::at(request.iid, &request.web_url, true)
    }

    pub async fn update(&mut self, number: u64, change: &Change) -> Result<(), Failure> {
        let request = self.merge_request(number).await?;
        let title = DRAFT.changed_title(&request.title, change);
        if title.is_none() && change.body.is_none() && change.base.is_none() {
            return Ok(());
        }
        let body = json!({
            "title": title,
            "description": change.body.as_deref().map(without_quick_actions),
            "target_branch": change.base,
        });
        let path = format!("projects/{}/merge_requests/{number}", request.project_id);
        let _: IgnoredAny = self.api.write(Method::PUT, &path, body).await?;
        Ok(())
    }

    pub async fn status(&mut self, number: u64) -> Result<Status, Failure> {
        let request = self.merge_request(number).await?;
        let head = request.sha.unwrap_or_default();
        let mut checks = Vec::new();
        if let Some(pipeline) = request.head_pipeline
            && self.is_pipeline_of(&pipeline, &head).await?
        {
            checks = self.checks(pipeline).await?;
        }
        let state = match request.state.as_str() {
            "merged" => PullRequestState::Merged,
            "closed" => PullRequestState::Closed,
            // Also `locked`, which it is during a merge that may yet fail.
            _ => PullRequestState::Open,
        };
        Ok(Status {
            state,
            head,
            checks,
        })
    }

    pub async fn comments(&mut self, number: u64) -> Result<Vec<Dated>, Failure> {
        let path = format!("{}/merge_requests/{number}/discussions", self.repository);
        let discussions: Vec<Discussion> = self.api.list(&path).await?;
        let notes = discussions.into_iter().flat_map(|thread| thread.notes);
        let heard = notes.filter(|note| !note.system && note.resolved != Some(true));
        Ok(heard.map(Note::dated).collect())
    }

    pub async fn is_writer(&mut self, login: &str) -> Result<bool, Failure> {
        let path = format!("users?username={}", escape(login));
        let users: Vec<User> = self.api.get(&path).await?;
        let Some(user) = users
            .iter()
            .find(|user| user.username.eq_ignore_ascii_case(login))
        else {
            return Ok(false);
        };
        let path = format!("{}/members/all/{}", self.repository, user.id);
        let Some(member) = if_found(self.api.get::<Member>(&path).await)? else {
            return Ok(false);
        };
        let is_active =
            member.state == "active" && member.membership_state.as_deref() != Some("awaiting");
        if !is_active || member.access_level < DEVELOPER {
            return Ok(false);
        }
        let profile: Profile = self.api.get(&format!("users/{}", user.id)).await?;
        Ok(profile.bot != Some(true))
    }

    pub async fn comment(&mut self, number: u64, body: &str) -> Result<(), Failure> {
        let project: Project = self.api.get(self.repository).await?;
        let path = format!("projects/{}/merge_requests/{number}/notes", project.id);
        let body = json!({"body": without_quick_actions(body)});
        let _: IgnoredAny = self.api.write(Method::POST, &path, body).await?;
        Ok(())
    }

    async fn merge_request(&mut self, number: u64) -> Result<MergeRequest, Failure> {
        let path = format!("{}/merge_requests/{number}", self.repository);
        self.api.get(&path).await
    }

    /// Just after a push, the request may still name the pipeline of the commit before. And a
    /// pipeline for merged results runs on a merge of the head, not on the head itself.
    async fn is_pipeline_of(&mut self, pipeline: &Pipeline, head: &str) -> Result<bool, Failure> {
        if pipeline.sha == head {
            return Ok(true);
        }
        let commit = escape(&pipeline.sha);
        let path = format!("{}/repository/commits/{commit}", self.repository);
        let commit = if_allowed(self.api.get::<Commit>(&path).await)?;
        let parents = commit.map(|commit| commit.parent_ids).unwrap_or_default();
        Ok(matches!(parents.as_slice(), [_, merged] if merged == head))
    }

    async fn checks(&mut self, pipeline: Pipeline) -> Result<Vec<CheckRun>, Failure> {
        let pipeline_path = format!("{}/pipelines/{}", self.repository, pipeline.id);
        let mut checks = self.jobs(&format!("{pipeline_path}/jobs")).await?;
        for job in &mut checks {
            job.log = Log::At(format!("{}/jobs/{}/trace", self.repository, job.id));
        }
        // The jobs that start other pipelines.
        checks.extend(self.jobs(&format!("{pipeline_path}/bridges")).await?);
        // What other services report, and the jobs again.
        let statuses = format!(
            "{}/repository/commits/{}/statuses?ref={}&pipeline_id={}",
            self.repository,
            escape(&pipeline.sha),
            escape(&pipeline.reference),
            pipeline.id
        );
        checks.extend(self.jobs(&statuses).await?);
        // With an error in its configuration, a pipeline fails and has no job.
        if checks.is_empty() {
            let whole = CheckRun::new(pipeline.id, "pipeline".into(), state_of(&pipeline.status));
            let whole = whole.with_url(pipeline.web_url.as_deref());
            checks.push(whole.with_summary([pipeline.yaml_errors]));
        }
        Ok(latest_of_each_name(checks))
    }

    async fn jobs(&mut self, path: &str) -> Result<Vec<CheckRun>, Failure> {
        let jobs = if_allowed(self.api.list::<Job>(path).await)?.unwrap_or_default();
        Ok(jobs.into_iter().map(Job::into_check).collect())
    }
}

/// GitLab carries out a line such as `/merge` with the credential's rights. After a backslash it is
/// text, and shows the same.
fn without_quick_actions(text: &str) -> String {
    let mut safe = String::new();
    // GitLab drops carriage returns before it looks.
    for line in text.replace('\r', "").split_inclusive('\n') {
        let command = line.trim_start();
        let word = command.split_whitespace().next().unwrap_or_default();
        let is_command = word.strip_prefix('/').is_some_and(|name| {
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_')
        });
        // An indented one counts only where GitLab trims the text, at its start.
        if is_command && (line.starts_with('/') || safe.trim().is_empty()) {
            safe.push('\\');
            safe.push_str(command);
        } else {
            safe.push_str(line);
        }
    }
    safe
}

fn state_of(status: &str) -> CheckState {
    match status {
        "success" => CheckState::Passed,
        "failed" => CheckState::Failed,
        "canceled" | "canceling" | "skipped" | "manual" => CheckState::Skipped,
        _ => CheckState::Pending,
    }
}

#[derive(Deserialize)]
struct Project {
    id: u64,
    default_branch: Option<String>,
}

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    project_id: u64,
    source_project_id: Option<u64>,
    source_branch: String,
    title: String,
    state: String,
    web_url: String,
    sha: Option<String>,
    head_pipeline: Option<Pipeline>,
}

#[derive(Deserialize)]
struct Pipeline {
    id: u64,
    sha: String,
    #[serde(rename = "ref")]
    reference: String,
    status: String,
    web_url: Option<String>,
    yaml_errors: Option<String>,
}

#[derive(Deserialize)]
struct Commit {
    parent_ids: Vec<String>,
}

/// A job, or a commit's status.
#[derive(Deserialize)]
struct Job {
    id: u64,
    name: String,
    status: String,
    allow_failure: Option<bool>,
    web_url: Option<String>,
    target_url: Option<String>,
    failure_reason: Option<String>,
    description: Option<String>,
}

impl Job {
    fn into_check(self) -> CheckRun {
        let state = match state_of(&self.status) {
            CheckState::Failed if self.allow_failure == Some(true) => CheckState::Skipped,
            state => state,
        };
        CheckRun::new(self.id, self.name, state)
            .with_url(self.web_url.or(self.target_url).as_deref())
            .with_summary([self.description, self.failure_reason])
    }
}

#[derive(Deserialize)]
struct Discussion {
    notes: Vec<Note>,
}

#[derive(Deserialize)]
struct Note {
    id: u64,
    author: User,
    body: Option<String>,
    created_at: DateTime<Utc>,
    system: bool,
    resolved: Option<bool>,
    position: Option<Position>,
}

#[derive(Default, Deserialize)]
struct Position {
    new_path: Option<String>,
    old_path: Option<String>,
    new_line: Option<u32>,
    old_line: Option<u32>,
}

impl Note {
    fn dated(self) -> Dated {
        let position = self.position.unwrap_or_default();
        Dated {
            at: self.created_at,
            comment: Comment {
                id: format!("note-{}", self.id),
                author: self.author.username,
                body: self.body.unwrap_or_default(),
                path: position.new_path.or(position.old_path),
                line: position.new_line.or(position.old_line),
                // An approval is a system note, with no text of its author's.
                approves: false,
            },
        }
    }
}

#[derive(Deserialize)]
struct User {
    id: u64,
    username: String,
}

#[derive(Deserialize)]
struct Profile {
    bot: Option<bool>,
}

#[derive(Deserialize)]
struct Member {
    access_level: u32,
    /// That of the account.
    state: String,
    membership_state: Option<String>,
}
