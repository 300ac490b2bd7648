//! Why something does not work. Anyone can read this at `/readyz`, so it names no tenant, session,
//! host or SQL.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub cause: Cause,
    /// The server's own code or words.
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    NoProjector,
    NoLeader,
    NatsUnreachable,
    PostgresUnreachable,
    PostgresReadOnly,
    PostgresFull,
    PostgresRefuses,
    JetstreamSilent,
    JetstreamRefuses,
    ObjectStore,
}

impl Trouble {
    pub fn new(cause: Cause, detail: impl ToString) -> Self {
        Self {
            cause,
            detail: Some(detail.to_string()),
        }
    }
}

impl From<Cause> for Trouble {
    fn from(cause: Cause) -> Self {
        Self {
            cause,
            detail: None,
        }
    }
}

impl From<&daybook_store::Error> for Trouble {
    fn from(error: &daybook_store::Error) -> Self {
        match error {
            error if error.is_read_only() => Cause::PostgresReadOnly.into(),
            error if error.is_disk_full() => Cause::PostgresFull.into(),
            daybook_store::Error::Deposed => Cause::NoLeader.into(),
            daybook_store::Error::Objects(fault) => Self::new(Cause::ObjectStore, fault),
            daybook_store::Error::Unreadable(_) => {
                Self::new(Cause::PostgresRefuses, "stored data cannot be read")
            }
            error => match error.code() {
                // The classes 08 and 57 are of a connection that is lost or shut down.
                Some(state) if !matches!(&state.code()[..2], "08" | "57") => {
                    Self::new(Cause::PostgresRefuses, format!("SQLSTATE {}", state.code()))
                }
                Some(_) | None => Cause::PostgresUnreachable.into(),
            },
        }
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self.cause {
            Cause::NoProjector => "no projector is heard on NATS",
            Cause::NoLeader => "no projector leads",
            Cause::NatsUnreachable => "NATS is unreachable",
            Cause::PostgresUnreachable => "Postgres is unreachable",
            Cause::PostgresReadOnly => "Postgres is read-only",
            Cause::PostgresFull => "Postgres's disk is full",
            Cause::PostgresRefuses => "Postgres refuses the projector",
            Cause::JetstreamSilent => "JetStream does not answer",
            Cause::JetstreamRefuses => "JetStream refuses",
            Cause::ObjectStore => "checkpoints and blobs are out of reach",
        })?;
        match &self.detail {
            Some(detail) => write!(formatter, " ({detail})"),
            None => Ok(()),
        }
    }
}
