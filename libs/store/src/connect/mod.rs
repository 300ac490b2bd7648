//! The pool's connections to Postgres: opened as libpq would open them, and kept only while their
//! server can write.

mod conninfo;
mod dial;
mod hosts;
mod passfile;
mod settings;
mod tls;
mod verify;

use std::{
    ops::{Deref, DerefMut},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use deadpool::{
    Runtime,
    managed::{self, Metrics, RecycleError, RecycleResult},
};
use deadpool_postgres::ClientWrapper;
use tokio::time::timeout;

use self::{
    conninfo::Parameters,
    dial::{Role, role_of},
    hosts::Hosts,
    settings::Settings,
};
use crate::{Error, Result};

/// For a connection to come free.
const WAIT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server's role is believed. It can change under an open connection, by a reload or
/// behind a pooler.
const ROLE_LIFETIME: Duration = Duration::from_secs(1);
const ROLE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) type Pool = managed::Pool<Manager>;
pub(crate) type Object = managed::Object<Manager>;

pub(crate) struct Manager {
    hosts: Hosts,
    /// When a pooled connection last gave no answer.
    last_silence: Mutex<Option<Instant>>,
}

pub(crate) struct Connection {
    client: ClientWrapper,
    role: Role,
    checked_at: Instant,
}

pub(crate) fn pool(url: &str, connections: usize) -> Result<Pool> {
    let mut parameters = Parameters::parse(url).map_err(Error::Url)?;
    parameters.fill_from_environment();
    let manager = Manager {
        hosts: Hosts::new(Settings::new(parameters).map_err(Error::Url)?),
        last_silence: Mutex::default(),
    };
    let pool = Pool::builder(manager)
        .max_size(connections)
        // The server process that worked last has the warmest caches.
        .queue_mode(managed::QueueMode::Lifo)
        .runtime(Runtime::Tokio1)
        .wait_timeout(Some(WAIT_TIMEOUT))
        .build()
        .expect("a runtime is set");
    Ok(pool)
}

/// The last to be returned is the first to be taken, so one to a standby could lie idle for good.
pub(crate) fn close_unwritable(pool: &Pool) {
    pool.retain(|connection, _| {
        connection.role == Role::Writable || connection.checked_at.elapsed() < ROLE_LIFETIME
    });
}

impl managed::Manager for Manager {
    type Type = Connection;
    type Error = String;

    async fn create(&self) -> std::result::Result<Connection, String> {
        // Boxed, or its large future would be part of every statement's.
        let (client, role) = Box::pin(self.hosts.connect()).await?;
        Ok(Connection {
            client,
            role,
            checked_at: Instant::now(),
        })
    }

    async fn recycle(&self, connection: &mut Connection, _: &Metrics) -> RecycleResult<String> {
        if self.may_keep(connection).await {
            Ok(())
        } else {
            Err(RecycleError::message("it is replaced"))
        }
    }
}

impl Manager {
    async fn may_keep(&self, connection: &mut Connection) -> bool {
        if connection.is_closed() {
            return false;
        }
        if connection.checked_at.elapsed() < ROLE_LIFETIME {
            return true;
        }
        // One silent connection stands for all as old, or a caller would wait for each in turn.
        let is_suspect = *self.last_silence() > Some(connection.checked_at);
        if connection.role != Role::Writable || is_suspect {
            return false;
        }
        match timeout(ROLE_TIMEOUT, role_of(connection)).await {
            Ok(Ok(Role::Writable)) => {
                connection.checked_at = Instant::now();
                true
            }
            Ok(_) => false,
            Err(_) => {
                *self.last_silence() = Some(Instant::now());
                false
            }
        }
    }

    fn last_silence(&self) -> MutexGuard<'_, Option<Instant>> {
        let locked = self.last_silence.lock();
        locked.unwrap_or_else(PoisonError::into_inner)
    }
}

impl Deref for Connection {
    type Target = ClientWrapper;

    fn deref(&self) -> &ClientWrapper {
        &self.client
    }
}

impl DerefMut for Connection {
    fn deref_mut(&mut self) -> &mut ClientWrapper {
        &mut self.client
    }
}
