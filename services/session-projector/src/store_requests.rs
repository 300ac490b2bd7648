//! Gives runners what they need from the store, and stores their chunks and blobs. Standbys serve
//! this too: it writes no event.

use std::sync::Arc;

use anyhow::Result;
use async_nats::Message;
use bytes::Bytes;
use daybook_bus::{
    CHUNK_MESSAGE_BYTES, Part, RunNeed, Secrets, StoreError, StoreReply, StoreRequest, encode,
    frame, subject, unframe,
};
use daybook_checkpoint::{Chunk, decode_chunks};
use daybook_domain::{
    Allowance, FolderUse, NetworkPolicy, PoolId, SessionRef, Tenant, TurnId, limit, recap,
};
use daybook_health::{Cause, Trouble};
use daybook_store::{Error, SessionRow, Store};
use daybook_telemetry::now;
use futures::StreamExt;
use tokio::sync::Semaphore;

use crate::projector::{Projector, with_timeout};

/// Fewer than the pool has connections, which leaves some for the publisher.
const QUERIES_AT_ONCE: usize = 4;
/// They spend most of their time without a connection to Postgres.
const OBJECT_REQUESTS_AT_ONCE: usize = 64;
const QUEUES_AT_ONCE: usize = 256;
const RECAP_TURNS: usize = 50;

/// The body of the answer, or why there will never be one.
type Answer = std::result::Result<Bytes, String>;

pub async fn serve(projector: Arc<Projector>) -> Result<()> {
    let mut requests = projector
        .bus
        .nats
        .queue_subscribe(subject::STORE, "projectors".into())
        .await?;
    let for_postgres = Arc::new(Semaphore::new(QUERIES_AT_ONCE));
    let for_jetstream = Arc::new(Semaphore::new(QUEUES_AT_ONCE));
    let for_objects = Arc::new(Semaphore::new(OBJECT_REQUESTS_AT_ONCE));
    while let Some(request) = requests.next().await {
        let slot = match unframe(&request.payload) {
            // JetStream may be slow to answer, and must not hold up checkpoints. The runner asks
            // again.
            Ok((StoreRequest::Queue(_), _)) => for_jetstream.clone().try_acquire_owned().ok(),
            // Nor must the object store hold up what needs only Postgres.
            Ok((
                StoreRequest::For {
                    need: RunNeed::PutChunks | RunNeed::GetChunks(_) | RunNeed::GetBlob(_),
                    ..
                },
                _,
            )) if projector.store.has_bucket() => for_objects.clone().try_acquire_owned().ok(),
            _ => for_postgres.clone().acquire_owned().await.ok(),
        };
        if let Some(slot) = slot {
            let projector = projector.clone();
            tokio::spawn(async move {
                respond(&projector, request).await;
                drop(slot);
            });
        }
    }
    Ok(())
}

async fn respond(projector: &Projector, request: Message) {
    let Some(pool) = subject::sender(&request) else {
        return;
    };
    let reply = match with_timeout(answer(projector, &pool, &request.payload)).await {
        Ok(Ok(body)) => frame(&StoreReply::Ok(()), &body),
        Ok(Err(refusal)) => frame(&StoreReply::Err(StoreError::Refused(refusal)), &[]),
        Err(error) => {
            let told = match error.downcast_ref() {
                Some(Error::Unreadable(why)) => StoreError::Refused(why.clone()),
                Some(Error::Objects(fault)) => StoreError::Unavailable(fault.to_string()),
                Some(_) | None => {
                    tracing::warn!(%pool, %error, "cannot answer a runner");
                    return;
                }
            };
            frame(&StoreReply::Err(told), &[])
        }
    };
    projector.bus.reply(&request, reply).await;
}

async fn answer(projector: &Projector, pool: &PoolId, payload: &Bytes) -> Result<Answer> {
    let store = &projector.store;
    let (request, body) = unframe(payload)?;
    let answer = match request {
        StoreRequest::Queue(adapter) => {
            let replicas = projector.config.events.replicas;
            projector
                .work_bus
                .ensure_work_queue(pool, &adapter, replicas)
                .await?;
            Bytes::new()
        }
        StoreRequest::Wanted(session) => {
            let row = session_of_pool(store, pool, &session).await?;
            encode(&row.map(|row| row.session.needs_run()))
        }
        StoreRequest::Needed(session, run) => {
            let row = session_of_pool(store, pool, &session).await?;
            encode(&row.map_or(FolderUse::None, |row| row.session.use_of_folder(&run)))
        }
        StoreRequest::For { session, run, need } => {
            match session_of_pool(store, pool, &session).await? {
                Some(row) if row.session.is_held_by(&run) => {
                    return provide(projector, &row, need, &body).await;
                }
                Some(_) | None => return Ok(Err("the run no longer holds its session".into())),
            }
        }
    };
    Ok(Ok(answer))
}

