//! The result of `setup` on a clean checkout, with what it wrote under HOME.
//!
//! An entry has the *original*, which is copied before any agent starts, and a *spare* copy of
//! that. A session takes the spare by renaming it, and the next is made in the background.

use std::{
    fs, io,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Result, ensure};
use daybook_domain::{TenantId, WorkspaceId};
use daybook_sandbox::{Env, Jail};
use serde::Serialize;

use super::{Cache, Fetched};
use crate::{
    Folder,
    git_config::{LFS_FILTER, has_lfs},
    layout::WORK,
    locks::Locked,
    origin::Origin,
    tree::remove_tree,
};

const ORIGINAL: &str = "original";
const SPARE: &str = "spare";
/// Where a copy is until it is whole.
const DRAFT: &str = "draft";
/// `setup` may depend on the world outside the repository too.
const LIFETIME: Duration = Duration::from_hours(24);
const COPY_TIMEOUT: Duration = Duration::from_mins(20);
/// So that the copy does not slow the start of the session that took the last one.
const SPARE_DELAY: Duration = Duration::from_millis(700);

/// All that must be the same for a result to be reused, but for the files.
#[derive(Clone, Serialize)]
pub struct Recipe {
    pub tenant: TenantId,
    pub workspace: Option<WorkspaceId>,
    pub setup: Option<String>,
    /// With its secrets filled in. Only a hash of the recipe is stored.
    pub env: Env,
    /// Where the sandbox shows the session's folder, if the result may name that.
    pub root: Option<String>,
}

impl Cache {
    /// Moves a result into the empty `folder`, and returns what it was checked out from. `jail` has
    /// nothing writable, and no network.
    pub async fn take_prepared(
        self: &Arc<Self>,
        recipe: &Recipe,
        fetched: &Fetched,
        folder: &Folder,
        jail: &Jail,
    ) -> Option<Origin> {
        let versions = [Some(fetched.origin.commit()), fetched.inputs.as_deref()];
        for version in versions.into_iter().flatten() {
            let key = key_of(recipe, &fetched.origin, version);
            if !self.path_of(&key).exists() {
                continue;
            }
            let entry = self.lock(&key).await;
            match take_spare(&entry, folder, jail).await {
                Ok(origin) => {
                    self.note_used(&entry);
                    self.make_spare_later(entry, jail.clone());
                    return Some(origin);
                }
                Err(_) => {
                    self.remove(&entry).await;
                    folder.empty_inside().ok()?;
                }
            }
        }
        None
    }

    /// Copies what `folder` has now. Nothing may be running in it.
    pub async fn keep_prepared(
        self: &Arc<Self>,
        recipe: &Recipe,
        fetched: &Fetched,
        folder: &Folder,
        jail: &Jail,
    ) -> Result<()> {
        let origin = &fetched.origin;
        let inputs = fetched.inputs.as_deref().filter(|_| origin.is_default);
        let version = inputs.unwrap_or(origin.commit());
        let entry = self.lock(&key_of(recipe, origin, version)).await;
        self.remove(&entry).await;
        let (original, spare) = (entry.path.join(ORIGINAL), entry.path.join(SPARE));
        let inside = folder.inside();
        let copied = tokio::try_join!(
            copy(&inside, &original, jail),
            copy_for_use(&inside, &spare, jail)
        );
        if let Err(error) = copied.and_then(|_| origin.write(&entry.path)) {
            self.remove(&entry).await;
            return Err(error);
        }
        self.note_used(&entry);
        drop(entry);
        let cache = self.clone();
        self.background.spawn(async move { cache.trim().await });
        Ok(())
    }

    /// A session that needs the entry meanwhile makes the spare itself, or waits for it.
    fn make_spare_later(self: &Arc<Self>, entry: Locked, jail: Jail) {
        let path = entry.path.clone();
        let cache = self.clone();
        self.background.spawn(async move {
            drop(entry);
            tokio::time::sleep(SPARE_DELAY).await;
            let entry = cache.locks.lock(path).await;
            // If this fails, the next session finds no spare and tries again.
            make_spare(&entry, &jail).await.ok();
            cache.forget_size(&entry.path);
        });
    }
}

/// A checkout can move to another commit only if it has the same submodules.
fn key_of<'a>(recipe: &'a Recipe, origin: &Origin, version: &'a str) -> impl Serialize + use<'a> {
    let mut layout = Vec::new();
    for (place, repository) in origin.repositories.iter().enumerate() {
        let paths = (origin.work_path(place).to_owned(), origin.git_path(place));
        layout.push((repository.url.clone(), repository.uses_lfs, paths));
    }
    ("prepared", recipe, layout, version)
}

async fn take_spare(entry: &Locked, folder: &Folder, jail: &Jail) -> Result<Origin> {
    let origin = Origin::read(&entry.path)?;
    let made_at = Origin::written_at(&entry.path)?;
    let age = SystemTime::now().duration_since(made_at)?;
    ensure!(age < LIFETIME, "it is too old");
    make_spare(entry, jail).await?;
    // Under another name first, so that a crash leaves no half of a spare.
    let taken = entry.path.join(DRAFT);
    fs::rename(entry.path.join(SPARE), &taken)?;
    move_entries(&taken, &folder.inside())?;
    Ok(origin)
}

async fn make_spare(entry: &Locked, jail: &Jail) -> Result<()> {
    let (draft, spare) = (entry.path.join(DRAFT), entry.path.join(SPARE));
    remove_tree(&draft).ok();
    let original = entry.path.join(ORIGINAL);
    if !spare.exists() {
        ensure!(original.exists(), "it is gone");
        copy_for_use(&original, &draft, jail).await?;
        fs::rename(draft, spare)?;
    }
    Ok(())
}

/// `cp` keeps links, modes and times, and shares blocks where the file system can. It is confined,
/// since `setup` made these files.
async fn copy(from: &Path, to: &Path, jail: &Jail) -> Result<()> {
    fs::create_dir_all(to)?;
    let mut jail = jail.clone();
    jail.read.push(from.into());
    jail.allow_writing(to);
    let (from, to) = (from.join("."), to.to_string_lossy());
    run(&jail, &["nice", "cp", "-a", &from.to_string_lossy(), &to]).await
}

/// Git takes every copied file for a changed one, and would read them all at each `git status`.
async fn copy_for_use(from: &Path, to: &Path, jail: &Jail) -> Result<()> {
    copy(from, to, jail).await?;
    let mut jail = jail.clone();
    jail.allow_writing(to);
    jail.cwd = to.join(WORK);
    let filter = LFS_FILTER.map(|(key, value)| format!("{key}={value}"));
    let mut command = vec![
        "nice",
        "git",
        "-c",
        "core.fsmonitor=false",
        "-c",
        "core.hooksPath=/dev/null",
    ];
    for setting in filter.iter().filter(|_| has_lfs()) {
        command.extend(["-c", setting]);
    }
    command.extend(["update-index", "-q", "--ignore-submodules", "--refresh"]);
    // It only saves time later.
    run(&jail, &command).await.ok();
    Ok(())
}

async fn run(jail: &Jail, command: &[&str]) -> Result<()> {
    let process = jail.spawn(command.iter().map(ToString::to_string).collect())?;
    let ended = process.capture(1_000, COPY_TIMEOUT).await;
    ensure!(
        ended.code == Some(0),
        "{}",
        String::from_utf8_lossy(&ended.stderr).trim()
    );
    Ok(())
}

/// Each replaces the empty folder of its name.
fn move_entries(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        fs::rename(entry.path(), to.join(entry.file_name()))?;
    }
    fs::remove_dir(from)
}
