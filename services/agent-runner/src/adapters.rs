//! Which of the configured adapters this machine can start.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    sync::Mutex,
};

use daybook_config::{Adapter, Config};
use daybook_domain::{AdapterId, AdapterInfo, SandboxKind, SessionResume};
use daybook_sandbox::own_program;

use crate::lock;

pub struct Adapters {
    configured: BTreeMap<AdapterId, Adapter>,
    /// Those whose agent turned out to have no way to load a session.
    forgetful: Mutex<HashSet<AdapterId>>,
}

impl Adapters {
    pub fn new(config: &Config) -> Self {
        Self {
            configured: config.adapters.clone(),
            forgetful: Mutex::default(),
        }
    }

    /// The adapter and its program, or what to do about it. It looks each time, so an agent can be installed later.
    pub fn find(&self, id: &AdapterId) -> Result<(&Adapter, PathBuf), String> {
        let adapter = self
            .configured
            .get(id)
            .ok_or("it is not configured on this runner")?;
        let name = adapter.command[0].replace("{daybook}", &own_program().to_string_lossy());
        let path = adapter
            .env
            .get("PATH")
            .cloned()
            .or_else(|| std::env::var("PATH").ok());
        let program = which::which_in(&name, path, "/").map_err(|_| match &adapter.package {
            Some(package) => {
                format!("`{name}` is not on the runner's PATH; install it with `npm install -g {package}`")
            }
            None => format!("`{name}` is not a program on the runner"),
        })?;
        Ok((adapter, program))
    }

    /// Those that can be started, and the remedy for each of the others.
    pub fn survey(
        &self,
        sandboxes: &[SandboxKind],
    ) -> (Vec<AdapterInfo>, BTreeMap<AdapterId, String>) {
        let (mut offered, mut missing) = (Vec::new(), BTreeMap::new());
        for id in self.configured.keys() {
            match self.find(id) {
                Err(remedy) => _ = missing.insert(id.clone(), remedy),
                Ok((adapter, _)) => {
                    let forgets = adapter.state.is_empty() || lock(&self.forgetful).contains(id);
                    offered.push(AdapterInfo {
                        adapter: id.clone(),
                        sandboxes: sandboxes.to_vec(),
                        structured_output: false,
                        session_resume: if forgets {
                            SessionResume::LiveProcess
                        } else {
                            SessionResume::Persistent
                        },
                        turn_continuation: false,
                    });
                }
            }
        }
        (offered, missing)
    }

    pub fn note_forgetful(&self, id: &AdapterId) {
        lock(&self.forgetful).insert(id.clone());
    }
}
