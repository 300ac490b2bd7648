//! Gets a run's workspace ready: the folder that the session's last run left here, or else a new
//! one that is cloned and set up. Then it restores the checkpoint, if the folder needs it.

use std::{io::Seek, path::Path, sync::Arc};

use anyhow::{Context, Result, anyhow};
use daybook_domain::{BlobId, Files, Skipped};
use daybook_sandbox::Jail;
use daybook_workspace::{
    ATTACHMENTS, Damage, Folder, FolderState, GitConfig, Label, RestoreCause, Tracked, Workspace,
    boot_id,
};

use super::{clone::Cloner, context::RunContext, egress::Egress, keys, surroundings::Surroundings};
use crate::{
    checkpoint::{Checkpointer, Source},
    exclusive,
    transfers::Transfers,
};

pub struct Prepared {
    pub workspace: Arc<Workspace>,
    pub checkpointer: Arc<Checkpointer>,
    pub transfers: Arc<Transfers>,
    pub egress: Egress,
    /// Held during a push. Two would share git's index, and the folder of what is to be sent.
    pub pushing: tokio::sync::Mutex<()>,
    /// The folder's, for as long as the run lasts.
    pub label: Label,
}

/// A folder that the session's last run left.
struct Kept {
    label: Label,
    state: FolderState,
}

pub async fn workspace(run: &Arc<RunContext>, folder: Arc<Folder>) -> Result<Prepared> {
    let checkpoint = run.assignment.checkpoint.as_ref();
    let kept = kept_folder(run, &folder);
    match &kept {
        Some(Kept { label, state }) => {
            // If this run goes no further, the next finds the folder as this one did.
            let needs_restore = *state == FolderState::ToRestore;
            folder.set_label(&Label {
                needs_restore,
                run: run.handle.id.clone(),
                ..label.clone()
            })?;
        }
        None => folder.make_empty().await?,
    }
    let mut surroundings = Surroundings::find(run).await?;
    let mut jail = session_jail(run, surroundings.as_ref())?;
    let (egress, _) = tokio::try_join!(Egress::open(run, &mut jail), keys::load_and_mask(run))?;
    let mut workspace = open(run, folder.clone(), jail)?;
    let cloner = Cloner {
        run,
        folder: &folder,
        egress: &egress,
    };
    let mut lacking = Vec::new();
    let config = git_config(run, surroundings.as_mut(), &mut workspace);
    match (
        &run.settings().files,
        kept.as_ref().map(|kept| &kept.label.base),
    ) {
        (Files::Clone(_), None) => lacking = Box::pin(cloner.fill(&mut workspace, config)).await?,
        (Files::Clone(_), Some(Some(base))) => {
            Box::pin(cloner.reuse(&mut workspace, config, base)).await?;
        }
        _ => workspace.set_git_config(&config)?,
    }
    if let Some(surroundings) = &surroundings {
        surroundings.copy_tool_versions(&workspace);
    }
    let state = match &kept {
        Some(kept) => kept.state,
        None => fill(run, &workspace).await?,
    };

    let workspace = Arc::new(workspace);
    let mut source = source(run, workspace.clone());
    source.tracked.restore = match &kept {
        None => RestoreCause::NewFolder,
        Some(kept) if kept.label.rewound_at != run.assignment.rewound_at => RestoreCause::Rewind,
        Some(_) => RestoreCause::Damage,
    };
    let checkpointer = Checkpointer::new(source, checkpoint.cloned(), state);
    checkpointer.add_missing(lacking);
    if state == FolderState::ToRestore {
        // A failure here fails the start, and leaves the checkpoint for the next try. Going on
        // would replace it.
        checkpointer
            .open()
            .await
            .context("cannot restore the checkpoint")?;
    }
    let has_setup = matches!(&run.settings().files, Files::Clone(clone) if clone.setup.is_some());
    if has_setup && kept.is_none() && checkpoint.is_none_or(|saved| saved.roots().is_empty()) {
        // It reports its own failure, and the session can do without.
        Box::pin(checkpointer.save_after_setup()).await.ok();
    }
    if let (Some(old), Some(new)) = (run.saved_notes().base, workspace.base())
        && old != new
    {
        checkpointer.add_missing([Skipped::base_is_gone(&old, &new)]);
    }
    let has_every_turn =
        kept.is_some_and(|kept| state != FolderState::ToRestore && !kept.label.lacks_turns);
    let label = Label {
        session: run.handle.session.clone(),
        run: run.handle.id.clone(),
        base: workspace.base(),
        saved: false,
        has_left_out: false,
        in_use: true,
        needs_restore: false,
        lacks_turns: !has_every_turn && !run.assignment.lost_turns.is_empty(),
        rewound_at: run.assignment.rewound_at,
        was_staged: folder.is_staged(),
        boot: boot_id(),
    };
    folder.set_label(&label)?;
    Ok(Prepared {
        transfers: Arc::new(Transfers::new(workspace.clone(), run.masker.clone())),
        workspace,
        checkpointer: Arc::new(checkpointer),
        egress,
        pushing: Default::default(),
        label,
    })
}

