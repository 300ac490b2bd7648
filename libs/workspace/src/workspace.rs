//! A session's folder with the sandbox around it, and all that can be done to its files.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Write},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use daybook_domain::{Author, ChunkId, SandboxKind, Skipped};
use daybook_sandbox::{Env, Jail, Process};
use serde::de::DeserializeOwned;
use tempfile::TempPath;

use crate::{
    checkout::Checkout,
    confined_dir::ConfinedDir,
    folder::Folder,
    git_config::GitConfig,
    helper_client,
    layout::{HOME, REPOSITORY, TMP, WORK},
    origin::Origin,
    project::{self, ProjectPrograms},
    protocol::{FileJob, Request, Tree},
    tracker_client::{ChunkStore, TrackerProcess},
    tracker_protocol::{FolderState, RestoreCause, Setup},
    tree::remove_own_entries,
    users_git::UsersGit,
};

/// Where bubblewrap shows the folder: the same path on every machine, as some programs need.
const FIXED_ROOT: &str = "/session";
/// A shared directory's changes are kept only for diffs, which show far less than this.
const SHARED_BYTES: u64 = 64 * 1024 * 1024;
/// In the folder, where the sandbox can read them and not change them.
const GIT_CONFIG: &str = "gitconfig";
const UPSTREAM: &str = "upstream";

pub struct Workspace {
    pub(crate) folder: Arc<Folder>,
    dir: Arc<ConfinedDir>,
    root: PathBuf,
    jail: Jail,
    tree: Tree,
    git_config: GitConfig,
    /// The one that a shared directory is in, if the sandbox has all of it.
    checkout: Option<Checkout>,
    /// Those of HOME and the working directory, when it was opened.
    inodes: [Option<u64>; 2],
    /// For each job of the files helper.
    timeout: Duration,
    /// A short name for the folder's temporary files. It goes when this is dropped.
    _tmp_link: Option<TempPath>,
}

/// What checkpoints hold besides the working directory, and how much.
#[derive(Clone, Default)]
pub struct Tracked {
    /// Paths under HOME to keep, and to leave out of those.
    pub state: Vec<String>,
    pub except: Vec<String>,
    pub max_bytes: u64,
    pub restore: RestoreCause,
}

impl Workspace {
    /// Lets `jail` write to the folder. The working directory is a private one, until
    /// [`Self::use_shared_directory`] or [`Self::use_clone`] is called.
    pub fn open(folder: Arc<Folder>, mut jail: Jail, timeout: Duration) -> Result<Self> {
        let inside = folder.inside();
        let root = match jail.kind {
            SandboxKind::Bubblewrap => PathBuf::from(FIXED_ROOT),
            SandboxKind::Landlock | SandboxKind::None => inside.clone(),
        };
        jail.allow_writing_at(&inside, &root);
        jail.cwd = root.join(WORK);
        let home = root.join(HOME).to_string_lossy().into_owned();
        jail.env.insert("HOME".into(), home);
        let mut tmp_link = None;
        if !jail.env.contains_key("TMPDIR") {
            let tmp = root.join(TMP);
            tmp_link = short_link_to(&tmp);
            let short = tmp_link.as_deref().unwrap_or(&tmp).to_string_lossy();
            jail.env.insert("TMPDIR".into(), short.into_owned());
        }
        let dir = Arc::new(ConfinedDir::open(&inside)?);
        Ok(Self {
            inodes: [HOME, WORK].map(|name| dir.inode_of_directory(name)),
            dir,
            folder,
            root,
            jail,
            _tmp_link: tmp_link,
            tree: Tree::Private,
            git_config: GitConfig::with_defaults(),
            checkout: None,
            timeout,
        })
    }

    /// Works in a directory of the machine. Errors call it by `name`, the path that was asked for.
    pub fn use_shared_directory(&mut self, directory: &Path, name: &str) -> Result<()> {
        ensure!(
            directory.is_dir(),
            "{name} is not a directory on the runner"
        );
        ensure!(
            self.jail.can_keep_secrets_in(directory),
            "{name} holds the runner's configuration or credentials; move them out"
        );
        self.jail.allow_writing(directory);
        self.jail.cwd = directory.into();
        self.tree = Tree::Shared;
        Ok(())
    }

    /// Opens the whole checkout around a shared directory, since git changes files all over it.
    pub fn use_checkout(&mut self, checkout: Checkout) {
        let folders = [&checkout.top, &checkout.repository];
        if !folders
            .iter()
            .all(|folder| self.jail.can_keep_secrets_in(folder))
        {
            return;
        }
        for folder in folders {
            self.jail.widen_writing(folder);
        }
        self.checkout = Some(checkout);
    }

