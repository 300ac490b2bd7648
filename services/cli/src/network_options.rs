//! `--network` and `--allow`, which tenants, workspaces, roles and sessions share.

use clap::Args;
use daybook_domain::{HostPattern, Network, NetworkMode};

use crate::args::wire_name;

#[derive(Args, Clone)]
pub struct NetworkOptions {
    /// Where agents may connect: public, listed, ask or open
    #[arg(long, value_parser = wire_name::<NetworkMode>, value_name = "MODE")]
    network: Option<NetworkMode>,
    /// Hosts that --network allows besides, such as *.example.com,10.0.0.5:8080
    #[arg(
        long,
        requires = "network",
        value_delimiter = ',',
        value_name = "HOSTS"
    )]
    allow: Vec<HostPattern>,
}

impl NetworkOptions {
    pub fn into_network(self) -> Option<Network> {
        Some(Network {
            mode: self.network?,
            allow: self.allow,
        })
    }
}
