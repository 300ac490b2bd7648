//! Shell commands and pushes, which need the session's files but not its agent.

use daybook_sandbox::{Env, Process};
use std::{sync::Arc, time::Duration};

use anyhow::Result;
use daybook_domain::{
    Job, JobFailed, JobId, Report, ShellOutput, ShellRan, WorkspacePushed,
    limit::{self, SHELL_OUTPUT_BYTES},
};
use daybook_workspace::CommitSpec;

use super::{context::RunContext, prepare::Prepared, remote::RunRemotes};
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
    let result = try_execute(&run, &prepared, job_id, job).await;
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
    run: &Arc<RunContext>,
    prepared: &Prepared,
    job_id: JobId,
    job: Job,
) -> Result<Report> {
    let workspace = &prepared.workspace;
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
        Job::Push {
            branch,
            message,
            author,
        } => {
            let spec = CommitSpec {
                message,
                trailer: format!("Daybook-Session: {}", run.handle.session.id),
                author,
                from_setup: prepared.checkpointer.files_from_setup().await,
            };
            let remotes = RunRemotes::load(run).await?;
            let push = workspace.push(&branch, spec, &remotes.settings, &remotes);
            let mut pushed = Box::pin(push).await?;
            for skipped in &mut pushed.skipped {
                skipped.path = run.masker.mask(&skipped.path);
            }
            Ok(Report::Pushed(WorkspacePushed {
                job_id,
                branch,
                commit: pushed.commit,
                skipped: pushed.skipped,
                submodules: pushed.submodules,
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
