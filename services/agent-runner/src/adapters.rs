//! Which of the configured adapters this machine can start.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    sync::Mutex,
};

use daybook_config::Adapter;
use daybook_domain::{AdapterId, AdapterInfo, SandboxKind, SessionResume};
use daybook_sandbox::own_program;

use crate::sync::lock;

pub struct Adapters {
    configured: BTreeMap<AdapterId, Adapter>,
    /// Those whose agent turned out to have no way to load a session.
    cannot_resume: Mutex<HashSet<AdapterId>>,
}

/// An adapter whose program is on this machine.
pub struct Installed<'a> {
    pub adapter: &'a Adapter,
    pub program: PathBuf,
}

#[derive(Default)]
pub struct Availability {
    pub offered: Vec<AdapterInfo>,
    /// The remedy for each adapter that cannot be started.
    pub missing: BTreeMap<AdapterId, String>,
}

impl Adapters {
    pub fn new(configured: BTreeMap<AdapterId, Adapter>) -> Self {
        Self {
            configured,
            cannot_resume: Mutex::default(),
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = &AdapterId> {
        self.configured.keys()
    }

    /// Its configuration, whether or not it is installed.
    pub fn get(&self, id: &AdapterId) -> Option<&Adapter> {
        self.configured.get(id)
    }

    /// An error is the remedy. It looks each time, so an agent can be installed later.
    pub fn find(&self, id: &AdapterId) -> Result<Installed<'_>, String> {
        let adapter = self.get(id).ok_or("it is not configured on this runner")?;
        let name = adapter.command[0].replace("{daybook}", &own_program().to_string_lossy());
        let path = match adapter.env.get("PATH") {
            Some(path) => Some(path.clone()),
            None => std::env::var("PATH").ok(),
        };
        if let Ok(program) = which::which_in(&name, path, "/") {
            return Ok(Installed { adapter, program });
        }
        Err(match &adapter.package {
            Some(package) => format!(
                "`{name}` is not on the runner's PATH; install it with `npm install -g {package}`"
            ),
            None => format!("`{name}` is not a program on the runner"),
        })
    }

    pub fn availability(&self, sandboxes: &[SandboxKind]) -> Availability {
        let mut availability = Availability::default();
        for (id, adapter) in &self.configured {
            if let Err(remedy) = self.find(id) {
                availability.missing.insert(id.clone(), remedy);
                continue;
            }
            let forgets = adapter.state.is_empty() || lock(&self.cannot_resume).contains(id);
            availability.offered.push(AdapterInfo {
                adapter: id.clone(),
                sandboxes: sandboxes.to_vec(),
                structured_output: false,
                session_resume: if forgets {
                    SessionResume::LiveProcess
                } else {
                    SessionResume::Persistent
                },
                turn_continuation: false,
                asking_modes: adapter.asking_modes.clone(),
            });
        }
        availability
    }

    pub fn note_cannot_resume(&self, id: &AdapterId) {
        lock(&self.cannot_resume).insert(id.clone());
    }
}
