//! Shell commands, pushes and writes, which need the session's files but not its agent.

use daybook_sandbox::{Env, Process};
use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use daybook_domain::{
    FilePath, FileWritten, Job, JobFailed, JobId, PushPurpose, Report, ShellOutput, ShellRan,
    Skipped, WorkspacePushed,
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
    let is_saved_here = matches!(job, Job::Shell { .. } | Job::Push { .. });
    let result = try_execute(&run, &prepared, job_id, job).await;
    if is_saved_here {
        prepared.checkpointer.save().await.ok();
    }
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
        // Any other is ended by the agent's start.
        Job::ListOptions {} => bail!("the project needs an approval first; send it a prompt"),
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
            contributors,
            purpose,
        } => {
            let spec = CommitSpec {
                message,
                trailer: format!("Daybook-Session: {}", run.handle.session.id),
                author,
                contributors,
                from_setup: prepared.checkpointer.files_from_setup().await,
            };
            Box::pin(push(run, prepared, job_id, branch, spec, purpose)).await
        }
        Job::OpenFiles {} => {
            prepared.transfers.expect_request();
            Ok(Report::FilesOpened(job_id))
        }
        Job::WriteFile { path, upload } => write_file(run, prepared, job_id, path, &upload).await,
    }
}

async fn push(
    run: &Arc<RunContext>,
    prepared: &Prepared,
    job_id: JobId,
    branch: String,
    spec: CommitSpec,
    purpose: Option<PushPurpose>,
) -> Result<Report> {
    let workspace = &prepared.workspace;
    let _only_push = prepared.pushing.lock().await;
    let remotes = RunRemotes::load(run).await?;
    let settings = &remotes.settings;
    let staged = workspace.stage(&branch, spec, settings, &remotes).await?;
    if purpose == Some(PushPurpose::PullRequest) && staged.is_unchanged() {
        return Ok(Report::NothingToPush(job_id));
    }
    // If this run is lost, the next must have the commit that the remote has. Without a checkpoint,
    // the push is all the more needed.
    prepared.checkpointer.save_and_commit().await.ok();
    let mut pushed = workspace.push(staged, settings, &remotes).await?;
    for skipped in &mut pushed.skipped {
        skipped.path = run.masker.mask(&skipped.path);
    }
    Ok(Report::Pushed(WorkspacePushed {
        job_id,
        branch,
        commit: pushed.commit,
        base: pushed.base,
        skipped: pushed.skipped,
        submodules: pushed.submodules,
    }))
}

async fn write_file(
    run: &RunContext,
    prepared: &Prepared,
    job_id: JobId,
    path: String,
    upload: &str,
) -> Result<Report> {
    let file_path = FilePath::parse(path.as_bytes()).map_err(anyhow::Error::msg)?;
    let placed = prepared.transfers.place(upload, file_path).await;
    let (placed, size) = placed.with_context(|| format!("{path} was not written"))?;
    let saved = prepared.checkpointer.save().await;
    saved.with_context(|| format!("{path} was written"))?;

    let unsaved = if !run.settings().has_own_files() {
        // The directory itself keeps it.
        None
    } else if placed.is_ignored {
        Some("git ignores it".into())
    } else {
        why_skipped(&placed.path, &prepared.checkpointer.skipped())
    };
    Ok(Report::FileWritten(FileWritten {
        job_id,
        path: run.masker.mask(&path),
        size,
        unsaved,
    }))
}

fn why_skipped(path: &Path, skipped: &[Skipped]) -> Option<String> {
    if let Some(own) = skipped
        .iter()
        .find(|skipped| path.starts_with(&skipped.path))
    {
        return Some(own.reason.clone());
    }
    // It stands for the whole directory, or for the paths that the list had no room for.
    let rest = skipped.iter().find(|skipped| skipped.path == ".")?;
    Some(format!(
        "it may be among what was left out ({})",
        rest.reason
    ))
}

pub async fn output_of(shell: Process, masker: &Masker, timeout: Duration) -> ShellOutput {
    let memory = MemoryWatch::begin();
    // More is read than is kept, so that the cut cannot fall inside a secret before it is masked.
    let ended = shell.capture(2 * SHELL_OUTPUT_BYTES, timeout).await;
    let unmasked_stdout = String::from_utf8_lossy(&ended.stdout);
    let unmasked_stderr = String::from_utf8_lossy(&ended.stderr);
    let stdout = masker.mask(&unmasked_stdout);
    let stderr = masker.mask(&unmasked_stderr);
    let masked = stdout != unmasked_stdout || stderr != unmasked_stderr;
    let (stdout, is_all_stdout) = limit::fitting(&stdout, SHELL_OUTPUT_BYTES);
    let (stderr, is_all_stderr) = limit::fitting(&stderr, SHELL_OUTPUT_BYTES);

    let is_whole = !masked && is_all_stderr && ended.stdout.len() <= SHELL_OUTPUT_BYTES;
    let needs_bytes = is_whole && stdout.as_bytes() != ended.stdout;

    let mut stderr = stderr.to_owned();
    if ended.code.is_none() {
        stderr += &format!("\ndaybook: stopped after {} ms", timeout.as_millis());
    }
    if ended.code.is_some_and(|status| memory.explains(status)) {
        stderr += &format!("\ndaybook: {}", memory::KILLED);
    }
    ShellOutput {
        stdout: stdout.to_owned(),
        stdout_base64: needs_bytes.then(|| BASE64_STANDARD.encode(&ended.stdout)),
        masked,
        stderr,
        exit_code: ended.code,
        is_error: ended.code != Some(0),
        truncated: !is_all_stdout || !is_all_stderr,
    }
}
