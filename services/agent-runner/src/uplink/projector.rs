//! Sends requests to the projectors, on the subjects of this runner's pool.

use std::{sync::Mutex, time::Duration};

use anyhow::Result;
use bytes::Bytes;
use daybook_bus::{Bus, StoreReply, StoreRequest, frame, subject, unframe};
use daybook_domain::{AdapterId, FolderUse, PoolId, RunId, SessionRef};
use serde::de::DeserializeOwned;

use super::retry::retry_forever;
use crate::sync::lock;

/// How long one try waits for its answer.
const TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_STORE_TIMEOUT: Duration = Duration::from_secs(16);

#[derive(Clone)]
pub struct Projector {
    bus: Bus,
    pool: PoolId,
}

impl Projector {
    pub fn new(bus: Bus, pool: PoolId) -> Self {
        Self { bus, pool }
    }

    /// One try at sending an encoded [`daybook_bus::FromRunner`] to the leader.
    pub async fn request<R: DeserializeOwned>(&self, message: Bytes) -> daybook_bus::Result<R> {
        self.bus
            .request(subject::from_pool(&self.pool), message, TIMEOUT)
            .await
    }

    /// Makes sure that the pool has a work queue for this adapter.
    pub async fn ensure_queue(&self, adapter: &AdapterId) -> Result<()> {
        self.ask_store(&StoreRequest::Queue(adapter.clone()), &[])
            .await?;
        Ok(())
    }

    /// `None` if the pool has no such session.
    pub async fn needs_run(&self, session: &SessionRef) -> Result<Option<bool>> {
        let request = StoreRequest::Wanted(session.clone());
        Ok(serde_json::from_slice(
            &self.ask_store(&request, &[]).await?,
        )?)
    }

    /// What use the session still has for the folder that this run left.
    pub async fn use_of_folder(&self, session: &SessionRef, run: &RunId) -> Result<FolderUse> {
        let request = StoreRequest::Needed(session.clone(), run.clone());
        Ok(serde_json::from_slice(
            &self.ask_store(&request, &[]).await?,
        )?)
    }

    /// Asks until any projector answers. An error is that answer: a [`daybook_bus::StoreError`].
    pub(super) async fn ask_store(&self, request: &StoreRequest, body: &[u8]) -> Result<Bytes> {
        let payload = frame(request, body);
        let next_timeout = Mutex::new(TIMEOUT);
        let try_once = || async {
            let timeout = *lock(&next_timeout);
            let subject = subject::store(&self.pool);
            let reply = self
                .bus
                .request_bytes(subject, payload.clone(), timeout)
                .await;
            // If the request may have arrived, the store may just be slow, so it gets longer.
            if !matches!(reply, Ok(_) | Err(daybook_bus::Error::Unheard)) {
                *lock(&next_timeout) = LONGEST_STORE_TIMEOUT.min(2 * timeout);
            }
            reply
        };
        let reply = retry_forever(try_once).await;
        match unframe::<StoreReply>(&reply)? {
            (Ok(()), body) => Ok(body),
            (Err(refusal), _) => Err(refusal.into()),
        }
    }
}
