//! Confines a program to the system's folders and the files that it is given.

mod bubblewrap;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use daybook_domain::SandboxKind;

use crate::{
    exit::{Exit, OnRefused},
    landlock::Rules,
    linux::Guard,
    process::{Env, GUARD_FD, Launch, Lease, Process},
};

/// What one program can reach.
#[derive(Clone)]
pub struct Jail {
    pub kind: SandboxKind,
    pub read: Vec<PathBuf>,
    /// Readable, and under bubblewrap at another path.
    pub(crate) read_elsewhere: Vec<Mount>,
    pub(crate) write: Vec<Mount>,
    /// Kept out of reach even inside `read`.
    pub(crate) hidden: Vec<PathBuf>,
    pub cwd: PathBuf,
    pub env: Env,
    pub lease: Option<Lease>,
    pub(crate) guard: Option<Guard>,
}

#[derive(Clone)]
pub(crate) struct Mount {
    folder: PathBuf,
    /// Where bubblewrap shows it.
    mount_point: PathBuf,
}

impl Jail {
    pub fn spawn(&self, command: Vec<String>) -> Result<Process> {
        for Mount { folder, .. } in &self.write {
            // A program in a folder above this one could have put a link in its place since it was
            // checked.
            ensure!(
                folder.canonicalize().is_ok_and(|real| real == *folder),
                "{} is not a directory",
                folder.display()
            );
        }
        let mut launch = match self.kind {
            SandboxKind::Bubblewrap => Launch {
                command: self.bubblewrap_command(command)?,
                ..Launch::default()
            },
            SandboxKind::Landlock => Launch {
                command,
                cwd: Some(self.cwd.clone()),
                landlock: Some(self.landlock_rules()),
                ..Launch::default()
            },
            SandboxKind::None => Launch {
                command,
                cwd: Some(self.cwd.clone()),
                ..Launch::default()
            },
        };
        let mut guard_fd = None;
        if let Some(guard) = &self.guard {
            guard_fd = Some(guard.admit(self)?);
            launch.is_guarded = true;
        }
        let mut shim = launch.command();
        shim.env_clear().envs(&self.env);
        Ok(Process::spawn_with(
            shim,
            self.lease.clone(),
            guard_fd,
            GUARD_FD,
        )?)
    }

    /// From now on, the programs of this jail and of its clones can connect only to each other and
    /// to the exit that this returns. Only Landlock sees their other tries, for `on_refused`.
    pub async fn guard_network(&mut self, on_refused: OnRefused) -> Result<Exit> {
        let (guard, exit) = Guard::start(self, on_refused).await?;
        self.guard = Some(guard);
        Ok(exit)
    }

    pub fn allow_writing(&mut self, folder: &Path) {
        self.allow_writing_at(folder, folder);
    }

    /// As [`Self::allow_writing`], in place of the folders inside it, so that a file can be moved
    /// between them.
    pub fn widen_writing(&mut self, folder: &Path) {
        let shows_own_path = |mount: &Mount| mount.folder == mount.mount_point;
        let holds_it = |mount: &Mount| shows_own_path(mount) && folder.starts_with(&mount.folder);
        if self.write.iter().any(holds_it) {
            return;
        }
        self.write
            .retain(|mount| !(shows_own_path(mount) && mount.folder.starts_with(folder)));
        self.allow_writing_at(folder, folder);
    }

    /// Only bubblewrap can show a folder at another path than its own.
    pub fn allow_writing_at(&mut self, folder: &Path, mount_point: &Path) {
        self.write.push(Mount {
            folder: folder.into(),
            mount_point: mount_point.into(),
        });
    }

    pub fn allow_reading_at(&mut self, folder: &Path, mount_point: &Path) {
        self.read_elsewhere.push(Mount {
            folder: folder.into(),
            mount_point: mount_point.into(),
        });
    }

    /// Landlock cannot make an exception inside a folder that it lets a program write to.
    pub fn can_keep_secrets_in(&self, folder: &Path) -> bool {
        self.kind != SandboxKind::Landlock
            || !self.hidden.iter().any(|hidden| hidden.starts_with(folder))
    }

    pub(crate) fn landlock_rules(&self) -> Rules {
        let write = self.write.iter().map(|writable| writable.folder.clone());
        let mut read = self.read.clone();
        read.extend(self.read_elsewhere.iter().map(|mount| mount.folder.clone()));
        Rules::new(read, self.hidden.clone(), write.collect())
    }
}
