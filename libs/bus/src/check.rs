//! Finds out whether a NATS server can serve Daybook at all.

use std::time::Duration;

use async_nats::Request;
use daybook_domain::{DEFAULT, PoolId};

use crate::{Access, Error, Result, connect_options, streams::work_stream};

/// The server's default, which the largest event and the parts of a blob are sized for.
const MIN_PAYLOAD_BYTES: usize = 1024 * 1024;
const ROUND_TRIP_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// One try, on a connection of its own.
pub async fn check_server(access: &Access, pool: Option<&PoolId>) -> Result<()> {
    let connecting = connect_options(access, "check", pool)?.connect(access.servers()?);
    let nats = connecting.await.map_err(Error::nats)?;
    // An account's own limit comes in a second greeting, so wait for any round trip. This request
    // is one that a pool's user may make, and that nobody answers.
    let queue = work_stream(pool.unwrap_or(&PoolId::known(DEFAULT)));
    let request = Request::new().timeout(Some(ROUND_TRIP_TIMEOUT));
    let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{queue}.~nobody");
    nats.send_request(subject, request).await.ok();
    match nats.server_info().max_payload {
        bytes @ ..MIN_PAYLOAD_BYTES => Err(Error::PayloadLimit(bytes)),
        _ => Ok(()),
    }
}

/// As [`check_server`], once the server can be reached.
pub async fn await_server(access: &Access, pool: Option<&PoolId>) -> Result<()> {
    loop {
        match check_server(access, pool).await {
            // The service's own connection logs why.
            Err(Error::Nats(_)) => tokio::time::sleep(RETRY_INTERVAL).await,
            verdict => return verdict,
        }
    }
}
