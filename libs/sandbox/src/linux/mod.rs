//! What only Linux has: Landlock, seccomp and namespaces, and the two network guards made of them.

mod confine;
mod descriptors;
mod filter;
mod listeners;
mod namespace;
mod notification;
mod shared_memory;
mod supervisor;

use std::{os::fd::OwnedFd, sync::Arc};

use anyhow::{Result, bail};
pub use confine::{enforce, landlock_abi};
use daybook_domain::SandboxKind;
pub use namespace::{join_network, serve_network_helper};
pub use shared_memory::remove_shared_memory;

use self::supervisor::Supervisor;
use crate::{Exit, Jail, OnRefused};

/// Keeps all the programs of a jail and its clones on one loopback, and off every other network.
#[derive(Clone)]
pub enum Guard {
    /// For bubblewrap: a network namespace with nothing but loopback.
    Namespace(Arc<OwnedFd>),
    /// For Landlock: each `connect` is made for the program, or refused.
    Supervisor(Arc<Supervisor>),
}

impl Guard {
    pub async fn start(jail: &Jail, on_refused: OnRefused) -> Result<(Self, Exit)> {
        match jail.kind {
            SandboxKind::Bubblewrap => {
                let (namespace, exit) = namespace::create().await?;
                Ok((Self::Namespace(Arc::new(namespace)), exit))
            }
            SandboxKind::Landlock => {
                let (supervisor, exit) = Supervisor::new(on_refused)?;
                Ok((Self::Supervisor(Arc::new(supervisor)), exit))
            }
            SandboxKind::None => bail!("it confines nothing"),
        }
    }

    /// The descriptor with which the shim of one more program puts it under this guard.
    pub fn admit(&self, jail: &Jail) -> Result<OwnedFd> {
        match self {
            Self::Namespace(namespace) => Ok(namespace.try_clone()?),
            Self::Supervisor(supervisor) => Ok(supervisor.clone().watch(jail.landlock_rules())?),
        }
    }
}
