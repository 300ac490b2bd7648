//! Fits the streams into the storage that a server, or an account on it, allows.

use async_nats::jetstream::{
    self, ErrorCode,
    context::{CreateStreamError, CreateStreamErrorKind, GetStreamErrorKind},
    stream::{Config, Stream},
};
use serde_json::Value;

use crate::{Error, Result};

const KIB: i64 = 1024;
const MIB: i64 = 1024 * KIB;
/// Below this, a stream could not keep even the largest event.
const MIN_EVENT_STREAM_BYTES: i64 = 2 * MIB;
/// For an account that wants a figure from a stream that is configured to have none.
const MAX_EVENT_STREAM_BYTES: i64 = 1024 * 1024 * MIB;
const MAX_WORK_ROOM_BYTES: i64 = 128 * MIB;
/// An item of work takes about 200 bytes.
const MAX_WORK_QUEUE_BYTES: i64 = 8 * MIB;
const MIN_WORK_QUEUE_BYTES: i64 = 64 * KIB;

struct AccountLimits {
    /// For each replica of all its streams together.
    storage: Option<i64>,
    requires_max_bytes: bool,
}

/// Gives the stream the `max_bytes` of `config`, or as much of it as leaves room for the work
/// queues. Returns what it got.
pub(crate) async fn put_event_stream(context: &jetstream::Context, config: Config) -> Result<i64> {
    let limits = account_limits(context, config.num_replicas).await?;
    let wanted = match (limits.storage, bounded(config.max_bytes)) {
        (Some(storage), wanted) => (storage - work_room(storage)).min(wanted.unwrap_or(i64::MAX)),
        (None, Some(wanted)) => wanted,
        (None, None) if limits.requires_max_bytes => MAX_EVENT_STREAM_BYTES,
        (None, None) => -1,
    };
    let put = async |max_bytes| {
        let config = Config {
            max_bytes,
            ..config.clone()
        };
        context.create_or_update_stream(config).await
    };

    // A server does not tell clients its own limit, so room is found by reserving it for a moment.
    // A stream never shrinks for lack of room, which would delete events.
    let reserved = reserved_bytes(context, &config.name).await?;
    let mut size = wanted;
    while size > reserved {
        match put(size.saturating_add(work_room(size))).await {
            Ok(_) => break,
            Err(error) if is_too_large(&error) && size > MIN_EVENT_STREAM_BYTES.max(reserved) => {
                size = (size / 4 * 3).max(reserved);
            }
            Err(error) => return Err(Error::nats(error)),
        }
    }
    put(size).await.map_err(Error::nats)?;
    Ok(size)
}

/// A queue has no `max_bytes`, and so reserves nothing, unless the account insists.
pub(crate) async fn get_or_create_work_queue(
    context: &jetstream::Context,
    mut config: Config,
) -> Result<Stream> {
    loop {
        let error = match context.get_or_create_stream(config.clone()).await {
            Ok(stream) => return Ok(stream),
            Err(error) => error,
        };
        if code_of(&error) == Some(ErrorCode::STREAM_MAX_BYTES_REQUIRED) && config.max_bytes <= 0 {
            let limits = account_limits(context, config.num_replicas).await?;
            let room = limits.storage.map_or(MAX_WORK_ROOM_BYTES, work_room);
            config.max_bytes = (room / 16).clamp(MIN_WORK_QUEUE_BYTES, MAX_WORK_QUEUE_BYTES);
        } else if is_too_large(&error) && config.max_bytes > MIN_WORK_QUEUE_BYTES {
            config.max_bytes /= 4;
        } else {
            return Err(Error::nats(error));
        }
    }
}

/// What is left for the work queues beside, or out of, this many bytes.
fn work_room(bytes: i64) -> i64 {
    (bytes / 8).min(MAX_WORK_ROOM_BYTES)
}

fn bounded(bytes: i64) -> Option<i64> {
    (bytes > 0).then_some(bytes)
}

/// 0 for a stream that does not exist, or has no bound.
async fn reserved_bytes(context: &jetstream::Context, name: &str) -> Result<i64> {
    match context.get_stream(name).await {
        Ok(stream) => Ok(stream.cached_info().config.max_bytes.max(0)),
        Err(error) => match error.kind() {
            GetStreamErrorKind::JetStream(cause) if cause.kind() == ErrorCode::STREAM_NOT_FOUND => {
                Ok(0)
            }
            _ => Err(Error::nats(error)),
        },
    }
}

async fn account_limits(context: &jetstream::Context, replicas: usize) -> Result<AccountLimits> {
    // The client's own type for this needs fields that NATS 2.9 does not send.
    let info: Value = context.request("INFO", b"").await.map_err(Error::nats)?;
    if let Some(description) = info["error"]["description"].as_str() {
        return Err(Error::nats(description));
    }
    let replicas = replicas.max(1) as i64;
    // A tier's limit is for one replica, and an account's for all of them.
    let (limits, copies) = match info["tiers"].get(format!("R{replicas}")) {
        Some(tier) => (&tier["limits"], 1),
        None => (&info["limits"], replicas),
    };
    let storage = limits["max_storage"].as_i64().and_then(bounded);
    Ok(AccountLimits {
        storage: storage.map(|bytes| bytes / copies),
        requires_max_bytes: limits["max_bytes_required"] == true,
    })
}

fn code_of(error: &CreateStreamError) -> Option<ErrorCode> {
    match error.kind() {
        CreateStreamErrorKind::JetStream(cause) => Some(cause.kind()),
        _ => None,
    }
}

fn is_too_large(error: &CreateStreamError) -> bool {
    const OVER_THE_LIMIT_OF_ONE_STREAM: ErrorCode = ErrorCode(10122);
    match code_of(error) {
        Some(ErrorCode::STORAGE_RESOURCES_EXCEEDED | OVER_THE_LIMIT_OF_ONE_STREAM) => true,
        // A cluster gives this code for any reason that it cannot place a stream.
        Some(ErrorCode::CLUSTER_NO_PEERS) => error.to_string().contains("insufficient storage"),
        _ => false,
    }
}
