//! Finds out which sandboxes work on this machine.

use std::{collections::HashMap, path::Path, sync::Arc, time::Duration};

use anyhow::{Result, bail, ensure};
use daybook_domain::{SandboxKind, name_of};

use crate::{helper_command, jail::Jail, landlock::abi, linux::landlock_abi, system};

const PROBE_TIMEOUT: Duration = Duration::from_secs(20);

/// The sandboxes that this machine can offer.
pub struct Sandboxes {
    /// Those that are allowed and work, the default first.
    pub working: Vec<SandboxKind>,
    /// Those of them that cannot guard a jail's network, and why.
    unguarded: HashMap<SandboxKind, String>,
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
            read_elsewhere: Vec::new(),
            write: Vec::new(),
            hidden: hidden.collect(),
            cwd: "/".into(),
            env: system::environment(),
            lease: None,
            guard: None,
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
                 namespaces, or use Linux 5.19 or later with Landlock. To run agents unconfined, set \
                 `sandboxes = [\"none\"]` under [runner]."
            );
        }
        let mut unguarded = HashMap::new();
        for &kind in &working {
            let jail = Jail {
                kind,
                ..base.clone()
            };
            if let Err(error) = probe_guard(jail).await {
                unguarded.insert(kind, format!("{error:#}"));
            }
        }
        Ok(Self {
            working,
            unguarded,
            base,
        })
    }

    /// Those that work and can guard a jail's network, the default first.
    pub fn guarding(&self) -> Vec<SandboxKind> {
        let mut guarding = self.working.clone();
        guarding.retain(|kind| !self.unguarded.contains_key(kind));
        guarding
    }

    /// What the default sandbox cannot enforce on this machine, each with the remedy.
    pub fn gaps(&self) -> Vec<String> {
        let kind = self.working[0];
        let mut gaps = Vec::new();
        if let Some(why) = self.unguarded.get(&kind) {
            gaps.push(format!(
                "it cannot guard the network ({why}), so it runs only sessions whose network is \
                 `open`; allow another sandbox"
            ));
        }
        if kind == SandboxKind::Landlock && landlock_abi() < abi::TRUNCATE {
            gaps.push("`truncate(2)` is refused for every file; Linux 6.2 allows it".into());
        }
        if kind == SandboxKind::Landlock && landlock_abi() < abi::SIGNALS {
            gaps.push(
                "a run can signal the runner and its other runs; Linux 6.12 prevents that".into(),
            );
        }
        gaps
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

async fn probe_guard(mut jail: Jail) -> Result<()> {
    let exit = jail.guard_network(Arc::new(|_| {})).await?;
    let mut command = helper_command("connect");
    command.push(exit.port().to_string());
    run_to_success(&jail, command).await
}

async fn probe(jail: &Jail) -> Result<()> {
    run_to_success(jail, ["/bin/sh", "-c", "true"].map(String::from).into()).await
}

async fn run_to_success(jail: &Jail, command: Vec<String>) -> Result<()> {
    let ended = jail.spawn(command)?.capture(1_000, PROBE_TIMEOUT).await;
    ensure!(
        ended.code == Some(0),
        "{}",
        String::from_utf8_lossy(&ended.stderr).trim()
    );
    Ok(())
}
