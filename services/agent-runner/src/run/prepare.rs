//! Gets a run's workspace ready: the folder that the session's last run left here, or else a new
//! one that is cloned, set up and restored.

use std::{io::Seek, path::Path, sync::Arc};

use anyhow::{Context, Result, anyhow, bail};
use daybook_bus::BlobKind;
use daybook_domain::{BlobId, Files, Report, ShellRan, limit};
use daybook_sandbox::{Jail, PROXY_VARIABLES, inherited};
use daybook_workspace::{Folder, GitIdentity, Workspace};
use url::Url;

use super::{context::RunContext, jobs, keys, remote};
use crate::uplink::RunStore;

pub async fn workspace(run: &RunContext, folder: Arc<Folder>) -> Result<Workspace> {
    let past_run = run.assignment.past_run.as_ref();
    let kept = folder.label().filter(|label| Some(&label.run) == past_run);
    match &kept {
        Some(label) => folder.set_label(&run.label(label.base.clone(), false))?,
        None => folder.make_empty().await?,
    }

    let mut workspace = Workspace::open(
        folder.clone(),
        session_jail(run)?,
        run.config().setup_timeout,
    )?;
    if let Files::Directory { root } = &run.settings().files {
        let directory = run
            .resolve_local_path(Path::new(root))
            .map_err(|why| anyhow!("{root} {why}"))?;
        workspace.use_shared_directory(&directory, root)?;
    }
    keys::load_and_mask(run).await?;

    match kept {
        Some(label) => {
            if let Files::Clone { .. } = run.settings().files {
                workspace.use_clone(label.base.unwrap_or_default());
            }
        }
        None => {
            fill(run, &mut workspace).await?;
            folder.set_label(&run.label(workspace.base(), false))?;
        }
    }
    Ok(workspace)
}

/// What the agent and shell commands may reach, besides the workspace.
fn session_jail(run: &RunContext) -> Result<Jail> {
    let mut jail = run.new_jail()?;
    for (name, proxy) in inherited(&PROXY_VARIABLES) {
        let has_password = Url::parse(&proxy).is_ok_and(|url| url.password().is_some());
        if !has_password || run.is_local_user() {
            jail.env.insert(name, proxy);
        }
    }
    if let Some(adapter) = run.adapter() {
        jail.read.extend_from_slice(&adapter.read);
    }
    Ok(jail)
}

/// Makes the files anew: a clone and its setup, and then the checkpoint over them.
async fn fill(run: &RunContext, workspace: &mut Workspace) -> Result<()> {
    // Commits need an author. On their own machine, that is the user.
    let author = if run.is_local_user() {
        GitIdentity::of_user().await
    } else {
        GitIdentity::default()
    };
    workspace.set_git_identity(&author)?;

    let files = &run.settings().files;
    if let Files::Clone { git, setup } = files {
        let remote = remote::open(run, git).await?;
        let base = run.saved_notes().base;
        workspace
            .clone_from(remote, git.git_ref.as_deref(), base.as_deref())
            .await?;
        if let Some(command) = setup {
            run_setup(run, workspace, command).await?;
        }
    }

    if let Some(checkpoint) = &run.assignment.checkpoint
        && let Some(archive) = &checkpoint.archive
    {
        // A failure here fails the start, and leaves the checkpoint for the next try. Going on
        // would replace it.
        restore(&run.store, workspace, archive).await?;
    } else if matches!(files, Files::Directory { .. })
        && let Err(error) = workspace.take_baseline().await
    {
        tracing::warn!(%error, "the directory has no baseline to diff against");
    }
    Ok(())
}

async fn run_setup(run: &RunContext, workspace: &Workspace, command: &str) -> Result<()> {
    let output = jobs::shell(workspace, &run.masker, command, run.config().setup_timeout).await?;
    let failed = output.is_error;
    let stderr_end = limit::last_chars(output.stderr.trim(), limit::PREVIEW_CHARS).to_owned();
    run.outbox.push(Report::ShellRan(ShellRan {
        job_id: None,
        command: command.into(),
        output,
    }));
    if failed {
        bail!("the workspace's setup failed: {stderr_end}");
    }
    Ok(())
}

async fn restore(store: &RunStore, workspace: &Workspace, archive: &BlobId) -> Result<()> {
    let mut file = tokio::fs::File::from_std(workspace.temp_file()?);
    store
        .download(BlobKind::Checkpoint, archive, &mut file)
        .await?;
    let mut file = file.into_std().await;
    file.rewind()?;
    workspace
        .restore(file)
        .await
        .context("cannot restore the checkpoint")
}
