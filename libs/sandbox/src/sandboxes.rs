//! Finds out which sandboxes work on this machine.

use std::{path::Path, time::Duration};

use anyhow::{Result, bail, ensure};
use daybook_domain::{SandboxKind, name_of};

use crate::{jail::Jail, system};

const PROBE_TIMEOUT: Duration = Duration::from_secs(20);

/// The sandboxes that this machine can offer.
pub struct Sandboxes {
    /// Those that are allowed and work, the default first.
    pub working: Vec<SandboxKind>,
    base: Jail,
}

impl Sandboxes {
    /// `private` are files that no jail may show. With `optional`, and no list of `allowed` kinds,
    /// programs run unconfined if no sandbox works.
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
        let mut working = Vec::new();
        let mut failures = String::new();
        for &kind in allowed.unwrap_or(&[SandboxKind::Bubblewrap, SandboxKind::Landlock]) {
            let jail = Jail {
                kind,
                ..base.clone()
            };
            match probe(&jail).await {
                Ok(()) => working.push(kind),
                Err(error) => failures += &format!("\n  {}: {error:#}", name_of(&kind)),
            }
        }
        if working.is_empty() && optional && allowed.is_none() {
            working.push(SandboxKind::None);
        }
        if working.is_empty() {
            bail!(
                "no allowed sandbox works here:{failures}\nInstall bubblewrap and allow user \
                 namespaces, or use a Linux kernel with Landlock. To run agents unconfined, set \
                 `sandboxes = [\"none\"]` under [runner]."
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

async fn probe(jail: &Jail) -> Result<()> {
    let process = jail.spawn(["/bin/sh", "-c", "true"].map(String::from).into())?;
    let ended = process.capture(1_000, PROBE_TIMEOUT).await;
    ensure!(
        ended.code == Some(0),
        "{}",
        String::from_utf8_lossy(&ended.stderr).trim()
    );
    Ok(())
}
