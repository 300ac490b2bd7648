//! What this machine offers to runs: its settings, agents, sandboxes, network and disk.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use daybook_config::{Config, LocalRoots, RunnerConfig};
use daybook_domain::{DEFAULT, SandboxKind, TenantId};
use daybook_proxy::{Dialer, Prices};
use daybook_sandbox::{Sandboxes, memory_bytes, own_program};
use daybook_workspace::{Cache, Folders};

use crate::{adapters::Adapters, exclusive, trust_files::TrustFiles};

pub struct Host {
    pub config: RunnerConfig,
    pub max_runs: u32,
    pub adapters: Adapters,
    pub sandboxes: Sandboxes,
    pub folders: Arc<Folders>,
    pub cache: Arc<Cache>,
    pub local_roots: LocalRoots,
    pub dialer: Arc<Dialer>,
    pub trust_files: TrustFiles,
    pub prices: Prices,
    /// Whether this is one person's machine, under `daybook dev`.
    personal: bool,
}

impl Host {
    /// No sandbox will show the data directories, `private_files`, or the adapters' own files.
    pub async fn open(
        config: Config,
        data_dir: &Path,
        dev_dir: Option<PathBuf>,
        private_files: &[PathBuf],
    ) -> Result<Self> {
        let cannot_use = || format!("cannot use {}", data_dir.display());
        let folders = Folders::open(data_dir).with_context(cannot_use)?;
        let personal = dev_dir.is_some();
        let mut data_dirs = Vec::from_iter(dev_dir);
        data_dirs.push(folders.root().into());

        let adapter_files = config
            .adapters
            .values()
            .flat_map(|adapter| adapter.files.values());
        let private = data_dirs.iter().chain(private_files).chain(adapter_files);
        let private = private.map(PathBuf::as_path);
        if config.runner.exclusive {
            exclusive::begin(private.clone().chain([own_program()])).await?;
        }
        let allowed = config.runner.sandboxes.as_deref();
        let sandboxes = Sandboxes::find(allowed, private, personal).await?;
        let dialer = Dialer::from_environment()?;
        Ok(Self {
            trust_files: TrustFiles::write(folders.root(), &dialer.trust)
                .with_context(cannot_use)?,
            cache: Cache::open(folders.root(), config.runner.cache_bytes())
                .with_context(cannot_use)?,
            dialer: Arc::new(dialer),
            local_roots: LocalRoots::new(&config, personal, data_dirs),
            max_runs: config.runner.max_runs(memory_bytes().unwrap_or(0)),
            config: config.runner,
            adapters: Adapters::new(config.adapters),
            sandboxes,
            folders: Arc::new(folders),
            prices: Prices::new(config.prices),
            personal,
        })
    }

    /// Whether the tenant is the user of this machine, so that its runs may use their logins.
    pub fn is_local_user(&self, tenant: &TenantId) -> bool {
        self.personal && tenant.as_str() == DEFAULT
    }

    pub fn sandbox_gaps(&self) -> Vec<String> {
        let mut gaps = self.sandboxes.gaps();
        if self.sandboxes.working[0] == SandboxKind::Landlock && !self.config.exclusive {
            gaps.push(
                "its runs share their ports and memory, and have no /tmp or /dev/shm; in a \
                 container, set runner.exclusive"
                    .into(),
            );
        }
        gaps
    }
}
