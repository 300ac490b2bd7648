//! Shell commands and pushes, which need the session's files but not its agent.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use daybook_domain::{
    Files, Job, JobFailed, JobId, Report, ShellOutput, ShellRan, WorkspacePushed, limit,
};

use super::place::Place;
use crate::{files::FileJob, remote::Remote};

/// Of stdout, and again of stderr, so that both fit in one event.
const OUTPUT_BYTES: usize = 112 * 1024;
const HISTORY_BYTES: u64 = 16 * 1024 * 1024 * 1024;

pub async fn run(place: Arc<Place>, job_id: JobId, job: Job) -> Report {
    let done = match job {
        Job::Shell {
            command,
            timeout_ms,
        } => shell(&place, &command, Duration::from_millis(timeout_ms))
            .await
            .map(|output| {
                Report::ShellRan(ShellRan {
                    job_id: Some(job_id),
                    command: place.masker().text(&command),
                    output,
                })
            }),
        Job::Push { branch, message } => push(&place, &branch, message).await.map(|commit| {
            Report::Pushed(WorkspacePushed {
                job_id,
                branch,
                commit,
            })
        }),
    };
    done.unwrap_or_else(|error| {
        Report::JobFailed(JobFailed {
            job_id,
            error: place.supplier.run.stderr.brief(&format!("{error:#}")),
        })
    })
}

/// The command gets the sandbox's clean environment, without the agent's keys.
pub async fn shell(place: &Place, command: &str, timeout: Duration) -> Result<ShellOutput> {
    let process = place
        .jail
        .spawn(["/bin/sh", "-c", command].map(String::from).into())?;
    // More is read than is kept, so that the cut cannot fall inside a secret before it is masked.
    let ended = process.capture(2 * OUTPUT_BYTES, timeout).await;
    let mut truncated = false;
    let [stdout, mut stderr] = [ended.stdout, ended.stderr].map(|bytes| {
        let text = place.masker().text(&String::from_utf8_lossy(&bytes));
        let (kept, whole) = limit::fitting(&text, OUTPUT_BYTES);
        truncated |= !whole;
        kept.to_owned()
    });
    if ended.code.is_none() {
        stderr += &format!("\ndaybook: stopped after {} ms", timeout.as_millis());
    }
    Ok(ShellOutput {
        stdout,
        stderr,
        exit_code: ended.code,
        is_error: ended.code != Some(0),
        truncated,
    })
}

/// The commit is made inside the sandbox, and pushed from a copy that the agent cannot configure.
async fn push(place: &Place, branch: &str, message: String) -> Result<String> {
    let Files::Clone { git, .. } = &place.assignment.settings.files else {
        bail!("the session has no git workspace")
    };
    let (commit, pack): (String, _) = place
        .on_files(FileJob::Commit { message }, None, HISTORY_BYTES)
        .await
        .context("cannot commit")?;
    let scratch = tempfile::tempdir_in(place.folder.path())?;
    Remote::new(&place.supplier, git, place.jail.kind)
        .await?
        .push(scratch.path(), pack, &commit, branch)
        .await?;
    Ok(commit)
}
