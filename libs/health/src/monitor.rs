//! Listens to the projectors, and says what works.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use daybook_bus::{Bus, subject};
use daybook_domain::name_of;
use daybook_store::Store;
use daybook_telemetry::{Check, metrics};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;

use crate::{Cause, Trouble};

pub const STATUS_INTERVAL: Duration = Duration::from_millis(500);
/// Longer than a change of leader, through which a write only waits.
const STATUS_LIFETIME: Duration = Duration::from_secs(5);
/// A projector repeats its trouble in every status, and another's status does not end it.
const STORING_LIFETIME: Duration = Duration::from_secs(2);
/// S3 charges for each request.
const PROBE_INTERVAL: Duration = Duration::from_secs(15);
const FAILED_PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// What a projector says of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// It has just finished a round, so commands reach it and it commits.
    pub leads: bool,
    pub writes: Option<Trouble>,
    pub publishing: Option<Trouble>,
    /// With chunks and blobs, which standbys store too.
    #[serde(default)]
    pub storing: Option<Trouble>,
}

pub struct Monitor {
    bus: Bus,
    store: Store,
    heard: Arc<Mutex<Heard>>,
    _listening: AbortOnDropHandle<()>,
    _probing: AbortOnDropHandle<()>,
}

struct Heard {
    listening_since: Instant,
    leader: Option<(Instant, Status)>,
    standby: Option<(Instant, Status)>,
    storing: Option<(Instant, Trouble)>,
    /// What this process's last probe of the object store found.
    own_objects: Option<Trouble>,
}

impl Monitor {
    pub async fn start(bus: Bus, store: Store) -> daybook_bus::Result<Self> {
        let subscribed = bus.nats.subscribe(subject::STATUS).await;
        let mut messages = subscribed.map_err(daybook_bus::Error::nats)?;
        let heard = Arc::new(Mutex::new(Heard {
            listening_since: Instant::now(),
            leader: None,
            standby: None,
            storing: None,
            own_objects: None,
        }));
        let shared = heard.clone();
        let listening = tokio::spawn(async move {
            loop {
                match tokio::time::timeout(STATUS_INTERVAL, messages.next()).await {
                    Ok(Some(message)) => lock(&shared).add(&message.payload),
                    Ok(None) => return,
                    Err(_) => {}
                }
                lock(&shared).measure();
            }
        });
        let probing = tokio::spawn(probe_objects(store.clone(), heard.clone()));
        Ok(Self {
            bus,
            store,
            heard,
            _listening: AbortOnDropHandle::new(listening),
            _probing: AbortOnDropHandle::new(probing),
        })
    }

    pub fn own_object_trouble(&self) -> Option<Trouble> {
        lock(&self.heard).own_objects.clone()
    }

    /// An error says what does not work, and why.
    pub async fn check(&self, check: Check) -> Result<(), String> {
        let trouble = match check {
            Check::Connections => self.connection_trouble().await,
            Check::Writes => self.write_trouble().await,
            Check::Publishing => lock(&self.heard).publishing(),
            Check::Objects => lock(&self.heard).objects(),
        };
        match (check, trouble) {
            (_, None) => Ok(()),
            (Check::Connections | Check::Objects, Some(trouble)) => Err(trouble.to_string()),
            (Check::Writes, Some(trouble)) => Err(format!("writes fail: {trouble}")),
            (Check::Publishing, Some(trouble)) => Err(format!("publishing is held up: {trouble}")),
        }
    }

    async fn connection_trouble(&self) -> Option<Trouble> {
        if self.store.ping().await.is_err() {
            return Some(Cause::PostgresUnreachable.into());
        }
        if !self.bus.is_connected() {
            return Some(Cause::NatsUnreachable.into());
        }
        None
    }

    /// A gateway writes configuration itself, and may have reached another server than the leader.
    async fn write_trouble(&self) -> Option<Trouble> {
        match self.store.is_read_only().await {
            Ok(false) => lock(&self.heard).writes(),
            Ok(true) => Some(Cause::PostgresReadOnly.into()),
            Err(error) => Some((&error).into()),
        }
    }
}

impl Heard {
    fn add(&mut self, payload: &[u8]) {
        let Ok(status) = serde_json::from_slice::<Status>(payload) else {
            return;
        };
        if let Some(trouble) = &status.storing {
            self.storing = Some((Instant::now(), trouble.clone()));
        }
        if status.leads {
            self.leader = Some((Instant::now(), status));
        } else if status.writes.is_some() || recent(self.standby.as_ref()).is_none() {
            // One that has no trouble must not hide another's.
            self.standby = Some((Instant::now(), status));
        }
    }

    fn writes(&self) -> Option<Trouble> {
        if let Some(leader) = recent(self.leader.as_ref()) {
            let storing = self
                .storing()
                .filter(|trouble| trouble.cause != Cause::ObjectStore);
            return leader.writes.clone().or(storing);
        }
        if self.listening_since.elapsed() < STATUS_LIFETIME {
            return None;
        }
        match recent(self.standby.as_ref()) {
            Some(standby) => Some(standby.writes.clone().unwrap_or(Cause::NoLeader.into())),
            None => Some(Cause::NoProjector.into()),
        }
    }

    /// Only a leader publishes, and its absence is a trouble of writes.
    fn publishing(&self) -> Option<Trouble> {
        recent(self.leader.as_ref())?.publishing.clone()
    }

    fn objects(&self) -> Option<Trouble> {
        let storing = self
            .storing()
            .filter(|trouble| trouble.cause == Cause::ObjectStore);
        storing.or_else(|| self.own_objects.clone())
    }

    fn storing(&self) -> Option<Trouble> {
        let (time, trouble) = self.storing.as_ref()?;
        (time.elapsed() < STORING_LIFETIME).then(|| trouble.clone())
    }

    fn measure(&self) {
        let mut troubles = Vec::new();
        let parts = [
            ("writes", self.writes()),
            ("publishing", self.publishing()),
            ("objects", self.objects()),
        ];
        for (part, trouble) in parts {
            troubles.extend(trouble.map(|trouble| (part, name_of(&trouble.cause))));
        }
        metrics::set_troubles(&troubles);
    }
}

async fn probe_objects(store: Store, heard: Arc<Mutex<Heard>>) {
    loop {
        let probed = store.probe_objects().await;
        lock(&heard).own_objects = match &probed {
            Err(error @ daybook_store::Error::Objects(_)) => Some(error.into()),
            // The other checks tell of Postgres.
            Ok(()) | Err(_) => None,
        };
        let pause = match probed {
            Ok(()) => PROBE_INTERVAL,
            Err(_) => FAILED_PROBE_INTERVAL,
        };
        tokio::time::sleep(pause).await;
    }
}

fn recent(heard: Option<&(Instant, Status)>) -> Option<&Status> {
    let (time, status) = heard?;
    (time.elapsed() < STATUS_LIFETIME).then_some(status)
}

fn lock(heard: &Mutex<Heard>) -> MutexGuard<'_, Heard> {
    heard.lock().expect("nothing panics under this lock")
}
