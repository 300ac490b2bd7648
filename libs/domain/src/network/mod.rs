//! Where a session may connect to. The tenant's `network` is the most, and the session's own can
//! only narrow it.

mod address;
mod pattern;

use std::net::IpAddr;

pub use address::{Target, is_http, is_public};
pub use pattern::HostPattern;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DEFAULT, Tenant, TurnId, name_of};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Network {
    pub mode: NetworkMode,
    /// Such as `*.example.com` or `10.0.0.5:8080`. Only a tenant's can name a private address.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<HostPattern>,
}

/// From the narrowest to the widest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum NetworkMode {
    /// Only `allow`.
    Listed,
    /// `allow`, and another public host once a person approves it.
    Ask,
    /// `allow`, and any public address.
    Public,
    /// The runner's own network, with no guard.
    Open,
}

/// The settings that hold for one session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NetworkPolicy {
    pub tenant: Network,
    /// Its own, or else that of its role or its workspace.
    pub session: Option<Network>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Admission {
    Allow,
    Ask,
    Refuse(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NetworkRefused {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn_id: Option<TurnId>,
    pub host: String,
    pub port: u16,
    /// It names the setting that would allow it.
    pub reason: String,
}

impl Tenant {
    /// `is_dev` is whether this is one person's machine, under `daybook dev`.
    pub fn network_or_default(&self, is_dev: bool) -> Network {
        let mode = if is_dev && self.id.as_str() == DEFAULT {
            NetworkMode::Open
        } else {
            NetworkMode::Public
        };
        self.network.clone().unwrap_or(Network {
            mode,
            allow: Vec::new(),
        })
    }
}

impl Network {
    pub fn is_open(&self) -> bool {
        self.mode == NetworkMode::Open
    }

    /// Says what this asks for that `tenant` would not give.
    pub fn check_within(&self, tenant: &Self) -> Result<(), String> {
        if self.mode > tenant.mode {
            return Err(format!(
                "the mode `{}` is wider than the tenant's, `{}`, which an operator sets",
                name_of(&self.mode),
                name_of(&tenant.mode)
            ));
        }
        for pattern in &self.allow {
            let is_given = match tenant.mode {
                NetworkMode::Open => true,
                NetworkMode::Public => !pattern.is_private(),
                NetworkMode::Ask | NetworkMode::Listed => false,
            };
            if !is_given && !tenant.allow.iter().any(|wider| wider.covers(pattern)) {
                return Err(format!(
                    "{pattern} is not in the tenant's network.allow, which an operator sets"
                ));
            }
        }
        Ok(())
    }

    fn lists(&self, target: &Target) -> bool {
        self.allow.iter().any(|pattern| pattern.matches(target))
    }
}

impl NetworkPolicy {
    pub fn of_tenant(tenant: Network) -> Self {
        Self {
            tenant,
            session: None,
        }
    }

    /// For the runner's own git. A narrow mode is meant for the agent, and the repository may be on
    /// a private host. But where its submodules, LFS objects and redirects lead is the choice of
    /// whoever can commit to it, so those get no other private address.
    pub fn for_git(&self, repository_url: &str) -> Self {
        let mut network = self.tenant.clone();
        network.mode = network.mode.max(NetworkMode::Public);
        if let Some(own) = Target::of_url(repository_url)
            && !own.address().is_some_and(address::is_link_local)
        {
            // Plain HTTP is often redirected there.
            let over_tls = Target {
                port: 443,
                ..own.clone()
            };
            network.allow.extend([own.into(), over_tls.into()]);
        }
        Self::of_tenant(network)
    }

    /// As [`Self::judge`], where there is nobody to ask.
    pub fn judge_unattended(&self, target: &Target) -> Result<(), String> {
        match self.judge(target) {
            Admission::Allow => Ok(()),
            Admission::Ask => Err(format!(
                "{target} is not in the tenant's network.allow, and its network.mode is `ask`"
            )),
            Admission::Refuse(reason) => Err(reason),
        }
    }

    pub fn is_open(&self) -> bool {
        self.tenant.is_open() && self.session.as_ref().is_none_or(Network::is_open)
    }

    /// Judges by name alone, since looking a name up already sends it out.
    pub fn judge(&self, target: &Target) -> Admission {
        if let Some(address) = target.address()
            && let Err(reason) = self.check_address(target, address)
        {
            return Admission::Refuse(reason);
        }
        let mut verdict = Admission::Allow;
        let layers = [
            ("tenant", Some(&self.tenant)),
            ("session", self.session.as_ref()),
        ];
        for (owner, network) in layers {
            let Some(network) = network else { continue };
            match network.mode {
                _ if network.lists(target) => {}
                NetworkMode::Public | NetworkMode::Open => {}
                NetworkMode::Ask => verdict = Admission::Ask,
                NetworkMode::Listed => {
                    return Admission::Refuse(format!(
                        "{target} is not in the {owner}'s network.allow, and its network.mode is \
                         `listed`"
                    ));
                }
            }
        }
        verdict
    }

    /// For a name that only the runner's own proxy can look up, so that no address can be checked.
    pub fn check_name_alone(&self, target: &Target) -> Result<(), String> {
        const PRIVATE_ENDINGS: [&str; 9] = [
            "arpa",
            "corp",
            "home",
            "internal",
            "intranet",
            "lan",
            "local",
            "localdomain",
            "svc",
        ];
        let name = target.host.to_string();
        let ending = name.trim_end_matches('.').rsplit_once('.');
        let is_private = ending.is_none_or(|(_, ending)| PRIVATE_ENDINGS.contains(&ending));
        if !is_private || self.is_open() || self.opener_of_private().lists(target) {
            return Ok(());
        }
        Err(self.refuse_private(target))
    }

    /// For each address that an allowed name turns out to have.
    pub fn check_address(&self, target: &Target, address: IpAddr) -> Result<(), String> {
        if is_public(address) || self.is_open() {
            return Ok(());
        }
        let network = self.opener_of_private();
        let by_address = Target::of_address(address, target.port);
        // A cloud's metadata service is there, and no name is meant to lead to it.
        let is_allowed_by_name = network.lists(target) && !address::is_link_local(address);
        if is_allowed_by_name || network.lists(&by_address) {
            return Ok(());
        }
        Err(self.refuse_private(target))
    }

    /// Under an open tenant every address is given, so the session may pick among them.
    fn opener_of_private(&self) -> &Network {
        match &self.session {
            Some(session) if self.tenant.is_open() => session,
            Some(_) | None => &self.tenant,
        }
    }

    fn refuse_private(&self, target: &Target) -> String {
        let owner = if self.tenant.is_open() {
            "session"
        } else {
            "tenant"
        };
        format!("{target} is a private address, and is not in the {owner}'s network.allow")
    }
}