    /// Shows the files that the user's git settings name. The key for signing stays outside, so
    /// commits are made without it.
    pub fn show_users_git(&mut self, own: &UsersGit) {
        self.jail.read.extend_from_slice(&own.paths);
        let env = &mut self.jail.env;
        for (place, key) in own.signing.iter().enumerate() {
            env.insert("GIT_CONFIG_COUNT".into(), (place + 1).to_string());
            env.insert(format!("GIT_CONFIG_KEY_{place}"), key.clone());
            env.insert(format!("GIT_CONFIG_VALUE_{place}"), "false".into());
        }
    }

    /// What the folder's base was made from. A folder of 0.1.0 has none.
    pub fn origin(&self) -> Option<Origin> {
        Origin::read(&self.folder.repository()).ok()
    }

    /// Works in a clone of the folder's base, which the folder has or is about to get.
    pub fn use_clone(&mut self, origin: &Origin) {
        let repository = self.root.with_file_name(REPOSITORY);
        self.jail
            .allow_reading_at(&self.folder.repository(), &repository);
        let base = origin.commit().into();
        self.tree = Tree::Clone { base, repository };
        // A run that was killed may have left it, and git would refuse to work.
        self.dir.remove(&Path::new(WORK).join(".git/index.lock"));
    }

    /// `before` is what the working directory was checked out from, unless it is empty.
    pub async fn check_out(&mut self, before: Option<Origin>) -> Result<()> {
        self.inodes = [HOME, WORK].map(|name| self.dir.inode_of_directory(name));
        self.run_helper(FileJob::CheckOut { before }, None).await
    }

    /// Where the sandbox can read a copy of the upstream, once one is put there.
    pub fn share_upstream(&mut self) -> io::Result<PathBuf> {
        let folder = self.folder.path().join(UPSTREAM);
        std::fs::create_dir_all(&folder)?;
        self.jail.read.push(folder.clone());
        Ok(folder.join("copy.git"))
    }

    pub fn set_git_config(&mut self, config: &GitConfig) -> io::Result<()> {
        let path = self.write_git_config(config)?;
        self.git_config = config.clone();
        self.jail.env.insert(
            "GIT_CONFIG_SYSTEM".into(),
            path.to_string_lossy().into_owned(),
        );
        self.jail.read.push(path);
        Ok(())
    }

    /// Commits are this person's from now on. With none, they are as they were at first.
    pub fn credit(&self, author: Option<&Author>) -> io::Result<()> {
        let mut config = self.git_config.clone();
        if let Some(author) = author {
            config.set_author(author);
        }
        self.write_git_config(&config).map(drop)
    }

