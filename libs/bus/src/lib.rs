//! How the services talk over NATS: subjects, messages, streams and who may use which.

mod access;
mod check;
mod message;
pub mod permissions;
mod storage;
pub mod streams;
pub mod subject;

use std::{path::PathBuf, time::Duration};

pub use access::{Access, ClientCertificate, KeyFile};
use async_nats::{Client, ConnectOptions, Event, Message, RequestErrorKind, connection::State};
use bytes::Bytes;
pub use check::{await_server, check_server};
use daybook_domain::{PoolId, to_json};
pub use message::*;
use serde::{Serialize, de::DeserializeOwned};

/// A connection that is made again whenever it breaks.
#[derive(Clone)]
pub struct Bus {
    pub nats: Client,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the NATS URL is not valid: {0}")]
    Url(String),
    #[error("cannot use {} for NATS: {cause}", file.display())]
    File { file: PathBuf, cause: String },
    #[error(
        "NATS has a max_payload of {0} bytes, and Daybook needs 1 MiB. Set `max_payload: 1MB`, or \
         more, for the server and for Daybook's account"
    )]
    PayloadLimit(usize),
    /// The request certainly reached nobody.
    #[error("nobody is listening on NATS")]
    Unheard,
    #[error("NATS: {0}")]
    Nats(String),
    #[error("a message cannot be read: {0}")]
    Unreadable(#[from] serde_json::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Bus {
    /// Returns before the server answers, so that services can start in any order. A runner names
    /// its pool, whose user may only have inboxes under that pool's subjects.
    pub async fn connect(access: &Access, name: &str, pool: Option<&PoolId>) -> Result<Self> {
        let connecting = connect_options(access, name, pool)?
            .retry_on_initial_connect()
            .event_callback(|event| async move {
                match event {
                    Event::Connected => tracing::info!("connected to NATS"),
                    other => tracing::warn!("NATS: {other}"),
                }
            })
            .connect(access.servers()?);
        Ok(Self {
            nats: connecting.await.map_err(Error::nats)?,
        })
    }

    pub fn is_connected(&self) -> bool {
        self.nats.connection_state() == State::Connected
    }

    /// One try. The caller repeats it, with the same bytes, if it must be answered.
    pub async fn request<R: DeserializeOwned>(
        &self,
        subject: String,
        payload: Bytes,
        timeout: Duration,
    ) -> Result<R> {
        Ok(serde_json::from_slice(
            &self.request_bytes(subject, payload, timeout).await?,
        )?)
    }

    pub async fn request_bytes(
        &self,
        subject: String,
        payload: Bytes,
        timeout: Duration,
    ) -> Result<Bytes> {
        // While NATS is unreachable, the client would hold the request and send it long after the
        // caller gave up.
        if !self.is_connected() {
            return Err(Error::Unheard);
        }
        let request = self.nats.send_request(
            subject,
            async_nats::Request::new().payload(payload).timeout(None),
        );
        match tokio::time::timeout(timeout, request)
            .await
            .map_err(Error::nats)?
        {
            Ok(reply) => Ok(reply.payload),
            Err(error) if error.kind() == RequestErrorKind::NoResponders => Err(Error::Unheard),
            Err(error) => Err(Error::nats(error)),
        }
    }

    /// For a message whose loss is made good elsewhere: by a repeat, a heartbeat or a read from
    /// Postgres.
    pub async fn send(&self, subject: impl async_nats::subject::ToSubject, payload: Bytes) {
        if self.is_connected()
            && let Err(error) = self.nats.publish(subject, payload).await
        {
            tracing::warn!(%error, "a message was not sent");
        }
    }

    pub async fn reply(&self, request: &Message, payload: Bytes) {
        if let Some(inbox) = request.reply.clone() {
            self.send(inbox, payload).await;
        }
    }
}

impl Error {
    pub fn nats(cause: impl ToString) -> Self {
        Self::Nats(cause.to_string())
    }
}

fn connect_options(access: &Access, name: &str, pool: Option<&PoolId>) -> Result<ConnectOptions> {
    let options = access
        .options()?
        .name(format!("daybook-{name}"))
        .ping_interval(Duration::from_secs(2))
        .connection_timeout(Duration::from_secs(3))
        .reconnect_delay_callback(|attempts| {
            Duration::from_millis(50 * attempts.saturating_sub(1).min(10) as u64)
        })
        .subscription_capacity(8_192);
    Ok(match pool {
        Some(pool) => options.custom_inbox_prefix(subject::pool_inbox(pool)),
        None => options,
    })
}

pub fn encode(message: &impl Serialize) -> Bytes {
    to_json(message).into()
}

/// A line of JSON, and then bytes that need no encoding.
pub fn frame(head: &impl Serialize, body: &[u8]) -> Bytes {
    [to_json(head).as_bytes(), b"\n", body].concat().into()
}

pub fn unframe<T: DeserializeOwned>(payload: &Bytes) -> Result<(T, Bytes)> {
    match payload.iter().position(|byte| *byte == b'\n') {
        Some(end) => Ok((
            serde_json::from_slice(&payload[..end])?,
            payload.slice(end + 1..),
        )),
        None => Ok((serde_json::from_slice(payload)?, Bytes::new())),
    }
}

/// An id that nobody can guess or repeat, such as `ses_1f0c…`.
pub fn random_id(prefix: &str) -> String {
    format!("{prefix}_{:020x}", rand::random::<u128>() >> 48)
}

/// 256 random bits, in hex.
pub fn random_secret() -> String {
    format!(
        "{:032x}{:032x}",
        rand::random::<u128>(),
        rand::random::<u128>()
    )
}
