//! Gets what a run needs from Postgres, and stores its blobs, through a projector.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use daybook_bus::{
    BlobKind, Part, RunNeed, Secrets, StoreReply, StoreRequest, frame, subject, unframe,
};
use daybook_domain::{BlobId, TurnId, limit::BLOB_PART_BYTES};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::{RETRY, TIMEOUT};
use crate::{Runner, registry::Handle};

const LONGEST_TRY: Duration = Duration::from_secs(16);

/// Asks until a projector answers.
pub async fn supply(runner: &Runner, request: &StoreRequest, body: &[u8]) -> Result<Bytes> {
    let payload = frame(request, body);
    let mut patience = TIMEOUT;
    loop {
        match runner
            .bus
            .request_bytes(subject::store(runner.pool()), payload.clone(), patience)
            .await
        {
            Ok(reply) => {
                let (supplied, body): (StoreReply, _) = unframe(&reply)?;
                return supplied.map(|()| body).map_err(|why| anyhow!(why));
            }
            Err(daybook_bus::Error::Unheard) => {}
            Err(_) => patience = LONGEST_TRY.min(2 * patience),
        }
        tokio::time::sleep(RETRY).await;
    }
}

/// [`supply`] for one run.
#[derive(Clone)]
pub struct Supplier {
    pub runner: Arc<Runner>,
    pub run: Arc<Handle>,
}

impl Supplier {
    pub async fn secrets(&self, names: Vec<String>) -> Result<Secrets> {
        if names.is_empty() {
            return Ok(Secrets::new());
        }
        Ok(serde_json::from_slice(
            &self.ask(RunNeed::Secrets(names), &[]).await?,
        )?)
    }

    pub async fn recap(&self, turns: Option<Vec<TurnId>>) -> Result<String> {
        Ok(String::from_utf8(
            self.ask(RunNeed::Recap(turns), &[]).await?.into(),
        )?)
    }

    pub async fn upload(
        &self,
        shelf: BlobKind,
        blob: &BlobId,
        mut content: impl AsyncRead + Unpin,
    ) -> Result<()> {
        for number in 0.. {
            let mut part = Vec::new();
            if (&mut content)
                .take(BLOB_PART_BYTES as u64)
                .read_to_end(&mut part)
                .await?
                == 0
            {
                break;
            }
            self.ask(
                RunNeed::Put(Part {
                    shelf,
                    blob: blob.clone(),
                    number,
                }),
                &part,
            )
            .await?;
        }
        Ok(())
    }

    pub async fn download(
        &self,
        shelf: BlobKind,
        blob: &BlobId,
        mut to: impl AsyncWrite + Unpin,
    ) -> Result<()> {
        for number in 0.. {
            let part = self
                .ask(
                    RunNeed::Get(Part {
                        shelf,
                        blob: blob.clone(),
                        number,
                    }),
                    &[],
                )
                .await?;
            to.write_all(&part).await?;
            if part.len() < BLOB_PART_BYTES {
                break;
            }
        }
        Ok(to.flush().await?)
    }

    async fn ask(&self, need: RunNeed, body: &[u8]) -> Result<Bytes> {
        let request = StoreRequest::For {
            session: self.run.session.clone(),
            run: self.run.id.clone(),
            need,
        };
        self.run
            .revoked
            .run_until_cancelled(Box::pin(supply(&self.runner, &request, body)))
            .await
            .context("the run was revoked")?
    }
}
