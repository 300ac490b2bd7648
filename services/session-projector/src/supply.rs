//! Gives runners what they need from Postgres, and stores their blobs. Standbys serve this too: it writes no event.

use std::sync::Arc;

use anyhow::Result;
use async_nats::Message;
use bytes::Bytes;
use daybook_bus::{
    BlobKind, Part, RunNeed, Secrets, StoreReply, StoreRequest, encode, frame, subject, unframe,
};
use daybook_domain::{PoolId, SessionRef, TurnId, limit, recap};
use daybook_store::SessionRow;
use futures::StreamExt;
use tokio::sync::Semaphore;

use crate::{Projector, patiently};

/// Fewer than the pool has connections, so that the leader never waits for one.
const AT_ONCE: usize = 4;
const QUEUES_AT_ONCE: usize = 256;
const RECAP_TURNS: usize = 50;

pub async fn serve(projector: Arc<Projector>) -> Result<()> {
    let mut requests = projector
        .bus
        .nats
        .queue_subscribe(subject::STORE, "projectors".into())
        .await?;
    let (for_postgres, for_jetstream) = (
        Arc::new(Semaphore::new(AT_ONCE)),
        Arc::new(Semaphore::new(QUEUES_AT_ONCE)),
    );
    while let Some(request) = requests.next().await {
        let slot = match unframe(&request.payload) {
            // JetStream may be slow to answer, and must not hold up checkpoints. The runner asks again.
            Ok((StoreRequest::Queue(_), _)) => for_jetstream.clone().try_acquire_owned().ok(),
            _ => for_postgres.clone().acquire_owned().await.ok(),
        };
        if let Some(slot) = slot {
            let projector = projector.clone();
            tokio::spawn(async move {
                answer(&projector, request).await;
                drop(slot);
            });
        }
    }
    Ok(())
}

async fn answer(projector: &Projector, request: Message) {
    let Some(pool) = subject::sender(&request) else {
        return;
    };
    let reply = match patiently(supply(projector, &pool, &request.payload)).await {
        Ok(Ok(body)) => frame(&StoreReply::Ok(()), &body),
        Ok(Err(refusal)) => frame(&StoreReply::Err(refusal), &[]),
        Err(error) => match error.downcast_ref() {
            Some(daybook_store::Error::Unreadable(why)) => {
                frame(&StoreReply::Err(why.clone()), &[])
            }
            _ => return tracing::warn!(%pool, %error, "cannot answer a runner"),
        },
    };
    projector.bus.reply(&request, reply).await;
}

async fn supply(
    projector: &Projector,
    pool: &PoolId,
    payload: &Bytes,
) -> Result<Result<Bytes, String>> {
    let (request, body) = unframe(payload)?;
    Ok(Ok(match request {
        StoreRequest::Queue(adapter) => {
            projector
                .bus
                .ensure_work_queue(pool, &adapter, projector.config.events.replicas)
                .await?;
            Bytes::new()
        }
        StoreRequest::Wanted(session) => encode(
            &of_pool(projector, pool, &session)
                .await?
                .map(|row| row.session.needs_run()),
        ),
        StoreRequest::Needed(session, run) => encode(
            &of_pool(projector, pool, &session)
                .await?
                .is_some_and(|row| row.session.keeps_files_of(&run)),
        ),
        StoreRequest::For { session, run, need } => {
            match of_pool(projector, pool, &session)
                .await?
                .filter(|row| row.session.is_held_by(&run))
            {
                Some(row) => provide(projector, &row, need, &body).await?,
                None => return Ok(Err("the run no longer holds its session".into())),
            }
        }
    }))
}

async fn provide(
    projector: &Projector,
    row: &SessionRow,
    need: RunNeed,
    body: &[u8],
) -> Result<Bytes> {
    let store = &projector.store;
    Ok(match need {
        RunNeed::Put(Part {
            shelf,
            blob,
            number,
        }) => {
            match shelf {
                BlobKind::Payload => store.put_blob_part(&row.name, &blob, number, body).await?,
                BlobKind::Checkpoint => {
                    store
                        .put_checkpoint_part(row.log.key, &blob, number, body)
                        .await?;
                }
            }
            Bytes::new()
        }
        RunNeed::Get(Part {
            shelf,
            blob,
            number,
        }) => {
            let part = match shelf {
                BlobKind::Payload => store.blob_part(&row.name, &blob, number).await?,
                BlobKind::Checkpoint => store.checkpoint_part(row.log.key, &blob, number).await?,
            };
            part.unwrap_or_default().into()
        }
        RunNeed::Secrets(names) => {
            let mut secrets = Secrets::new();
            for name in names {
                let value = store
                    .secret(projector.secret_key.as_ref(), &row.name.tenant, &name)
                    .await?;
                secrets.extend(value.map(|value| (name, value)));
            }
            encode(&secrets)
        }
        RunNeed::Recap(only) => {
            let mut turns = store
                .turns(row.log.key, TurnId(u64::MAX), true, RECAP_TURNS + 64)
                .await?;
            turns.retain(|turn| turn.id >= row.session.first_turn && turn.started.is_some());
            turns.retain(|turn| only.as_ref().is_none_or(|only| only.contains(&turn.id)));
            turns.truncate(RECAP_TURNS);
            turns.sort_by_key(|turn| turn.started);
            let (mut history, mut text) = (store.history(&row.log), String::new());
            while let Some(turn) = turns
                .pop()
                .filter(|_| text.chars().count() < limit::RECAP_CHARS)
            {
                text.insert_str(0, &recap(&history.messages(&turn).await?));
            }
            limit::last_chars(&text, limit::RECAP_CHARS)
                .to_owned()
                .into()
        }
    })
}

async fn of_pool(
    projector: &Projector,
    pool: &PoolId,
    session: &SessionRef,
) -> Result<Option<SessionRow>> {
    Ok(projector
        .store
        .session(session)
        .await?
        .filter(|row| row.session.settings.pool == *pool))
}