    /// Padded and written in place, which works on a full disk and shows in a live sandbox.
    fn write_git_config(&self, config: &GitConfig) -> io::Result<PathBuf> {
        const PAGE_BYTES: usize = 4_096;
        let path = self.folder.path().join(GIT_CONFIG);
        let text = config.to_file();
        let mut file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)?;
        let width = text.len().next_multiple_of(PAGE_BYTES);
        file.write_all((text.clone() + &" ".repeat(width - text.len())).as_bytes())?;
        file.set_len(width as u64)?;
        Ok(path)
    }

    /// The path of a file that holds one of `secrets`.
    pub async fn find_secret(&self, secrets: Vec<String>) -> Result<Option<String>> {
        self.run_helper(FileJob::FindSecret { secrets }, None).await
    }

    /// Removes what `setup` left in TMPDIR, which is no part of its result.
    pub fn clear_tmp(&self) -> io::Result<()> {
        self.folder.repair()?;
        remove_own_entries(&self.folder.inside().join(TMP))
    }

    /// False once HOME or the working directory is removed, replaced or locked. What runs there
    /// can then do no more.
    pub fn is_intact(&self) -> bool {
        self.inodes == [HOME, WORK].map(|name| self.dir.inode_of_directory(name))
    }

    /// For small reads and writes from outside the sandbox.
    pub fn dir(&self) -> &Arc<ConfinedDir> {
        &self.dir
    }

    /// The path of [`Self::dir`], as the sandbox shows it.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The working directory, as the sandbox shows it.
    pub fn cwd(&self) -> &Path {
        &self.jail.cwd
    }

    pub fn jail(&self) -> &Jail {
        &self.jail
    }

    /// For a clone, the commit that the session began at.
    pub fn base(&self) -> Option<String> {
        match &self.tree {
            Tree::Clone { base, .. } => Some(base.clone()),
            Tree::Private | Tree::Shared => None,
        }
    }

    /// A file that the sandbox cannot reach, on the same disk as the folder.
    pub fn temp_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(self.folder.path())
    }

    /// Starts a command, such as a clone's setup, with `env` added to the sandbox's own.
    pub fn shell(&self, command: &str, env: Env) -> Result<Process> {
        let mut jail = self.jail.clone();
        jail.env.extend(env);
        jail.spawn(vec!["/bin/sh".into(), "-c".into(), command.into()])
    }

    /// Those of `wanted` that the working directory has. See [`project::find`].
    pub fn project_programs(
        &self,
        wanted: &BTreeMap<String, Vec<String>>,
    ) -> io::Result<ProjectPrograms> {
        if !matches!(self.tree, Tree::Shared) {
            return Ok(project::find(
                &self.dir.subfolder(WORK)?,
                Path::new(""),
                wanted,
            ));
        }
        let top = match &self.checkout {
            // A bare repository can have its worktrees inside it.
            Some(checkout) if checkout.top.starts_with(&checkout.repository) => {
                &checkout.repository
            }
            Some(checkout) => &checkout.top,
            None => &self.jail.cwd,
        };
        let below = self.jail.cwd.strip_prefix(top).map_err(io::Error::other)?;
        Ok(project::find(&ConfinedDir::open(top)?, below, wanted))
    }

    pub(crate) fn working_dir(&self) -> io::Result<ConfinedDir> {
        match self.tree {
            Tree::Shared => ConfinedDir::open(&self.jail.cwd),
            Tree::Private | Tree::Clone { .. } => self.dir.subfolder(WORK),
        }
    }

    /// Notes what a shared directory holds, for later diffs.
    pub async fn take_baseline(&self) -> Result<()> {
        let top = match &self.checkout {
            Some(checkout) => checkout.top.clone(),
            None => self.jail.cwd.clone(),
        };
        self.run_helper::<()>(FileJob::Baseline { top }, None)
            .await?;
        Ok(())
    }

    /// Of a clone, as text to compare. `None` if git cannot list them.
    pub async fn refs(&self) -> Option<Vec<String>> {
        self.run_helper(FileJob::ListRefs, None).await.ok()
    }

    /// Starts a tracker. `manifest` is that of the session's last checkpoint. With
    /// [`FolderState::ToRestore`] it returns once the files are restored, with those that are not.
    pub async fn track(
        &self,
        tracked: Tracked,
        manifest: Option<ChunkId>,
        folder: FolderState,
        store: &impl ChunkStore,
    ) -> Result<(TrackerProcess, Vec<Skipped>)> {
        let max_bytes = match self.tree {
            Tree::Shared => tracked.max_bytes.min(SHARED_BYTES),
            Tree::Private | Tree::Clone { .. } => tracked.max_bytes,
        };
        let setup = Setup {
            root: self.root.clone(),
            work: self.jail.cwd.clone(),
            tree: self.tree.clone(),
            state: tracked.state,
            except: tracked.except,
            max_bytes,
            manifest,
            folder,
            restore: tracked.restore,
        };
        let mut jail = self.jail.clone();
        jail.cwd = "/".into();
        // It does no harm without a lease, and suspended it would seem to hang.
        jail.lease = None;
        TrackerProcess::open(&jail, setup, store).await
    }

    /// Unpacks a checkpoint of 0.1.0 over a new folder or a new clone.
    pub async fn unpack_old_archive(&self, archive: File, with_git: bool) -> Result<()> {
        self.run_helper::<()>(FileJob::UnpackOldArchive { with_git }, Some(archive))
            .await?;
        Ok(())
    }

    pub(crate) async fn run_helper<T: DeserializeOwned>(
        &self,
        job: FileJob,
        input: Option<File>,
    ) -> Result<T> {
        let request = Request {
            root: self.root.clone(),
            job,
        };
        Box::pin(helper_client::call(
            &self.jail,
            &request,
            input,
            self.timeout,
        ))
        .await
    }
}

/// A socket's path has room for 107 bytes, and programs put theirs a few folders below TMPDIR.
/// `None` if `folder` is short enough itself, or `/tmp` cannot be written.
fn short_link_to(folder: &Path) -> Option<TempPath> {
    const SHORT_BYTES: usize = 20;
    if folder.as_os_str().len() <= SHORT_BYTES {
        return None;
    }
    let mut builder = tempfile::Builder::new();
    let link = builder
        .prefix("dbk-")
        .make_in("/tmp", |link| symlink(folder, link));
    Some(link.ok()?.into_temp_path())
}