/// `None` if there is none, or a new one must take its place.
fn kept_folder(run: &RunContext, folder: &Folder) -> Option<Kept> {
    let assignment = &run.assignment;
    let label = folder
        .label()
        .filter(|label| Some(&label.run) == assignment.past_run.as_ref())
        .filter(|label| label.was_staged == folder.is_staged())?;
    let damage = folder.repair().ok()?;
    let is_rewound = label.rewound_at != assignment.rewound_at;
    let has_manifest = assignment
        .checkpoint
        .as_ref()
        .is_some_and(|saved| saved.manifest.is_some());
    let has_other_base = label.base != run.saved_notes().base;
    if damage == Damage::WorkingDirectory || (is_rewound && (!has_manifest || has_other_base)) {
        return None;
    }
    // Unless the folder is known to be newer, the checkpoint is the safer of the two.
    let may_have_lost_writes =
        label.boot.is_some() && label.boot != boot_id() && (label.saved || label.in_use);
    let is_behind = is_rewound || label.needs_restore || damage == Damage::Home;
    let state = if has_manifest && (is_behind || may_have_lost_writes) {
        FolderState::ToRestore
    } else if label.saved {
        FolderState::Saved
    } else {
        FolderState::Unsaved
    };
    Some(Kept { label, state })
}

fn open(run: &RunContext, folder: Arc<Folder>, jail: Jail) -> Result<Workspace> {
    let mut workspace = Workspace::open(folder, jail, run.config().setup_timeout)?;
    if let Files::Directory { root } = &run.settings().files {
        let directory = run
            .resolve_local_path(Path::new(root))
            .map_err(|why| anyhow!("{root} {why}"))?;
        workspace.use_shared_directory(&directory, root)?;
    }
    Ok(workspace)
}

/// What the agent and shell commands may reach, besides the workspace.
fn session_jail(run: &RunContext, surroundings: Option<&Surroundings>) -> Result<Jail> {
    let mut jail = run.new_jail()?;
    if let Some(surroundings) = surroundings {
        surroundings.show_toolchains(run, &mut jail);
    }
    if run.config().exclusive {
        exclusive::lend_scratch_folders(&mut jail);
    }
    if let Some(adapter) = run.adapter() {
        jail.read.extend_from_slice(&adapter.read);
    }
    Ok(jail)
}

fn git_config(
    run: &RunContext,
    surroundings: Option<&mut Surroundings>,
    workspace: &mut Workspace,
) -> GitConfig {
    let mut config = GitConfig::with_defaults();
    if let Some(surroundings) = surroundings {
        surroundings.set_up_git(workspace, &mut config);
    }
    if let Some(author) = &run.settings().author {
        config.set_author(author);
    }
    config
}

/// Brings a new folder or a new clone as far as that goes without the tracker.
async fn fill(run: &RunContext, workspace: &Workspace) -> Result<FolderState> {
    let files = &run.settings().files;
    let base = run.saved_notes().base;
    let checkpoint = run.assignment.checkpoint.as_ref();
    if checkpoint.is_some_and(|saved| saved.manifest.is_some()) {
        return Ok(FolderState::ToRestore);
    }
    if let Some(archive) = checkpoint.and_then(|saved| saved.archive.as_ref()) {
        let with_git = base == workspace.base();
        unpack(run, workspace, archive, with_git)
            .await
            .context("cannot restore the checkpoint")?;
    } else if matches!(files, Files::Directory { .. })
        && let Err(error) = workspace.take_baseline().await
    {
        tracing::warn!(%error, "the directory has no baseline to diff against");
    }
    Ok(FolderState::Unsaved)
}

async fn unpack(
    run: &RunContext,
    workspace: &Workspace,
    archive: &BlobId,
    with_git: bool,
) -> Result<()> {
    let mut file = tokio::fs::File::from_std(workspace.temp_file()?);
    run.store.download_old_archive(archive, &mut file).await?;
    let mut file = file.into_std().await;
    file.rewind()?;
    workspace.unpack_old_archive(file, with_git).await
}

fn source(run: &RunContext, workspace: Arc<Workspace>) -> Source {
    let mut tracked = Tracked {
        max_bytes: run.config().max_checkpoint_bytes,
        state: vec![ATTACHMENTS.into()],
        ..Tracked::default()
    };
    if let Some(adapter) = run.adapter() {
        tracked.state.extend_from_slice(&adapter.state);
        // What the runner itself put there may hold credentials.
        let copied_in = adapter
            .login
            .iter()
            .chain(&adapter.user_files)
            .chain(adapter.files.keys());
        tracked.except = copied_in.cloned().collect();
    }
    Source {
        workspace,
        tracked,
        masker: run.masker.clone(),
        store: run.store.clone(),
        outbox: run.outbox.clone(),
    }
}
