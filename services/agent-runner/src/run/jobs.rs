//! Shell commands and pushes, which need the session's files but not its agent.

use daybook_sandbox::{Env, Process};
use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use daybook_domain::{
    Files, Job, JobFailed, JobId, Report, ShellOutput, ShellRan, WorkspacePushed,
    limit::{self, SHELL_OUTPUT_BYTES},
};
use daybook_workspace::Workspace;

use super::{context::RunContext, prepare::Prepared, remote};
use crate::{
    mask::Masker,
    memory::{self, MemoryWatch},
};

/// Returns the report of how the job ended, once what it changed is saved.
pub async fn execute(
    run: Arc<RunContext>,
    prepared: Arc<Prepared>,
    job_id: JobId,
    job: Job,
) -> Report {
    let result = try_execute(&run, &prepared.workspace, job_id, job).await;
    prepared.checkpointer.save().await.ok();
    match result {
        Ok(report) => report,
        Err(error) => Report::JobFailed(JobFailed {
            job_id,
            error: run.masker.mask_and_shorten(&format!("{error:#}")),
        }),
    }
}

async fn try_execute(
    run: &RunContext,
    workspace: &Workspace,
    job_id: JobId,
    job: Job,
) -> Result<Report> {
    match job {
        Job::Shell {
            command,
            timeout_ms,
        } => {
            let timeout = Duration::from_millis(timeout_ms);
            // It gets the sandbox's clean environment, without the agent's keys.
            let shell = workspace.shell(&command, Env::new())?;
            let output = output_of(shell, &run.masker, timeout).await;
            Ok(Report::ShellRan(ShellRan {
                job_id: Some(job_id),
                command: run.masker.mask(&command),
                output,
            }))
        }
        Job::Push { branch, message } => {
            let commit = push(run, workspace, &branch, message).await?;
            Ok(Report::Pushed(WorkspacePushed {
                job_id,
                branch,
                commit,
            }))
        }
    }
}

pub async fn output_of(shell: Process, masker: &Masker, timeout: Duration) -> ShellOutput {
    let memory = MemoryWatch::begin();
    // More is read than is kept, so that the cut cannot fall inside a secret before it is masked.
    let ended = shell.capture(2 * SHELL_OUTPUT_BYTES, timeout).await;
    let stdout = masker.mask(&String::from_utf8_lossy(&ended.stdout));
    let stderr = masker.mask(&String::from_utf8_lossy(&ended.stderr));
    let (stdout, is_all_stdout) = limit::fitting(&stdout, SHELL_OUTPUT_BYTES);
    let (stderr, is_all_stderr) = limit::fitting(&stderr, SHELL_OUTPUT_BYTES);

    let mut stderr = stderr.to_owned();
    if ended.code.is_none() {
        stderr += &format!("\ndaybook: stopped after {} ms", timeout.as_millis());
    }
    if ended.code.is_some_and(|status| memory.explains(status)) {
        stderr += &format!("\ndaybook: {}", memory::KILLED);
    }
    ShellOutput {
        stdout: stdout.to_owned(),
        stderr,
        exit_code: ended.code,
        is_error: ended.code != Some(0),
        truncated: !is_all_stdout || !is_all_stderr,
    }
}

/// Returns the commit that was pushed.
async fn push(
    run: &RunContext,
    workspace: &Workspace,
    branch: &str,
    message: String,
) -> Result<String> {
    let Files::Clone(clone) = &run.settings().files else {
        bail!("the session has no git workspace")
    };
    let commit = workspace.commit(message).await.context("cannot commit")?;
    let commit_id = commit.id.clone();
    let remote = remote::open(run, &clone.git).await?;
    workspace.push(remote, commit, branch).await?;
    Ok(commit_id)
}
