//! What this machine offers to runs: its settings, agents, sandboxes and disk.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use daybook_config::{Config, LocalRoots, RunnerConfig};
use daybook_domain::{AdapterId, DEFAULT, Price, TenantId};
use daybook_sandbox::Sandboxes;
use daybook_workspace::Folders;

use crate::adapters::Adapters;

pub struct Host {
    pub config: RunnerConfig,
    pub adapters: Adapters,
    pub sandboxes: Sandboxes,
    pub folders: Arc<Folders>,
    pub local_roots: LocalRoots,

    prices: BTreeMap<String, Price>,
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
        let folders = Folders::open(data_dir)
            .with_context(|| format!("cannot use {}", data_dir.display()))?;
        let personal = dev_dir.is_some();
        let mut data_dirs = Vec::from_iter(dev_dir);
        data_dirs.push(folders.root().into());

        let adapter_files = config
            .adapters
            .values()
            .flat_map(|adapter| adapter.files.values());
        let private = data_dirs.iter().chain(private_files).chain(adapter_files);
        let allowed = config.runner.sandboxes.as_deref();
        let sandboxes = Sandboxes::find(allowed, private.map(PathBuf::as_path), personal).await?;
        Ok(Self {
            local_roots: LocalRoots::new(&config, personal, data_dirs),
            config: config.runner,
            adapters: Adapters::new(config.adapters),
            sandboxes,
            folders: Arc::new(folders),

            prices: config.prices,
            personal,
        })
    }

    /// Whether the tenant is the user of this machine, so that its runs may use their logins.
    pub fn is_local_user(&self, tenant: &TenantId) -> bool {
        self.personal && tenant.as_str() == DEFAULT
    }

    /// The model's price, or else the adapter's.
    pub fn price(&self, model: Option<&str>, adapter: &AdapterId) -> Option<Price> {
        let of_model = model.and_then(|model| self.prices.get(model));
        of_model.or(self.prices.get(adapter.as_str())).copied()
    }
}
