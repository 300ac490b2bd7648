//! A session's folder with the sandbox around it, and all that can be done to its files.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use daybook_domain::{ChunkId, SandboxKind, Skipped};
use daybook_sandbox::{Env, Jail, Process};
use serde::de::DeserializeOwned;
use tempfile::TempPath;

use crate::{
    confined_dir::ConfinedDir,
    folder::Folder,
    git_identity::GitIdentity,
    helper_client::{HelperCall, Reply},
    layout::{HOME, TMP, WORK},
    project::{self, ProjectPrograms},
    protocol::{FileJob, Request, Tree},
    remote::Remote,
    tracker_client::{ChunkStore, TrackerProcess},
    tracker_protocol::{FolderState, RestoreCause, Setup},
};

/// Where bubblewrap shows the folder: the same path on every machine, as some programs need.
const FIXED_ROOT: &str = "/session";
/// A shared directory's changes are kept only for diffs, which show far less than this.
const SHARED_BYTES: u64 = 64 * 1024 * 1024;
const HISTORY_BYTES: u64 = 16 * 1024 * 1024 * 1024;
/// The limit for a job that writes nothing after its answer.
const NO_ATTACHMENT: u64 = 1;

pub struct Workspace {
    folder: Arc<Folder>,
    dir: Arc<ConfinedDir>,
    root: PathBuf,
    jail: Jail,
    tree: Tree,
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

/// A commit that is ready to be pushed.
pub struct Commit {
    pub id: String,
    /// A pack of its whole history.
    pack: File,
}

impl Workspace {
    /// Lets `jail` write to the folder. The working directory is a private one, until
    /// [`Self::use_shared_directory`], [`Self::use_clone`] or [`Self::clone_from`] is called.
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

    /// Works in the clone that the folder already has, which began at the commit `base`.
    pub fn use_clone(&mut self, base: String) {
        let repository = self.folder.repository();
        self.jail.read.push(repository.clone());
        self.tree = Tree::Clone { base, repository };
        // A run that was killed may have left it, and git would refuse to work.
        self.dir.remove(&Path::new(WORK).join(".git/index.lock"));
    }

    /// Whether the folder has the repository that a clone borrows from. One of 0.1.0 does not.
    pub fn has_repository(&self) -> bool {
        self.folder.repository().exists()
    }

    /// Fetches that repository, and returns the commit to begin at. `base` is the one to go back to
    /// for a session that has run before: its ref may have moved since, or it may be gone.
    pub async fn fetch_repository(
        &self,
        remote: &mut Remote,
        git_ref: Option<&str>,
        base: Option<&str>,
    ) -> Result<String> {
        let repository = self.folder.repository();
        let fetched = remote.clone_bare(&repository, git_ref, base).await;
        if fetched.is_err() {
            std::fs::remove_dir_all(repository).ok();
        }
        fetched
    }

    /// Clones into the empty working directory.
    pub async fn clone_from(
        &mut self,
        mut remote: Remote,
        git_ref: Option<&str>,
        base: Option<&str>,
    ) -> Result<()> {
        let base = self.fetch_repository(&mut remote, git_ref, base).await?;
        let work = self.folder.inside().join(WORK);
        remote
            .check_out(&self.folder.repository(), &work, git_ref, &base)
            .await?;
        self.use_clone(base);
        Ok(())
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

    pub fn set_git_identity(&self, identity: &GitIdentity) -> io::Result<()> {
        let gitconfig = Path::new(HOME).join(".gitconfig");
        self.dir
            .write(&gitconfig, identity.to_gitconfig().as_bytes())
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
        let project = match self.tree {
            Tree::Shared => ConfinedDir::open(&self.jail.cwd)?,
            Tree::Private | Tree::Clone { .. } => self.dir.subfolder(WORK)?,
        };
        Ok(project::find(&project, wanted))
    }

    /// Notes what a shared directory holds, for later diffs.
    pub async fn take_baseline(&self) -> Result<()> {
        self.run_helper::<()>(FileJob::Baseline, None).await?;
        Ok(())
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

    /// Commits what is uncommitted, inside the sandbox.
    pub async fn commit(&self, message: String) -> Result<Commit> {
        let reply = self.run_helper(FileJob::Commit { message }, None).await?;
        Ok(Commit {
            id: reply.answer,
            pack: reply.attachment,
        })
    }

    /// Pushes from a copy whose git configuration nothing in the sandbox can have changed.
    pub async fn push(&self, remote: Remote, commit: Commit, branch: &str) -> Result<()> {
        let scratch = tempfile::tempdir_in(self.folder.path())?;
        remote
            .push(scratch.path(), commit.pack, &commit.id, branch)
            .await
    }

    async fn run_helper<T: DeserializeOwned>(
        &self,
        job: FileJob,
        input: Option<File>,
    ) -> Result<Reply<T>> {
        let attachment_limit = match &job {
            FileJob::Commit { .. } => HISTORY_BYTES,
            FileJob::Baseline | FileJob::UnpackOldArchive { .. } => NO_ATTACHMENT,
        };
        let call = HelperCall {
            request: Request {
                root: self.root.clone(),
                job,
            },
            input,
            attachment_limit,
            timeout: self.timeout,
        };
        call.run(&self.jail, self.folder.path()).await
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
