//! `daybook doctor`: checks each part between this command and an agent, and names the fix for one
//! that is broken.

use std::{process::ExitCode, time::Duration};

use daybook_api::{Code, Paging, action::ListRunners};
use daybook_client::Client;
use daybook_domain::{AdapterInfo, Runner, SandboxKind, name_of, to_json};
use serde::Serialize;

use crate::{remote::Connection, table, terminal};

#[derive(Serialize)]
struct Finding {
    check: String,
    detail: String,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Ok,
    /// Daybook works without it.
    Warning,
    Problem,
}

pub async fn run(connection: &Connection) -> ExitCode {
    let mut findings = Vec::new();
    if let Err(problem) = check_all(connection, &mut findings).await {
        findings.push(problem);
    }
    if connection.json {
        terminal::line(to_json(&findings));
    } else {
        terminal::out(&table::rows(&findings, &["check", "state", "detail"]));
    }
    if findings
        .iter()
        .any(|finding| finding.state == State::Problem)
    {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    }
}

impl Finding {
    fn new(state: State, check: &str, detail: impl Into<String>) -> Self {
        Self {
            check: check.into(),
            detail: detail.into(),
            state,
        }
    }
}

/// Stops at the first problem and returns it, since nothing behind it can be checked.
async fn check_all(connection: &Connection, findings: &mut Vec<Finding>) -> Result<(), Finding> {
    let client = match connection.open() {
        Ok(remote) => remote.client.retry_timeout(Duration::ZERO),
        Err(error) => {
            return Err(Finding::new(
                State::Problem,
                "gateway",
                format!("{error:#}"),
            ));
        }
    };
    findings.push(check_gateway(&client).await?);
    findings.push(check_projector(&client, "writes").await?);
    // Sessions go on without these.
    for check in ["publishing", "objects"] {
        let (Ok(finding) | Err(finding)) = check_projector(&client, check).await;
        findings.push(finding);
    }
    let mut runners = list_runners(&client).await?;
    findings.push(Finding::new(State::Ok, "token", "accepted"));
    let listed = runners.len();
    for runner in &runners {
        if let Some(why) = &runner.refusal {
            let detail = format!("{} ({}) gets no work: {why}", runner.id, runner.version);
            findings.push(Finding::new(State::Problem, "runners", detail));
        }
    }
    runners.retain(|runner| runner.refusal.is_none());
    if listed > 0 && runners.is_empty() {
        return Err(Finding::new(
            State::Problem,
            "runners",
            "none can take work",
        ));
    }
    findings.push(check_capacity(&runners)?);
    for runner in &runners {
        if let Some(fault) = runner.faults.first() {
            let detail = format!("{}: {}", runner.id, fault.reason);
            findings.push(Finding::new(State::Warning, "runners", detail));
        }
        findings.push(check_sandbox(runner));
    }
    findings.extend(check_adapters(runners));
    Ok(())
}

async fn check_gateway(client: &Client) -> Result<Finding, Finding> {
    let problem = match client.unready("connections").await {
        Ok(None) => {
            let detail = format!("{} reaches Postgres and NATS", client.url());
            return Ok(Finding::new(State::Ok, "gateway", detail));
        }
        Ok(Some(reason)) => format!(
            "{reason}; start it, and check the gateway's DAYBOOK_DATABASE_URL and DAYBOOK_NATS_URL"
        ),
        Err(error) => format!("{error}; start it, or correct DAYBOOK_URL or the context"),
    };
    Err(Finding::new(State::Problem, "gateway", problem))
}

async fn check_projector(client: &Client, check: &str) -> Result<Finding, Finding> {
    let problem = match client.unready(check).await {
        Ok(None) => return Ok(Finding::new(State::Ok, check, "working")),
        Ok(Some(reason)) => {
            format!("{reason}; `daybook projector` must run, and its log says more")
        }
        Err(error) => error.to_string(),
    };
    Err(Finding::new(State::Problem, check, problem))
}

/// This is the first call that needs the token, so it checks that too.
async fn list_runners(client: &Client) -> Result<Vec<Runner>, Finding> {
    let all = Paging {
        cursor: None,
        limit: Some(1_000),
    };
    let problem = match client.call::<ListRunners>(&all).await {
        Ok(page) => return Ok(page.items),
        Err(error) if matches!(error.code(), Some(Code::Unauthenticated | Code::Forbidden)) => {
            format!("{error}; an admin can make one with `daybook tokens create`")
        }
        Err(error) => error.to_string(),
    };
    Err(Finding::new(State::Problem, "token", problem))
}

fn check_capacity(runners: &[Runner]) -> Result<Finding, Finding> {
    if runners.is_empty() {
        let problem = "no heartbeat is being recorded; start `daybook projector` and \
                       `daybook runner`, and see that the tenant is granted the runner's pool";
        return Err(Finding::new(State::Problem, "runners", problem));
    }
    let free: u32 = runners
        .iter()
        .filter(|runner| !runner.draining)
        .map(|runner| runner.max_runs.saturating_sub(runner.busy_runs))
        .sum();
    if free == 0 {
        let detail = "every slot is busy; add a runner, or raise runner.max_runs";
        return Ok(Finding::new(State::Warning, "runners", detail));
    }
    let live = runners.len();
    let detail = format!("{live} live, with {free} free slots, heard by a projector");
    Ok(Finding::new(State::Ok, "runners", detail))
}

fn check_sandbox(runner: &Runner) -> Finding {
    let id = &runner.id;
    let first_adapter = runner.adapters.first();
    match first_adapter.and_then(|adapter| adapter.sandboxes.first()) {
        Some(SandboxKind::None) | None => {
            let detail = format!(
                "{id} runs agents unconfined, and so only with an `open` network; install \
                 bubblewrap or use Linux 5.19 or later with Landlock, and put \"none\" last in \
                 runner.sandboxes"
            );
            Finding::new(State::Warning, "sandbox", detail)
        }
        Some(kind) if !runner.sandbox_gaps.is_empty() => {
            let gaps = runner.sandbox_gaps.join(". ");
            let detail = format!("{} on {id}: {gaps}", name_of(kind));
            Finding::new(State::Warning, "sandbox", detail)
        }
        Some(kind) => Finding::new(State::Ok, "sandbox", format!("{} on {id}", name_of(kind))),
    }
}

/// There must be at least one runner.
fn check_adapters(runners: Vec<Runner>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut missing = runners[0].missing.clone();
    for offered in AdapterInfo::common(runners) {
        missing.remove(&offered.adapter);
        let check = format!("adapter {}", offered.adapter);
        findings.push(Finding::new(State::Ok, &check, "offered"));
    }
    for (adapter, remedy) in missing {
        let check = format!("adapter {adapter}");
        findings.push(Finding::new(State::Warning, &check, remedy));
    }
    findings
}
