//! A commit's checks on GitHub: check runs, the jobs of Actions, and commit statuses.

use std::collections::HashSet;

use daybook_domain::CheckState;
use serde::Deserialize;

use super::Github;
use crate::{
    CheckRun,
    address::escape,
    checks::{Log, latest_of_each_name},
    error::{Failure, if_allowed},
};

impl Github<'_> {
    pub(super) async fn checks(&mut self, commit: &str) -> Result<Vec<CheckRun>, Failure> {
        let of_commit = format!("{}/commits/{}", self.repository, escape(commit));
        let path = format!("{of_commit}/check-runs");
        let runs = self.api.list_within(&path, |page: Runs| page.check_runs);
        let runs = if_allowed(runs.await)?;
        // A fine-grained token cannot read check runs, and they do not name their workflows.
        let needs_jobs = runs.as_deref().is_none_or(has_jobs_of_one_name);
        let mut runs = runs.unwrap_or_default();
        let mut checks = Vec::new();
        if needs_jobs && let Some(jobs) = if_allowed(self.jobs(commit).await)? {
            runs.retain(|run| !run.is_job());
            checks = jobs;
        }
        checks.extend(runs.into_iter().map(|run| run.into_check(self.repository)));

        let path = format!("{of_commit}/status");
        let statuses = self.api.list_within(&path, |page: Statuses| page.statuses);
        let statuses = if_allowed(statuses.await)?.unwrap_or_default();
        checks.extend(statuses.into_iter().map(CommitStatus::into_check));
        Ok(latest_of_each_name(checks))
    }

    /// Each is named as GitHub's own pages do.
    async fn jobs(&mut self, commit: &str) -> Result<Vec<CheckRun>, Failure> {
        let actions = format!("{}/actions", self.repository);
        let path = format!("{actions}/runs?head_sha={}", escape(commit));
        let workflows = self
            .api
            .list_within(&path, |page: Workflows| page.workflow_runs);
        let mut checks = Vec::new();
        for workflow in workflows.await? {
            let path = format!("{actions}/runs/{}/jobs", workflow.id);
            for job in self.api.list_within(&path, |page: Jobs| page.jobs).await? {
                let title = workflow.name.as_deref().unwrap_or_default();
                let name = format!("{title} / {} ({})", job.name, workflow.event);
                let mut check = CheckRun::new(job.id, name, state_of(job.conclusion.as_deref()))
                    .with_url(job.html_url.as_deref());
                check.log = log_of_job(self.repository, job.id);
                checks.push(check);
            }
        }
        Ok(checks)
    }
}

fn has_jobs_of_one_name(runs: &[Run]) -> bool {
    let mut names = HashSet::new();
    let mut jobs = runs.iter().filter(|run| run.is_job());
    jobs.any(|job| !names.insert(&job.name))
}

fn state_of(conclusion: Option<&str>) -> CheckState {
    match conclusion {
        // The second waits for a person.
        None | Some("action_required") => CheckState::Pending,
        Some("success") => CheckState::Passed,
        Some("failure" | "timed_out" | "startup_failure") => CheckState::Failed,
        Some(_) => CheckState::Skipped,
    }
}

fn log_of_job(repository: &str, id: u64) -> Log {
    Log::At(format!("{repository}/actions/jobs/{id}/logs"))
}

#[derive(Deserialize)]
struct Workflows {
    workflow_runs: Vec<Workflow>,
}

#[derive(Deserialize)]
struct Workflow {
    id: u64,
    name: Option<String>,
    event: String,
}

#[derive(Deserialize)]
struct Jobs {
    jobs: Vec<Job>,
}

#[derive(Deserialize)]
struct Job {
    id: u64,
    name: String,
    conclusion: Option<String>,
    html_url: Option<String>,
}

#[derive(Deserialize)]
struct Runs {
    check_runs: Vec<Run>,
}

#[derive(Deserialize)]
struct Run {
    id: u64,
    name: String,
    conclusion: Option<String>,
    html_url: Option<String>,
    output: Output,
    app: Option<App>,
}

#[derive(Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct App {
    slug: Option<String>,
}

impl Run {
    /// A job of Actions has the id of its check run.
    fn is_job(&self) -> bool {
        self.app.as_ref().and_then(|app| app.slug.as_deref()) == Some("github-actions")
    }

    fn into_check(self, repository: &str) -> CheckRun {
        let is_job = self.is_job();
        let mut check = CheckRun::new(self.id, self.name, state_of(self.conclusion.as_deref()))
            .with_url(self.html_url.as_deref())
            .with_summary([self.output.title, self.output.summary, self.output.text]);
        if is_job {
            check.log = log_of_job(repository, self.id);
        }
        check
    }
}

#[derive(Deserialize)]
struct Statuses {
    statuses: Vec<CommitStatus>,
}

#[derive(Deserialize)]
struct CommitStatus {
    id: u64,
    context: String,
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

impl CommitStatus {
    fn into_check(self) -> CheckRun {
        let state = match self.state.as_str() {
            "success" => CheckState::Passed,
            "failure" | "error" => CheckState::Failed,
            _ => CheckState::Pending,
        };
        CheckRun::new(self.id, self.context, state)
            .with_url(self.target_url.as_deref())
            .with_summary([self.description])
    }
}