async fn provide(
    projector: &Projector,
    row: &SessionRow,
    need: RunNeed,
    body: &Bytes,
) -> Result<Answer> {
    let store = &projector.store;
    let note_failure = |error: &Error| {
        let trouble = Trouble::from(error);
        // Rounds meet the other troubles too, and are the first to see them end.
        if matches!(
            trouble.cause,
            Cause::PostgresFull | Cause::PostgresRefuses | Cause::ObjectStore
        ) {
            projector.condition.note_storing(Some(trouble));
        }
    };
    let answer = match need {
        RunNeed::PutBlob(Part { blob, number }) => {
            let stored = store.put_blob_part(&row.name, &blob, number, body).await;
            stored.inspect_err(note_failure)?;
            projector.condition.note_storing(None);
            Bytes::new()
        }
        RunNeed::GetBlob(Part { blob, number }) => {
            let part = store.blob_part(&row.name, &blob, number).await?;
            part.unwrap_or_default()
        }
        RunNeed::GetPlugin { id, number } => {
            let plugins = &row.session.settings.plugins;
            let Some(files) = plugins.iter().find(|files| files.id == id) else {
                return Ok(Err(format!("the plugin {id} is not for this session")));
            };
            store
                .plugin_part(&row.name.tenant, files, number)
                .await?
                .into()
        }
        RunNeed::HoldChunks(chunks) => {
            let lacking = store.hold_chunks(&row.name, &chunks).await;
            encode(&lacking.inspect_err(note_failure)?)
        }
        RunNeed::PutChunks => {
            let chunks = match read_chunks(body.clone()) {
                Ok(chunks) => chunks,
                Err(error) => return Ok(Err(error.to_string())),
            };
            let stored = store.put_chunks(&row.name, chunks).await;
            stored.inspect_err(note_failure)?;
            projector.condition.note_storing(None);
            Bytes::new()
        }
        RunNeed::GetChunks(ids) => {
            let mut message = Vec::new();
            for chunk in store.chunks(&row.name, &ids, CHUNK_MESSAGE_BYTES).await? {
                chunk.encode(&mut message);
            }
            message.into()
        }
        RunNeed::Secrets(names) => return secrets(projector, row, names).await,
        RunNeed::Network => encode(&NetworkPolicy {
            tenant: tenant_of(store, row)
                .await?
                .network_or_default(projector.is_dev),
            session: row.session.settings.network.clone(),
        }),
        RunNeed::Allowance => encode(&allowance(store, row).await?),
        RunNeed::Recap(only) => transcript(store, row, only.as_deref()).await?.into(),
    };
    Ok(Ok(answer))
}

/// Chunks are shared within a tenant, so one with a false id would spoil other sessions' files.
fn read_chunks(message: Bytes) -> Result<Vec<Chunk>, daybook_checkpoint::Error> {
    let chunks = decode_chunks(message)?;
    for chunk in &chunks {
        chunk.data()?;
    }
    Ok(chunks)
}

/// A run gets the secrets that its session or its adapter names, and no other. A runner is not
/// trusted to say which those are.
async fn secrets(projector: &Projector, row: &SessionRow, names: Vec<String>) -> Result<Answer> {
    let settings = &row.session.settings;
    let mut allowed = settings.secret_names();
    if let Some(adapter) = projector.config.adapters.get(&settings.adapter) {
        allowed.extend_from_slice(&adapter.pass_env);
    }
    let key = projector.secret_key.as_ref();
    let mut secrets = Secrets::new();
    for name in names {
        let Some(value) = projector.store.secret(key, &row.name.tenant, &name).await? else {
            continue;
        };
        // Left out in silence, it would be replaced by the runner's own key.
        if !allowed.contains(&name) {
            return Ok(Err(format!(
                "the secret {name} is not for this session; if the adapter {} needs it, list it in \
                 `pass_env` in the projector's configuration too",
                settings.adapter
            )));
        }
        secrets.insert(name, value);
    }
    Ok(Ok(encode(&secrets)))
}

async fn allowance(store: &Store, row: &SessionRow) -> Result<Allowance> {
    let tenant = tenant_of(store, row).await?;
    let mut usd_left = tenant.monthly_usd;
    if let Some(left) = &mut usd_left {
        *left -= store.spent_this_month(&tenant.id, now()).await?;
    }
    let mut allowance = row.session.allowance(usd_left);
    if let Some(payer) = row.session.payer()
        && payer.person.is_some()
    {
        let people = store.usd_left_of_people(&tenant.id, now()).await?;
        allowance = allowance.within_cap_of(payer, people.get(&payer.id).copied());
    }
    Ok(allowance)
}

async fn tenant_of(store: &Store, row: &SessionRow) -> Result<Tenant> {
    let id = &row.name.tenant;
    let tenant = store.tenant(id).await?;
    Ok(tenant.unwrap_or_else(|| Tenant::new(id.clone())))
}

/// The newest turns of the conversation, or those of them in `only`, as text.
async fn transcript(store: &Store, row: &SessionRow, only: Option<&[TurnId]>) -> Result<String> {
    let mut turns = store.conversation(row, row.log.head, RECAP_TURNS).await?;
    if let Some(only) = only {
        turns.retain(|turn| only.contains(&turn.id));
    }

    let mut history = store.history(&row.log);
    let mut text = String::new();
    for turn in &turns {
        if text.chars().count() >= limit::RECAP_CHARS {
            break;
        }
        text.insert_str(0, &recap(&history.messages(turn).await?));
    }
    Ok(limit::last_chars(&text, limit::RECAP_CHARS).into())
}

async fn session_of_pool(
    store: &Store,
    pool: &PoolId,
    session: &SessionRef,
) -> Result<Option<SessionRow>> {
    let row = store.session(session).await?;
    Ok(row.filter(|row| row.session.settings.pool == *pool))
}
