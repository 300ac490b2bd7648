//! Tries the hosts of a connection string in turn, until one is the kind of server that is wanted.

use std::sync::{Mutex, MutexGuard, PoisonError};

use deadpool_postgres::ClientWrapper;
use futures::future::join_all;
use rand::seq::SliceRandom;
use tokio::{net::lookup_host, time::timeout};

use super::{
    dial::{Role, dial},
    settings::{Host, Settings, Target},
};

pub struct Hosts {
    settings: Settings,
    /// Those that did not answer their last try, the latest last. They are tried after the others,
    /// or a caller with less time than `connect_timeout` would never get past one.
    silent: Mutex<Vec<Host>>,
}

enum Fit {
    Best,
    IfNoOther,
    No,
}

/// A try at a host, which counts as silent if this is dropped before an answer.
struct Try<'a> {
    hosts: &'a Hosts,
    host: &'a Host,
    is_answered: bool,
}

impl Hosts {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            silent: Mutex::default(),
        }
    }

    /// The error says what was wrong with each host.
    pub async fn connect(&self) -> Result<(ClientWrapper, Role), String> {
        let mut failures = Vec::new();
        let mut fallback = None;
        for host in self.addresses(&mut failures).await {
            let (client, role) = match self.dial_in_time(&host).await {
                Ok(connection) => connection,
                Err(cause) => {
                    failures.push(format!("{host}: {cause}"));
                    continue;
                }
            };
            match fit(self.settings.target, role) {
                Fit::Best => return Ok((client, role)),
                Fit::IfNoOther if fallback.is_none() => fallback = Some((client, role)),
                Fit::IfNoOther => {}
                Fit::No => failures.push(format!("{host}: {}", describe(role))),
            }
        }
        fallback.ok_or_else(|| failures.join(". "))
    }

    /// Each address of each host, in the order in which to try them.
    async fn addresses(&self, failures: &mut Vec<String>) -> Vec<Host> {
        let hosts = &self.settings.hosts;
        let found = join_all(hosts.iter().map(|host| self.look_up(host))).await;
        let mut addresses = Vec::new();
        for (host, found) in hosts.iter().zip(found) {
            match found {
                Ok(found) => addresses.extend(found),
                Err(error) => failures.push(format!("{host}: {error}")),
            }
        }
        if self.settings.shuffle_hosts {
            addresses.shuffle(&mut rand::rng());
        }
        let silent = self.silent();
        addresses.sort_by_key(|host| silent.iter().position(|other| other == host));
        addresses
    }

    async fn look_up(&self, host: &Host) -> std::io::Result<Vec<Host>> {
        if host.address.is_some() || host.is_unix_socket() {
            return Ok(vec![host.clone()]);
        }
        let lookup = lookup_host((host.name.as_str(), host.port));
        let found = timeout(self.settings.connect_timeout, lookup).await??;
        let with_address = |found: std::net::SocketAddr| Host {
            address: Some(found.ip()),
            ..host.clone()
        };
        Ok(found.map(with_address).collect())
    }

    async fn dial_in_time(&self, host: &Host) -> Result<(ClientWrapper, Role), String> {
        let mut this_try = Try {
            hosts: self,
            host,
            is_answered: false,
        };
        let limit = self.settings.connect_timeout;
        let Ok(result) = timeout(limit, dial(&self.settings, host)).await else {
            return Err(format!("no answer in {limit:?}"));
        };
        this_try.is_answered = true;
        result
    }

    fn silent(&self) -> MutexGuard<'_, Vec<Host>> {
        self.silent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Try<'_> {
    fn drop(&mut self) {
        let mut silent = self.hosts.silent();
        silent.retain(|other| other != self.host);
        if !self.is_answered {
            silent.push(self.host.clone());
        }
    }
}

fn fit(target: Target, role: Role) -> Fit {
    match (target, role) {
        (Target::Any, _)
        | (Target::Unset | Target::ReadWrite | Target::Primary, Role::Writable)
        | (Target::Primary | Target::ReadOnly, Role::ReadOnly)
        | (Target::ReadOnly | Target::Standby | Target::PreferStandby, Role::Standby) => Fit::Best,
        (Target::Unset, Role::ReadOnly) | (Target::PreferStandby, _) => Fit::IfNoOther,
        _ => Fit::No,
    }
}

fn describe(role: Role) -> &'static str {
    match role {
        Role::Writable => "it is a primary, which target_session_attrs rules out",
        Role::ReadOnly => "it is a read-only primary, which target_session_attrs rules out",
        Role::Standby => "it is a standby",
    }
}
