//! Confines a program to the system's folders and its own session's files.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use daybook_domain::{SandboxKind, name_of};

use crate::{
    bubblewrap,
    landlock::Rules,
    process::{Env, Launch, Lease, Process},
    system,
};

const PROBE_TIMEOUT: Duration = Duration::from_secs(20);

/// The sandboxes that this machine can offer.
pub struct Sandboxes {
    /// Those that are allowed and work, the default first.
    pub working: Vec<SandboxKind>,
    base: Jail,
}

/// What one program can reach.
#[derive(Clone)]
pub struct Jail {
    pub kind: SandboxKind,
    pub read: Vec<PathBuf>,
    /// Each folder, and where bubblewrap shows it.
    pub write: Vec<(PathBuf, PathBuf)>,
    /// Kept out of reach even inside `read`.
    pub(crate) hidden: Vec<PathBuf>,
    pub cwd: PathBuf,
    pub env: Env,
    pub lease: Option<Lease>,
}

impl Sandboxes {
    /// `private` are the runner's own files. `optional` lets it run unconfined when `allowed` was not set.
    pub async fn find(
        allowed: Option<&[SandboxKind]>,
        private: impl Iterator<Item = &Path>,
        optional: bool,
    ) -> Result<Self> {
        let hidden = private
            .map(Path::to_path_buf)
            .chain(system::secrets())
            .filter_map(|path| path.canonicalize().ok());
        let base = Jail {
            kind: SandboxKind::None,
            read: system::readable(),
            write: Vec::new(),
            hidden: hidden.collect(),
            cwd: "/".into(),
            env: system::environment(),
            lease: None,
        };
        let (mut working, mut failures) = (Vec::new(), String::new());
        for &kind in allowed.unwrap_or(&[SandboxKind::Bubblewrap, SandboxKind::Landlock]) {
            match (Jail {
                kind,
                ..base.clone()
            })
            .probe()
            .await
            {
                Ok(()) => working.push(kind),
                Err(error) => failures += &format!("\n  {}: {error:#}", name_of(&kind)),
            }
        }
        if working.is_empty() && optional && allowed.is_none() {
            working.push(SandboxKind::None);
        }
        if working.is_empty() {
            bail!(
                "no allowed sandbox works here:{failures}\nInstall bubblewrap and allow user namespaces, or use a Linux \
                 kernel with Landlock. To run agents unconfined, set `sandboxes = [\"none\"]` under [runner]."
            );
        }
        Ok(Self { working, base })
    }

    /// A jail with nothing writable yet. `kind` is the default if it is `None`.
    pub fn jail(&self, kind: Option<SandboxKind>) -> Result<Jail> {
        let kind = kind.unwrap_or(self.working[0]);
        ensure!(
            self.working.contains(&kind),
            "the sandbox `{}` is not available on this runner",
            name_of(&kind)
        );
        Ok(Jail {
            kind,
            ..self.base.clone()
        })
    }
}

impl Jail {
    pub fn spawn(&self, command: Vec<String>) -> Result<Process> {
        for (folder, _) in &self.write {
            // An agent in a folder above this one could have put a link in its place since it was checked.
            ensure!(
                folder.canonicalize().is_ok_and(|real| real == *folder),
                "{} is not a directory",
                folder.display()
            );
        }
        let launch = match self.kind {
            SandboxKind::Bubblewrap => Launch {
                command: bubblewrap::wrap(self, command)?,
                ..Launch::default()
            },
            SandboxKind::Landlock => Launch {
                command,
                cwd: Some(self.cwd.clone()),
                landlock: Some(Rules::of(self)),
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
        self.write.push((folder.into(), folder.into()));
    }

    /// Landlock cannot make an exception inside a folder that it lets a program write to.
    pub fn can_keep_secrets_in(&self, folder: &Path) -> bool {
        self.kind != SandboxKind::Landlock
            || !self.hidden.iter().any(|hidden| hidden.starts_with(folder))
    }

    async fn probe(&self) -> Result<()> {
        let probe = self
            .spawn(["/bin/sh", "-c", "true"].map(String::from).into())?
            .capture(1_000, PROBE_TIMEOUT)
            .await;
        ensure!(
            probe.code == Some(0),
            "{}",
            String::from_utf8_lossy(&probe.stderr).trim()
        );
        Ok(())
    }
}
