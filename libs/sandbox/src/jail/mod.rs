//! Confines a program to the system's folders and the files that it is given.

mod bubblewrap;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use daybook_domain::SandboxKind;

use crate::{
    landlock::Rules,
    process::{Env, Launch, Lease, Process},
};

/// What one program can reach.
#[derive(Clone)]
pub struct Jail {
    pub kind: SandboxKind,
    pub read: Vec<PathBuf>,
    pub(crate) write: Vec<Writable>,
    /// Kept out of reach even inside `read`.
    pub(crate) hidden: Vec<PathBuf>,
    pub cwd: PathBuf,
    pub env: Env,
    pub lease: Option<Lease>,
}

#[derive(Clone)]
pub(crate) struct Writable {
    folder: PathBuf,
    /// Where bubblewrap shows it.
    mount_point: PathBuf,
}

impl Jail {
    pub fn spawn(&self, command: Vec<String>) -> Result<Process> {
        for Writable { folder, .. } in &self.write {
            // A program in a folder above this one could have put a link in its place since it was
            // checked.
            ensure!(
                folder.canonicalize().is_ok_and(|real| real == *folder),
                "{} is not a directory",
                folder.display()
            );
        }
        let launch = match self.kind {
            SandboxKind::Bubblewrap => Launch {
                command: self.bubblewrap_command(command)?,
                ..Launch::default()
            },
            SandboxKind::Landlock => Launch {
                command,
                cwd: Some(self.cwd.clone()),
                landlock: Some(self.landlock_rules()),
                user: None,
            },
            SandboxKind::None => Launch {
                command,
                cwd: Some(self.cwd.clone()),
                ..Launch::default()
            },
        };
        let mut shim = launch.command();
        shim.env_clear().envs(&self.env);
        Ok(Process::spawn(shim, self.lease.clone(), None)?)
    }

    pub fn allow_writing(&mut self, folder: &Path) {
        self.allow_writing_at(folder, folder);
    }

    /// Only bubblewrap can show a folder at another path than its own.
    pub fn allow_writing_at(&mut self, folder: &Path, mount_point: &Path) {
        self.write.push(Writable {
            folder: folder.into(),
            mount_point: mount_point.into(),
        });
    }

    /// Landlock cannot make an exception inside a folder that it lets a program write to.
    pub fn can_keep_secrets_in(&self, folder: &Path) -> bool {
        self.kind != SandboxKind::Landlock
            || !self.hidden.iter().any(|hidden| hidden.starts_with(folder))
    }

    fn landlock_rules(&self) -> Rules {
        let write = self.write.iter().map(|writable| writable.folder.clone());
        Rules::new(self.read.clone(), self.hidden.clone(), write.collect())
    }
}
