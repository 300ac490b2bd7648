//! Puts sessions that need a run on their pool's work queue. An offer may be lost: it is made
//! again for as long as the session waits.

use std::{sync::Arc, time::Duration};

use async_nats::{
    HeaderMap, Request, RequestErrorKind, header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE,
};
use daybook_bus::{Work, encode, streams, subject};
use daybook_domain::{AdapterId, PoolId, SessionRef};
use tokio::sync::mpsc;

use crate::projector::Projector;

pub const BACKLOG: usize = 2_048;
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(1);

pub enum Offer {
    First(WorkItem),
    /// It keeps its place if the first offer is still in the queue.
    Again(WorkItem),
    /// Deletes a queue that has wedged. The next offer, or a runner, creates it again.
    ResetQueue(PoolId),
}

pub struct WorkItem {
    pub session: SessionRef,
    pub pool: PoolId,
    pub adapter: AdapterId,
}

pub async fn serve(projector: Arc<Projector>, mut offers: mpsc::Receiver<Offer>) {
    while let Some(offer) = offers.recv().await {
        match offer {
            Offer::First(item) => enqueue(&projector, &item, HeaderMap::new()).await,
            Offer::Again(item) => {
                let mut unless_queued = HeaderMap::new();
                unless_queued.insert(NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, "0");
                enqueue(&projector, &item, unless_queued).await;
            }
            Offer::ResetQueue(pool) => {
                tokio::spawn(delete_queue(projector.clone(), pool));
            }
        }
    }
}

async fn enqueue(projector: &Projector, item: &WorkItem, headers: HeaderMap) {
    let publish = async || {
        let work = Work {
            session: item.session.clone(),
        };
        let request = Request::new()
            .payload(encode(&work))
            .headers(headers.clone())
            .timeout(Some(PUBLISH_TIMEOUT));
        let subject = subject::work(&item.pool, &item.adapter, &item.session);
        projector.work_bus.nats.send_request(subject, request).await
    };
    let has_no_queue =
        matches!(publish().await, Err(error) if error.kind() == RequestErrorKind::NoResponders);
    if !has_no_queue {
        return;
    }
    let replicas = projector.config.events.replicas;
    match projector
        .work_bus
        .ensure_work_queue(&item.pool, &item.adapter, replicas)
        .await
    {
        Ok(()) => drop(publish().await),
        Err(error) => tracing::warn!(pool = %item.pool, %error, "cannot create a work queue"),
    }
}

async fn delete_queue(projector: Arc<Projector>, pool: PoolId) {
    tracing::warn!(%pool, "work is not reaching runners that have room, so its stream is replaced");
    let jetstream = projector.work_bus.jetstream();
    if let Err(error) = jetstream.delete_stream(streams::work_stream(&pool)).await {
        tracing::warn!(%pool, %error, "cannot delete a work stream");
    }
}
