//! Reads and writes what one run needs of Postgres, through a projector: secrets, transcripts,
//! blobs and chunks.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use daybook_bus::{Part, RunNeed, Secrets, StoreError, StoreRequest};
use daybook_checkpoint::{Chunk, decode_chunks};
use daybook_domain::{
    Allowance, BlobId, ChunkId, NetworkPolicy, PluginId, TurnId, limit::BLOB_PART_BYTES,
};
use daybook_workspace::ChunkStore;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::{identity::RunIdentity, projector::Projector};

/// Fewer chunks than this are sent without first asking which are needed.
const ASK_FIRST_BYTES: usize = 32 * 1024;
/// How long a turn waits for an object store that is down, before it ends unsaved.
const OBJECT_STORE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct RunStore {
    run: RunIdentity,
    projector: Projector,
}

impl RunStore {
    pub fn new(run: RunIdentity, projector: Projector) -> Self {
        Self { run, projector }
    }

    /// Those of the tenant's secrets that exist.
    pub async fn secrets(&self, names: Vec<String>) -> Result<Secrets> {
        if names.is_empty() {
            return Ok(Secrets::new());
        }
        let answer = self.ask(RunNeed::Secrets(names), &[]).await?;
        Ok(serde_json::from_slice(&answer)?)
    }

    pub async fn network(&self) -> Result<NetworkPolicy> {
        Ok(serde_json::from_slice(
            &self.ask(RunNeed::Network, &[]).await?,
        )?)
    }

    pub async fn allowance(&self) -> Result<Allowance> {
        Ok(serde_json::from_slice(
            &self.ask(RunNeed::Allowance, &[]).await?,
        )?)
    }

    /// The text of these turns, or with `None` of the whole conversation.
    pub async fn transcript(&self, turns: Option<Vec<TurnId>>) -> Result<String> {
        let answer = self.ask(RunNeed::Recap(turns), &[]).await?;
        Ok(String::from_utf8(answer.into())?)
    }

    pub async fn upload_blob(
        &self,
        blob: &BlobId,
        mut content: impl AsyncRead + Unpin,
    ) -> Result<()> {
        for number in 0.. {
            let mut bytes = Vec::new();
            (&mut content)
                .take(BLOB_PART_BYTES as u64)
                .read_to_end(&mut bytes)
                .await?;
            if bytes.is_empty() {
                break;
            }
            self.ask(RunNeed::PutBlob(part(blob, number)), &bytes)
                .await?;
        }
        Ok(())
    }

    pub async fn download_blob(
        &self,
        blob: &BlobId,
        mut to: impl AsyncWrite + Unpin,
    ) -> Result<()> {
        for number in 0.. {
            let bytes = self.ask(RunNeed::GetBlob(part(blob, number)), &[]).await?;
            to.write_all(&bytes).await?;
            if bytes.len() < BLOB_PART_BYTES {
                break;
            }
        }
        Ok(to.flush().await?)
    }

    /// Its bundle, which is empty if the plugin was removed.
    pub async fn download_plugin(&self, id: &PluginId) -> Result<Vec<u8>> {
        let mut bundle = Vec::new();
        for number in 0.. {
            let id = id.clone();
            let bytes = self.ask(RunNeed::GetPlugin { id, number }, &[]).await?;
            bundle.extend_from_slice(&bytes);
            if bytes.len() < BLOB_PART_BYTES {
                break;
            }
        }
        Ok(bundle)
    }

    /// See [`ChunkId::of_archive`].
    pub async fn download_old_archive(
        &self,
        archive: &BlobId,
        mut to: impl AsyncWrite + Unpin,
    ) -> Result<()> {
        for part in self.chunk(ChunkId::of_archive(archive)).await?.children {
            to.write_all(&self.chunk(part).await?.compressed).await?;
        }
        Ok(to.flush().await?)
    }

    async fn chunk(&self, id: ChunkId) -> Result<Chunk> {
        let mut chunks = decode_chunks(self.get(vec![id]).await?)?;
        ensure!(chunks.len() == 1, "chunk {id} is missing");
        Ok(chunks.remove(0))
    }

    async fn ask(&self, need: RunNeed, body: &[u8]) -> Result<Bytes> {
        let RunIdentity {
            id,
            session,
            revoked,
        } = &self.run;
        let request = StoreRequest::For {
            session: session.clone(),
            run: id.clone(),
            need,
        };
        let answer = Box::pin(self.ask_patiently(&request, body));
        revoked
            .run_until_cancelled(answer)
            .await
            .context("the run was revoked")?
    }

    async fn ask_patiently(&self, request: &StoreRequest, body: &[u8]) -> Result<Bytes> {
        let mut delays = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Duration::from_secs(1))
            .with_jitter()
            .without_max_times()
            .build();
        let deadline = Instant::now() + OBJECT_STORE_TIMEOUT;
        loop {
            let answer = self.projector.ask_store(request, body).await;
            let error = answer.as_ref().err().and_then(|error| error.downcast_ref());
            if !matches!(error, Some(StoreError::Unavailable(_))) || Instant::now() > deadline {
                return answer;
            }
            tokio::time::sleep(delays.next().unwrap_or_default()).await;
        }
    }
}

impl daybook_checkpoint::Source for RunStore {
    type Error = anyhow::Error;

    async fn get(&self, ids: &[ChunkId]) -> Result<Vec<Chunk>> {
        Ok(decode_chunks(ChunkStore::get(self, ids.into()).await?)?)
    }
}

impl ChunkStore for RunStore {
    async fn put(&self, mut message: Bytes) -> Result<()> {
        if message.len() >= ASK_FIRST_BYTES {
            let chunks = decode_chunks(message)?;
            let proofs = chunks
                .iter()
                .map(|chunk| (chunk.id, chunk.proof()))
                .collect();
            let answer = self.ask(RunNeed::HoldChunks(proofs), &[]).await?;
            let lacking: HashSet<ChunkId> = serde_json::from_slice(&answer)?;
            let mut needed = Vec::new();
            for chunk in chunks.iter().filter(|chunk| lacking.contains(&chunk.id)) {
                chunk.encode(&mut needed);
            }
            message = needed.into();
        }
        if !message.is_empty() {
            self.ask(RunNeed::PutChunks, &message).await?;
        }
        Ok(())
    }

    async fn get(&self, ids: Vec<ChunkId>) -> Result<Bytes> {
        self.ask(RunNeed::GetChunks(ids), &[]).await
    }
}

fn part(blob: &BlobId, number: i32) -> Part {
    Part {
        blob: blob.clone(),
        number,
    }
}
