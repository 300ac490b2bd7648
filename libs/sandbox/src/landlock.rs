//! Landlock: the kernel refuses what no rule allows. It needs no privilege, so it works in any
//! container.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// Gemini needs a terminal of its own. `/dev/shm` is shared by all, so it is not here.
const DEVICES: [&str; 8] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
];

#[derive(Serialize, Deserialize)]
pub struct Rules {
    read: Vec<PathBuf>,
    hidden: Vec<PathBuf>,
    write: Vec<PathBuf>,
}

impl Rules {
    pub(crate) fn new(
        mut read: Vec<PathBuf>,
        hidden: Vec<PathBuf>,
        mut write: Vec<PathBuf>,
    ) -> Self {
        // Landlock itself keeps other processes' environments and files in /proc out of reach.
        read.push("/proc".into());
        write.extend(DEVICES.map(PathBuf::from));
        Self {
            read,
            hidden,
            write,
        }
    }

    /// Confines the calling thread, and all that it starts.
    #[cfg(target_os = "linux")]
    pub fn enforce(&self) -> Result<()> {
        use landlock::{
            ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
            path_beneath_rules,
        };
        use rustix::thread::{CapabilitySet, CapabilitySets};

        const NEWEST: ABI = ABI::V9;
        let mut readable = Vec::new();
        for path in self.read.iter().filter_map(|path| path.canonicalize().ok()) {
            self.around_hidden(&path, &mut readable);
        }
        // A folder whose only secrets are files may be listed, as Python must do to import a
        // script's neighbours.
        let holds_secret_folder = |path: &&Path| {
            self.hidden
                .iter()
                .any(|hidden| hidden.starts_with(path) && hidden.is_dir())
        };
        let listable = self
            .read
            .iter()
            .map(PathBuf::as_path)
            .filter(|path| path.is_dir());
        let listable: Vec<_> = listable
            .filter_map(|path| path.canonicalize().ok())
            .filter(|path| !holds_secret_folder(&path.as_path()))
            .collect();
        let status = Ruleset::default()
            .handle_access(AccessFs::from_all(NEWEST))?
            .scope(Scope::from_all(NEWEST))?
            .create()?
            .add_rules(path_beneath_rules(readable, AccessFs::from_read(NEWEST)))?
            .add_rules(path_beneath_rules(listable, AccessFs::ReadDir))?
            .add_rules(path_beneath_rules(&self.write, AccessFs::from_all(NEWEST)))?
            .restrict_self()?;
        anyhow::ensure!(
            status.ruleset != RulesetStatus::NotEnforced,
            "this kernel has no Landlock"
        );
        // Root's capabilities would open a way around it. No exec brings them back after
        // `restrict_self`.
        let none = CapabilitySet::empty();
        Ok(rustix::thread::set_capabilities(
            None,
            CapabilitySets {
                effective: none,
                permitted: none,
                inheritable: none,
            },
        )?)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn enforce(&self) -> Result<()> {
        anyhow::bail!("Landlock is only in Linux")
    }

    /// A rule cannot make an exception, so a folder with something hidden in it gets a rule for
    /// each other entry.
    #[cfg_attr(
        not(target_os = "linux"),
        expect(dead_code, reason = "only Linux enforces rules")
    )]
    fn around_hidden(&self, path: &Path, readable: &mut Vec<PathBuf>) {
        if !self.hidden.iter().any(|hidden| hidden.starts_with(path)) {
            readable.push(path.into());
            return;
        }
        if self.hidden.iter().any(|hidden| hidden == path) {
            return;
        }
        let entries = path.read_dir().into_iter().flatten().flatten();
        // A rule on a link would be a rule on wherever it leads.
        for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
        {
            self.around_hidden(&entry.path(), readable);
        }
    }
}
