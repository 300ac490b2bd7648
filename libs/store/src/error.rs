//! What can go wrong with Postgres or the object store, and whether trying again can help.

use std::{error::Error as _, iter::successors, time::Duration};

use tokio_postgres::error::SqlState;

use crate::ObjectFault;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the database URL is not valid: {0}")]
    Url(String),
    #[error("cannot reach Postgres: {0}")]
    Connect(String),
    #[error(
        "the database's encoding is {0}, and Daybook needs UTF8. Make another with `create \
         database NAME encoding 'UTF8' locale 'C' template template0`, and move any data there \
         with pg_dump"
    )]
    Encoding(String),
    #[error("Postgres: {}", root_cause(.0))]
    Query(#[from] tokio_postgres::Error),
    #[error("cannot migrate the database: {}", root_cause(.0))]
    Migration(#[from] refinery::Error),
    #[error("stored data cannot be read: {0}")]
    Unreadable(String),
    #[error("Postgres did not answer in {0:?}")]
    Timeout(Duration),
    #[error("another projector leads")]
    Deposed,
    #[error("{0}")]
    ObjectSettings(String),
    #[error(transparent)]
    Objects(#[from] ObjectFault),
}

pub type Result<T> = std::result::Result<T, Error>;

/// The SQLSTATE classes of a lost connection, a wrong transaction state, a rollback, a lack of
/// resources, a lock that is not free, and a shutdown.
const TRANSIENT_CLASSES: [&str; 6] = ["08", "25", "40", "53", "55", "57"];

impl Error {
    /// Whether trying again later can help.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Connect(_) | Self::Timeout(_) | Self::Deposed | Self::Objects(_) => true,
            Self::Query(error) => is_transient(error),
            Self::Migration(error) => {
                // Refinery wraps the driver's error once or twice, by the step that failed.
                let mut causes = successors(error.source(), |&cause| cause.source());
                causes
                    .find_map(|cause| cause.downcast_ref())
                    .is_some_and(is_transient)
            }
            Self::Url(_) | Self::Encoding(_) | Self::Unreadable(_) | Self::ObjectSettings(_) => {
                false
            }
        }
    }

    /// The SQLSTATE, if it is the server that refused a statement.
    pub fn code(&self) -> Option<&SqlState> {
        match self {
            Self::Query(error) => error.code(),
            _ => None,
        }
    }

    pub fn is_read_only(&self) -> bool {
        self.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION)
    }

    pub fn is_disk_full(&self) -> bool {
        self.code() == Some(&SqlState::DISK_FULL)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

impl From<deadpool::managed::PoolError<String>> for Error {
    fn from(error: deadpool::managed::PoolError<String>) -> Self {
        match error {
            deadpool::managed::PoolError::Backend(cause) => Self::Connect(cause),
            other => Self::Connect(other.to_string()),
        }
    }
}

fn is_transient(error: &tokio_postgres::Error) -> bool {
    match error.code() {
        Some(state) => TRANSIENT_CLASSES.contains(&&state.code()[..2]),
        None => true,
    }
}

pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
