//! Puts sessions that need a run on their pool's work queue. An offer may be lost: the watchlist makes it again.

use std::{sync::Arc, time::Duration};

use async_nats::{
    HeaderMap, Request, RequestErrorKind, header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE,
};
use daybook_bus::{Work, encode, subject};
use daybook_domain::{AdapterId, Agenda, PoolId, SessionRef};
use tokio::sync::mpsc;

use crate::Projector;

pub const BACKLOG: usize = 2_048;

pub struct Offer {
    session: SessionRef,
    pool: PoolId,
    adapter: AdapterId,
    again: bool,
}

impl Offer {
    pub fn new(session: &SessionRef, agenda: &Agenda, again: bool) -> Self {
        Self {
            session: session.clone(),
            pool: agenda.pool.clone(),
            adapter: agenda.adapter.clone(),
            again,
        }
    }
}

pub async fn serve(projector: Arc<Projector>, mut offers: mpsc::Receiver<Offer>) {
    while let Some(offer) = offers.recv().await {
        if publish(&projector, &offer)
            .await
            .is_err_and(|kind| kind == RequestErrorKind::NoResponders)
        {
            match projector
                .bus
                .ensure_work_queue(
                    &offer.pool,
                    &offer.adapter,
                    projector.config.events.replicas,
                )
                .await
            {
                Ok(()) => _ = publish(&projector, &offer).await,
                Err(error) => {
                    tracing::warn!(pool = %offer.pool, %error, "cannot create a work queue");
                }
            }
        }
    }
}

async fn publish(projector: &Projector, offer: &Offer) -> Result<(), RequestErrorKind> {
    let mut request = Request::new().payload(encode(&Work {
        session: offer.session.clone(),
    }));
    if offer.again {
        // Refused if the first offer is still there, so the session keeps its place in the queue.
        let mut headers = HeaderMap::new();
        headers.insert(NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, "0");
        request = request.headers(headers);
    }
    let subject = subject::work(&offer.pool, &offer.adapter, &offer.session);
    let sent = projector
        .bus
        .nats
        .send_request(subject, request.timeout(Some(Duration::from_secs(1))))
        .await;
    sent.map(drop).map_err(|error| error.kind())
}

/// The next offer, or a runner that finds its queue gone, makes it again.
pub async fn discard_queues(projector: Arc<Projector>, pool: PoolId) {
    tracing::warn!(%pool, "work is not reaching runners that have room, so its stream is made anew");
    if let Err(error) = projector
        .bus
        .jetstream()
        .delete_stream(daybook_bus::streams::work_stream(&pool))
        .await
    {
        tracing::warn!(%pool, %error, "cannot delete a work stream");
    }
}
