//! Answers a run's proxy: which hosts it may reach, and which calls may start.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use anyhow::Context;
use daybook_acp::Retry;
use daybook_domain::{
    Admission, Allowance, Ask, Fields, Grant, NetworkPolicy, NetworkRefused, Report, Target, TurnId,
};
use daybook_proxy::{Gatekeeper, Receipt, Refresh};
use futures::{FutureExt, future::BoxFuture};
use tokio::time::{Instant, timeout};

use super::{context::RunContext, remote::RunRemotes};
use crate::sync::lock;

/// How soon a change to the tenant's `network` holds for a live run.
const POLICY_LIFETIME: Duration = Duration::from_secs(1);
/// In a turn, so that a scan cannot fill the log.
const MOST_REFUSED_HOSTS: usize = 100;

pub enum Traffic {
    /// The agent's, `setup`'s and that of shell commands.
    Session,
    /// The runner's clones, fetches and pushes.
    Git { repository_url: String },
}

pub struct Gate {
    run: Arc<RunContext>,
    traffic: Traffic,
    policy: tokio::sync::Mutex<Option<Fetched>>,
    refused: Mutex<Refused>,
    /// Where its sandbox fetches from, if only the runner can reach its remote.
    upstream_copy: OnceLock<PathBuf>,
}

struct Fetched {
    policy: Arc<NetworkPolicy>,
    at: Instant,
}

/// The hosts whose refusal has been reported in this turn, or since the last.
#[derive(Default)]
struct Refused {
    turn: Option<TurnId>,
    hosts: HashSet<String>,
}

impl Gate {
    pub fn new(run: Arc<RunContext>, traffic: Traffic) -> Self {
        Self {
            run,
            traffic,
            policy: None.into(),
            refused: Mutex::default(),
            upstream_copy: OnceLock::new(),
        }
    }

    pub fn serve_upstream_in(&self, copy: PathBuf) {
        self.upstream_copy.set(copy).ok();
    }

    /// While no projector answers, the last one holds.
    pub async fn policy(&self) -> anyhow::Result<Arc<NetworkPolicy>> {
        let mut known = self.policy.lock().await;
        let fetch = async {
            let policy = self.run.store.network().await?;
            anyhow::Ok(match &self.traffic {
                Traffic::Session => policy,
                Traffic::Git { repository_url } => policy.for_git(repository_url),
            })
        };
        let policy = match &*known {
            None => Arc::new(fetch.await?),
            Some(known) if known.at.elapsed() < POLICY_LIFETIME => return Ok(known.policy.clone()),
            Some(known) => match timeout(POLICY_LIFETIME, fetch).await {
                Ok(fetched) => Arc::new(fetched?),
                Err(_) => known.policy.clone(),
            },
        };
        *known = Some(Fetched {
            policy: policy.clone(),
            at: Instant::now(),
        });
        Ok(policy)
    }

    async fn ask_for(&self, target: &Target) -> Result<(), String> {
        let host = target.to_string();
        let details = Fields::default().with("host", &host);
        let title = format!("Connect to {host}");
        let ask = Ask::for_grant(Grant::Host(host), title, "fetch", &details);
        if self.run.approvals.ask(ask).await {
            return Ok(());
        }
        Err(format!(
            "{target} is not in network.allow, and with the network.mode `ask` it was not approved"
        ))
    }
}

impl Gatekeeper for Gate {
    fn admit<'a>(
        &'a self,
        target: &'a Target,
    ) -> BoxFuture<'a, Result<Arc<NetworkPolicy>, String>> {
        let admit = async {
            let policy = self.policy().await.map_err(|error| error.to_string())?;
            match policy.judge(target) {
                Admission::Allow => {}
                Admission::Ask => self.ask_for(target).await?,
                Admission::Refuse(reason) => return Err(reason),
            }
            Ok(policy)
        };
        admit.boxed()
    }

    fn note_refused(&self, target: &Target, reason: &str) {
        let RunContext {
            ledger,
            masker,
            outbox,
            ..
        } = &*self.run;
        let turn = ledger.turn();
        let mut refused = lock(&self.refused);
        if refused.turn != turn {
            refused.turn = turn;
            refused.hosts.clear();
        }
        let host = target.host.to_string();
        if refused.hosts.len() < MOST_REFUSED_HOSTS && refused.hosts.insert(host.clone()) {
            outbox.push(Report::NetworkRefused(NetworkRefused {
                turn_id: turn,
                host: masker.mask(&host),
                port: target.port,
                reason: masker.mask(reason),
            }));
        }
    }

    fn is_capped(&self) -> BoxFuture<'_, Result<bool, String>> {
        async { Ok(self.run.ledger.allowance().await? != Allowance::Unlimited) }.boxed()
    }

    fn begin_call<'a>(&'a self, model: Option<&'a str>) -> BoxFuture<'a, Result<Receipt, String>> {
        self.run.ledger.begin_call(model).boxed()
    }

    fn refresh_upstream(&self) -> BoxFuture<'_, Result<(), String>> {
        let refresh = async {
            let copy = self
                .upstream_copy
                .get()
                .context("the session has no such remote")?;
            let remotes = RunRemotes::load(&self.run).await?;
            self.run
                .host
                .cache
                .refresh_copy(copy, remotes.base_request(None))
                .await
        };
        refresh
            .map(|result| result.map_err(|error| format!("{error:#}")))
            .boxed()
    }

    fn note_unsent_call(&self, why: &str) {
        self.run.ledger.note_failed_call(Retry {
            detail: why.into(),
            is_key_refused: false,
        });
    }

    fn note_refresh(&self, refresh: Refresh) {
        self.run.masker.add_login_tokens(refresh.new_tokens.clone());
        self.run.refreshes.add(refresh);
    }
}
