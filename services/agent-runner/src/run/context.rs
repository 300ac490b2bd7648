//! What a run is given when its claim is granted. None of it is replaced while the run lasts.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use daybook_config::{Adapter, RunnerConfig};
use daybook_domain::{Assignment, Checkpoint, Files, Notes, Permissions, Settings, Tool};
use daybook_sandbox::Jail;

use super::{approvals::Approvals, ledger::Ledger};
use crate::{
    host::Host,
    login::Refreshes,
    mask::Masker,
    registry::RunHandle,
    shutdown::Shutdown,
    uplink::{Outbox, RunStore},
    user::UserSetup,
};

pub struct RunContext {
    pub host: Arc<Host>,
    pub handle: Arc<RunHandle>,
    pub assignment: Assignment,
    pub store: RunStore,
    pub outbox: Outbox,
    pub masker: Masker,
    pub shutdown: Shutdown,
    pub(super) approvals: Approvals,
    pub(super) ledger: Arc<Ledger>,
    pub(super) refreshes: Refreshes,
}

impl RunContext {
    pub fn new(
        host: Arc<Host>,
        handle: Arc<RunHandle>,
        assignment: Assignment,
        store: RunStore,
        outbox: Outbox,
        shutdown: Shutdown,
    ) -> Self {
        let adapter = assignment.settings.adapter.clone();
        Self {
            approvals: Approvals::new(handle.clone(), outbox.clone(), &assignment.grants),
            ledger: Arc::new(Ledger::new(
                host.clone(),
                adapter,
                store.clone(),
                outbox.clone(),
            )),
            refreshes: Refreshes::default(),
            masker: handle.masker.clone(),
            host,
            handle,
            assignment,
            store,
            outbox,
            shutdown,
        }
    }
    pub fn config(&self) -> &RunnerConfig {
        &self.host.config
    }

    /// As they were when the run began. Directives have those that can change.
    pub fn settings(&self) -> &Settings {
        &self.assignment.settings
    }

    pub fn permissions(&self) -> Permissions {
        match &*self.handle.directive.borrow() {
            Some(newest) => newest.directive.permissions,
            None => self.settings().permissions,
        }
    }

    /// `None` if this runner has no adapter of the session's name.
    pub fn adapter(&self) -> Option<&Adapter> {
        self.host.adapters.get(&self.settings().adapter)
    }

    /// The tools that rules are against, and that the agent must be told to ask about.
    pub fn made_to_ask(&self) -> Vec<Tool> {
        let mut tools = self.assignment.restricted.clone();
        tools.retain(|tool| {
            self.adapter()
                .is_some_and(|own| own.ask_about.contains_key(tool))
        });
        tools
    }

    /// The only modes that the agent may be in. `None` if it may be in any.
    pub fn asking_modes(&self) -> Option<&[String]> {
        if self.assignment.restricted.is_empty() {
            return None;
        }
        Some(&self.adapter()?.asking_modes)
    }

    /// What the checkpoint that the run starts from says.
    pub fn saved_notes(&self) -> Notes {
        self.assignment
            .checkpoint
            .as_ref()
            .map(Checkpoint::notes)
            .unwrap_or_default()
    }

    /// Whether the session belongs to the user of this machine.
    pub fn is_local_user(&self) -> bool {
        self.host.is_local_user(&self.handle.session.tenant)
    }

    /// The home of this machine's user, if the session is theirs.
    pub fn user_home(&self) -> Option<PathBuf> {
        if self.is_local_user() {
            dirs::home_dir()
        } else {
            None
        }
    }

    /// What the session's agent gets of that user's own. For anybody else it is empty.
    pub fn user_setup(&self) -> UserSetup {
        match (self.user_home(), self.adapter()) {
            (Some(home), Some(adapter)) => {
                UserSetup::read(&home, adapter, self.shared_directory().as_deref())
            }
            _ => UserSetup::default(),
        }
    }

    /// The directory of this machine that the session works in, if it may.
    pub fn shared_directory(&self) -> Option<PathBuf> {
        match &self.settings().files {
            Files::Directory { root } => self.resolve_local_path(Path::new(root)).ok(),
            Files::Private | Files::Clone(_) => None,
        }
    }

    /// A path of this machine with its links resolved, or why the session may not use it.
    pub fn resolve_local_path(&self, path: &Path) -> Result<PathBuf, String> {
        let tenant = &self.handle.session.tenant;
        self.host.local_roots.allow(tenant, &path.to_string_lossy())
    }

    /// A jail with nothing writable yet, whose processes are suspended when the lease runs out.
    pub fn new_jail(&self) -> Result<Jail> {
        let sandboxes = &self.host.sandboxes;
        let mut kind = self.settings().sandbox;
        if kind.is_none() && !self.assignment.open_network {
            kind = sandboxes.guarding().first().copied();
        }
        let mut jail = sandboxes.jail(kind)?;
        jail.lease = Some(self.handle.lease.subscribe());
        Ok(jail)
    }
}
