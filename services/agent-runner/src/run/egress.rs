//! A run's way out: its proxy, the guard that leaves it no other, and the variables that tell its
//! programs.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use daybook_domain::Target;
use daybook_proxy::{Gatekeeper, Proxy};
use daybook_sandbox::{Exit, Jail, PROXY_VARIABLES, inherited};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::{
    context::RunContext,
    gate::{Gate, Traffic},
};

/// A run's own servers are there.
const LOOPBACK: &str = "localhost,127.0.0.1,::1,0.0.0.0";
/// After the runner has run out of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Dropping it cuts the run off.
pub struct Egress {
    pub proxy: Proxy,
    pub gate: Arc<Gate>,
    _accepting: AbortOnDropHandle<()>,
}

impl Egress {
    /// Guards `jail`, unless the run's network is open.
    pub async fn open(run: &Arc<RunContext>, jail: &mut Jail) -> Result<Self> {
        Self::open_for(Traffic::Session, run, jail).await
    }

    /// For the git that the runner starts to reach `repository_url`. It has no servers of its own,
    /// so loopback too goes through the proxy.
    pub async fn for_git(
        run: &Arc<RunContext>,
        jail: &mut Jail,
        repository_url: &str,
    ) -> Result<Self> {
        let traffic = Traffic::Git {
            repository_url: repository_url.into(),
        };
        let egress = Self::open_for(traffic, run, jail).await?;
        jail.env
            .retain(|name, _| !name.eq_ignore_ascii_case("NO_PROXY"));
        Ok(egress)
    }

    async fn open_for(traffic: Traffic, run: &Arc<RunContext>, jail: &mut Jail) -> Result<Self> {
        let gate = Arc::new(Gate::new(run.clone(), traffic));
        let is_open = run.assignment.open_network;
        let exit = if is_open {
            Exit::unguarded()?
        } else {
            let gate = gate.clone();
            let on_refused = Arc::new(move |address| note_bypass(&gate, address));
            let guarded = jail.guard_network(on_refused).await;
            guarded.context("cannot guard the run's network")?
        };
        let proxy = Proxy::new(run.host.dialer.clone(), gate.clone(), exit.port());
        let egress = Self {
            _accepting: AbortOnDropHandle::new(tokio::spawn(accept(exit, proxy.clone()))),
            proxy,
            gate,
        };
        if is_open {
            use_runners_proxy(run, jail);
        } else {
            egress.announce_in(run, jail);
        }
        Ok(egress)
    }

    /// Has the jail's programs use this proxy.
    pub fn announce_in(&self, run: &RunContext, jail: &mut Jail) {
        let port = self.proxy.port();
        for name in PROXY_VARIABLES {
            let value = if name.eq_ignore_ascii_case("NO_PROXY") {
                LOOPBACK.into()
            } else {
                format!("http://127.0.0.1:{port}")
            };
            jail.env.insert(name.into(), value);
        }
        // These ignore the usual variables.
        jail.env.insert("NODE_USE_ENV_PROXY".into(), "1".into());
        for name in ["YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"] {
            jail.env
                .insert(name.into(), format!("http://127.0.0.1:{port}"));
        }
        let for_java = ["http", "https"]
            .map(|scheme| format!("-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"));
        for name in ["GRADLE_OPTS", "MAVEN_OPTS"] {
            jail.env.insert(name.into(), for_java.join(" "));
        }
        run.host.trust_files.show_in(jail);
    }
}

impl Drop for Egress {
    fn drop(&mut self) {
        drop(self.proxy.stop());
    }
}

async fn accept(exit: Exit, proxy: Proxy) {
    loop {
        match exit.accept().await {
            Ok(connection) => proxy.serve(connection).await,
            Err(error) => {
                tracing::warn!(%error, "the proxy cannot accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

fn note_bypass(gate: &Gate, address: SocketAddr) {
    let target = Target::of_address(address.ip(), address.port());
    let reason = format!(
        "a program tried to reach {target} without the proxy in HTTPS_PROXY, which only the \
         network.mode `open` allows"
    );
    gate.note_refused(&target, &reason);
}

fn use_runners_proxy(run: &RunContext, jail: &mut Jail) {
    for (name, proxy) in inherited(&PROXY_VARIABLES) {
        let has_password = Url::parse(&proxy).is_ok_and(|url| url.password().is_some());
        if !has_password || run.is_local_user() {
            jail.env.insert(name, proxy);
        }
    }
}
