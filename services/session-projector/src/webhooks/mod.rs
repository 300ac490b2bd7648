//! Delivers events to webhooks, at least once, and in order for each log. Each webhook has its own
//! places in the logs and its own connections, so one that is slow or dead delays no other.

mod delivery;
mod request;

use std::{collections::HashMap, sync::Arc, time::Duration};

use daybook_proxy::Client;
use daybook_store::{LogKey, Result, WebhookKey};
use daybook_telemetry::now;
use tokio::{
    task::{self, JoinSet},
    time::{Instant, sleep, timeout},
};

use crate::projector::{Projector, with_timeout};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How many logs one webhook is sent at once.
const LOGS_AT_ONCE: usize = 8;
/// An idle connection may be dropped on the way without a word.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

struct Dispatcher {
    projector: Arc<Projector>,
    tasks: JoinSet<Client>,
    under_way: HashMap<task::Id, (WebhookKey, LogKey)>,
    idle_clients: Vec<IdleClient>,
    /// When the outbox is next read.
    feed_at: Instant,
}

struct IdleClient {
    webhook: WebhookKey,
    client: Client,
    since: Instant,
}

pub async fn serve(projector: Arc<Projector>) {
    let mut dispatcher = Dispatcher {
        projector,
        tasks: JoinSet::new(),
        under_way: HashMap::new(),
        idle_clients: Vec::new(),
        feed_at: Instant::now(),
    };
    loop {
        if let Err(error) = with_timeout(dispatcher.start_due()).await {
            // An outage of Postgres is logged by the leader.
            if !error.is_transient() {
                tracing::warn!(%error, "webhooks are put off");
            }
            sleep(POLL_INTERVAL).await;
        }
        dispatcher.wait().await;
    }
}

impl Dispatcher {
    async fn start_due(&mut self) -> Result<()> {
        let store = &self.projector.outbound_store;
        if self.feed_at <= Instant::now() && !store.feed_webhooks(now()).await? {
            self.feed_at = Instant::now() + POLL_INTERVAL;
        }
        self.idle_clients
            .retain(|idle| idle.since.elapsed() < IDLE_TIMEOUT);
        let under_way: Vec<_> = self.under_way.values().copied().collect();
        for work in store.webhook_work(now(), &under_way, LOGS_AT_ONCE).await? {
            let (webhook, log) = (work.webhook.key, work.log.key);
            let mut idle = self.idle_clients.iter();
            let client = match idle.rposition(|idle| idle.webhook == webhook) {
                Some(place) => self.idle_clients.remove(place).client,
                None => Client::new(self.projector.dialer.clone()),
            };
            let delivering = delivery::deliver(self.projector.clone(), work, client);
            let task = self.tasks.spawn(delivering);
            self.under_way.insert(task.id(), (webhook, log));
        }
        Ok(())
    }

    /// Until a delivery has ended, or the outbox is to be read again.
    async fn wait(&mut self) {
        let pause = self.feed_at.saturating_duration_since(Instant::now());
        if self.tasks.is_empty() {
            return sleep(pause).await;
        }
        let first = timeout(pause, self.tasks.join_next_with_id()).await;
        let mut ended = first.ok().flatten();
        while let Some(result) = ended {
            match result {
                Ok((id, client)) => {
                    if let Some((webhook, _)) = self.under_way.remove(&id) {
                        self.idle_clients.push(IdleClient {
                            webhook,
                            client,
                            since: Instant::now(),
                        });
                    }
                }
                Err(error) => drop(self.under_way.remove(&error.id())),
            }
            ended = self.tasks.try_join_next_with_id();
        }
    }
}
