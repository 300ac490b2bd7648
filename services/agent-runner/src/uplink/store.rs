//! Reads and writes what one run needs of Postgres, through a projector: secrets, transcripts and
//! blobs.

use anyhow::{Context, Result};
use bytes::Bytes;
use daybook_bus::{BlobKind, Part, RunNeed, Secrets, StoreRequest};
use daybook_domain::{BlobId, TurnId, limit::BLOB_PART_BYTES};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::{identity::RunIdentity, projector::Projector};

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

    /// The text of these turns, or with `None` of the whole conversation.
    pub async fn transcript(&self, turns: Option<Vec<TurnId>>) -> Result<String> {
        let answer = self.ask(RunNeed::Recap(turns), &[]).await?;
        Ok(String::from_utf8(answer.into())?)
    }

    pub async fn upload(
        &self,
        kind: BlobKind,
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
            self.ask(RunNeed::Put(part(kind, blob, number)), &bytes)
                .await?;
        }
        Ok(())
    }

    pub async fn download(
        &self,
        kind: BlobKind,
        blob: &BlobId,
        mut to: impl AsyncWrite + Unpin,
    ) -> Result<()> {
        for number in 0.. {
            let bytes = self
                .ask(RunNeed::Get(part(kind, blob, number)), &[])
                .await?;
            to.write_all(&bytes).await?;
            if bytes.len() < BLOB_PART_BYTES {
                break;
            }
        }
        Ok(to.flush().await?)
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
        let answer = Box::pin(self.projector.ask_store(&request, body));
        revoked
            .run_until_cancelled(answer)
            .await
            .context("the run was revoked")?
    }
}

fn part(kind: BlobKind, blob: &BlobId, number: i32) -> Part {
    Part {
        shelf: kind,
        blob: blob.clone(),
        number,
    }
}
