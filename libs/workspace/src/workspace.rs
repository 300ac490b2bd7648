//! A session's folder with the sandbox around it, and all that can be done to its files.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use daybook_domain::{Diff, SandboxKind};
use daybook_sandbox::{Captured, Jail};
use serde::de::DeserializeOwned;

use crate::{
    confined_dir::ConfinedDir,
    folder::Folder,
    git_identity::GitIdentity,
    helper_client::{HelperCall, Reply},
    layout::{HOME, TMP, WORK},
    protocol::{FileJob, Request, SaveSpec, Saved, Tree},
    remote::Remote,
};

/// Where bubblewrap shows the folder: the same path on every machine, as some programs need.
const FIXED_ROOT: &str = "/session";
/// The files decide how long git takes, and one named pipe among them makes that for ever.
const SAVE_TIMEOUT: Duration = Duration::from_secs(90);
const HISTORY_BYTES: u64 = 16 * 1024 * 1024 * 1024;
/// The limit for a job that writes nothing after its answer.
const NO_ATTACHMENT: u64 = 1;

pub struct Workspace {
    folder: Arc<Folder>,
    dir: Arc<ConfinedDir>,
    root: PathBuf,
    jail: Jail,
    tree: Tree,
    /// For each job of the files helper, except saving.
    timeout: Duration,
}

/// The files as they are now.
pub struct Snapshot {
    /// What changed since the session began, or why that is not known.
    pub diff: Result<Diff, String>,
    /// `None` if there is nothing to keep. An error says why the files cannot be saved.
    pub archive: Result<Option<File>, String>,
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
        for (variable, name) in [("HOME", HOME), ("TMPDIR", TMP)] {
            let path = root.join(name).to_string_lossy().into_owned();
            jail.env.insert(variable.into(), path);
        }
        Ok(Self {
            dir: Arc::new(ConfinedDir::open(&inside)?),
            folder,
            root,
            jail,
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
        self.tree = Tree::Clone { base };
    }

    /// Clones into the empty working directory. `base` is the commit to go back to for a session
    /// that has run before: its ref may have moved since.
    pub async fn clone_from(
        &mut self,
        remote: Remote,
        git_ref: Option<&str>,
        base: Option<&str>,
    ) -> Result<()> {
        let work = self.folder.inside().join(WORK);
        let base = remote.clone_into(&work, git_ref, base).await?;
        self.use_clone(base);
        Ok(())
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
            Tree::Clone { base } => Some(base.clone()),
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

    /// Runs a command, such as a clone's setup, and keeps the first `limit` bytes of each stream.
    pub async fn shell(&self, command: &str, limit: usize, timeout: Duration) -> Result<Captured> {
        let process = self
            .jail
            .spawn(vec!["/bin/sh".into(), "-c".into(), command.into()])?;
        Ok(process.capture(limit, timeout).await)
    }

    /// Notes what a shared directory holds, for later diffs.
    pub async fn take_baseline(&self) -> Result<()> {
        self.run_helper::<()>(FileJob::Baseline, None).await?;
        Ok(())
    }

    pub async fn snapshot(&self, spec: SaveSpec) -> Result<Snapshot> {
        let is_private = matches!(self.tree, Tree::Private);
        if is_private && spec.state.is_empty() && self.dir.is_empty(WORK) {
            return Ok(Snapshot {
                diff: Ok(Diff::default()),
                archive: Ok(None),
            });
        }
        let Reply { answer, attachment } = self.run_helper(FileJob::Save(spec), None).await?;
        let Saved { diff, refusal } = answer;
        let archive = match refusal {
            Some(refusal) => Err(refusal),
            None if attachment.metadata()?.len() == 0 => Ok(None),
            None => Ok(Some(attachment)),
        };
        Ok(Snapshot { diff, archive })
    }

    /// Unpacks the archive of a [`Snapshot`] over a new folder or a new clone.
    pub async fn restore(&self, archive: File) -> Result<()> {
        self.run_helper::<()>(FileJob::Restore, Some(archive))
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
        let (timeout, attachment_limit) = match &job {
            // Files may grow while they are packed.
            FileJob::Save(spec) => (SAVE_TIMEOUT, 2 * spec.max_bytes + 4096),
            FileJob::Commit { .. } => (self.timeout, HISTORY_BYTES),
            FileJob::Baseline | FileJob::Restore => (self.timeout, NO_ATTACHMENT),
        };
        let call = HelperCall {
            request: Request {
                root: self.root.clone(),
                tree: self.tree.clone(),
                job,
            },
            input,
            attachment_limit,
            timeout,
        };
        call.run(&self.jail, self.folder.path()).await
    }
}
