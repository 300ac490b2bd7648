//! An exclusive runner has its container to itself, and lends all of it to one run at a time.

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use daybook_domain::SandboxKind;
use daybook_sandbox::{Jail, adopt_orphans, kill_leftovers, remove_shared_memory};
use daybook_workspace::remove_own_entries;

pub const TMP: &str = "/tmp";
const SCRATCH_FOLDERS: [&str; 3] = [TMP, "/dev/shm", "/dev/mqueue"];

/// `own_paths` are what the runner needs, and no run may read or lose.
pub async fn begin(own_paths: impl Iterator<Item = &Path>) -> Result<()> {
    for path in own_paths.filter_map(|path| path.canonicalize().ok()) {
        for folder in scratch_folders() {
            ensure!(
                !path.starts_with(&folder),
                "runner.exclusive gives {} to each run and then wipes it, so {} cannot be in it",
                folder.display(),
                path.display()
            );
        }
    }
    adopt_orphans()?;
    wipe().await.context("cannot wipe what an earlier run left")
}

/// bubblewrap gives a run its own.
pub fn lend_scratch_folders(jail: &mut Jail) {
    if jail.kind != SandboxKind::Bubblewrap {
        for folder in scratch_folders() {
            jail.allow_writing(&folder);
        }
        jail.env.insert("TMPDIR".into(), TMP.into());
    }
}

/// Leaves nothing of a run for the next to find, outside the folder that is hidden from it.
pub async fn wipe() -> io::Result<()> {
    tokio::task::spawn_blocking(|| {
        // Before Linux 6.12, a program can outlive its shim by killing it.
        kill_leftovers();
        wipe_files()
    })
    .await?
}

pub fn wipe_files() -> io::Result<()> {
    remove_shared_memory();
    for folder in scratch_folders() {
        remove_own_entries(&folder)?;
    }
    Ok(())
}

fn scratch_folders() -> impl Iterator<Item = PathBuf> {
    let real = |folder| Path::new(folder).canonicalize().ok();
    SCRATCH_FOLDERS.into_iter().filter_map(real)
}
