//! `daybook doctor`: checks each link from this command to an agent, and names the fix for one that is broken.

use std::{process::ExitCode, time::Duration};

use anyhow::Result;
use daybook_api::{Code, Paging, action::ListRunners};
use daybook_domain::{AdapterInfo, Runner, SandboxKind, name_of};
use serde::Serialize;

use crate::{remote::Connection, terminal};

#[derive(Serialize)]
struct Finding {
    check: String,
    state: State,
    detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Ok,
    /// Daybook works without it.
    Warning,
    Problem,
}

pub async fn run(connection: &Connection) -> Result<ExitCode> {
    let mut findings = Vec::new();
    examine(connection, &mut |check, state, detail| {
        findings.push(Finding {
            check: check.into(),
            state,
            detail,
        });
    })
    .await;
    let rows: Vec<_> = findings
        .iter()
        .map(serde_json::to_value)
        .collect::<Result<_, _>>()?;
    terminal::out(&if connection.json {
        daybook_domain::to_json(&rows) + "\n"
    } else {
        terminal::table(&rows, &["check", "state", "detail"])
    });
    Ok(
        if findings
            .iter()
            .any(|finding| finding.state == State::Problem)
        {
            ExitCode::FAILURE
        } else {
            ExitCode::SUCCESS
        },
    )
}

/// It stops at a problem that hides all that lies behind it.
async fn examine(connection: &Connection, find: &mut impl FnMut(&str, State, String)) {
    let client = match connection.open() {
        Ok(remote) => remote.client.retry_timeout(Duration::ZERO),
        Err(error) => return find("gateway", State::Problem, format!("{error:#}")),
    };
    match client.unready().await {
        Err(error) => {
            return find(
                "gateway",
                State::Problem,
                format!("{error}; start it, or correct DAYBOOK_URL or the context"),
            );
        }
        Ok(Some(wanting)) => {
            let fix = "start it, and check the gateway's DAYBOOK_DATABASE_URL and DAYBOOK_NATS_URL";
            return find("gateway", State::Problem, format!("{wanting}; {fix}"));
        }
        Ok(None) => find(
            "gateway",
            State::Ok,
            format!("{} reaches Postgres and NATS", client.url()),
        ),
    }
    let runners = match client
        .call::<ListRunners>(&Paging {
            cursor: None,
            limit: Some(1_000),
        })
        .await
    {
        Ok(page) => page.items,
        Err(error) if matches!(error.code(), Some(Code::Unauthenticated | Code::Forbidden)) => {
            return find(
                "token",
                State::Problem,
                format!("{error}; an admin can make one with `daybook tokens create`"),
            );
        }
        Err(error) => return find("token", State::Problem, error.to_string()),
    };
    find("token", State::Ok, "accepted".into());
    if runners.is_empty() {
        let fix = "start `daybook projector` and `daybook runner`, and see that the tenant is granted the runner's pool";
        return find(
            "runners",
            State::Problem,
            format!("no heartbeat is being recorded; {fix}"),
        );
    }
    examine_runners(runners, find);
}

fn examine_runners(runners: Vec<Runner>, find: &mut impl FnMut(&str, State, String)) {
    let free: u32 = runners
        .iter()
        .filter(|runner| !runner.draining)
        .map(|runner| runner.max_runs.saturating_sub(runner.busy_runs))
        .sum();
    match free {
        0 => find(
            "runners",
            State::Warning,
            "every slot is busy; add a runner, or raise runner.max_runs".into(),
        ),
        _ => find(
            "runners",
            State::Ok,
            format!(
                "{} live, with {free} free slots, heard by a projector",
                runners.len()
            ),
        ),
    }
    for runner in &runners {
        if let Some(fault) = runner.faults.first() {
            find(
                "runners",
                State::Warning,
                format!("{}: {}", runner.id, fault.reason),
            );
        }
        match runner
            .adapters
            .first()
            .and_then(|info| info.sandboxes.first())
        {
            Some(SandboxKind::None) | None => {
                let fix = "install bubblewrap or use a kernel with Landlock, and put \"none\" last in runner.sandboxes";
                find(
                    "sandbox",
                    State::Warning,
                    format!("{} runs agents unconfined; {fix}", runner.id),
                );
            }
            Some(kind) => find(
                "sandbox",
                State::Ok,
                format!("{} on {}", name_of(kind), runner.id),
            ),
        }
    }
    let mut missing = runners[0].missing.clone();
    for info in AdapterInfo::common(runners) {
        missing.remove(&info.adapter);
        find(
            &format!("adapter {}", info.adapter),
            State::Ok,
            "offered".into(),
        );
    }
    missing
        .into_iter()
        .for_each(|(adapter, remedy)| find(&format!("adapter {adapter}"), State::Warning, remedy));
}
