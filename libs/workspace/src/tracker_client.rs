//! Starts the tracker in a sandbox, and carries its chunks to and from their store.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use daybook_domain::{ChunkId, Skipped};
use daybook_sandbox::{Jail, Process, helper_command};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{ChildStdin, ChildStdout},
    task::JoinSet,
};

use crate::tracker_protocol::{Frame, Reply, Request, SaveSpec, Setup, Snapshot};

/// How long the tracker may work without a word.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(90);
/// For a line and again for a body. What shares the tracker's sandbox is not trusted.
const LARGEST_MESSAGE: usize = 1000 * 1024;
const UPLOADS_AT_ONCE: usize = 3;

/// Where chunks are kept. They pass as [`Chunk::encode`](daybook_checkpoint::Chunk::encode) writes
/// them.
pub trait ChunkStore: Clone + Send + Sync + 'static {
    fn put(&self, chunks: Bytes) -> impl Future<Output = Result<()>> + Send;

    /// At least the first of them.
    fn get(&self, ids: Vec<ChunkId>) -> impl Future<Output = Result<Bytes>> + Send;
}

/// After an error it is of no more use, and neither is it if a call is given up half way.
pub struct TrackerProcess {
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    process: Process,
}

impl TrackerProcess {
    /// Also returns what could not be restored.
    pub(crate) async fn open(
        jail: &Jail,
        setup: Setup,
        store: &impl ChunkStore,
    ) -> Result<(Self, Vec<Skipped>)> {
        let mut process = jail.spawn(helper_command("tracker"))?;
        let child = &mut process.child;
        drop(child.stderr.take());
        let mut tracker = Self {
            stdin: child.stdin.take().context("the tracker has no pipes")?,
            stdout: BufReader::new(child.stdout.take().context("the tracker has no pipes")?),
            process,
        };
        match tracker.call(&Request::Open(setup), store).await? {
            Reply::Opened { missing } => Ok((tracker, missing)),
            _ => bail!("the tracker gave another answer"),
        }
    }

    /// Returns once the store holds all that the manifest refers to.
    pub async fn save(&mut self, spec: SaveSpec, store: &impl ChunkStore) -> Result<Snapshot> {
        match self.call(&Request::Save(spec), store).await? {
            Reply::Saved(snapshot) => Ok(snapshot),
            _ => bail!("the tracker gave another answer"),
        }
    }

    /// Without a sandbox of its own, an agent can kill it.
    pub fn has_exited(&mut self) -> bool {
        !matches!(self.process.child.try_wait(), Ok(None))
    }

    async fn call(&mut self, request: &Request, store: &impl ChunkStore) -> Result<Reply> {
        self.send(request, &[]).await?;
        let mut uploads: JoinSet<Result<()>> = JoinSet::new();
        loop {
            let received = tokio::time::timeout(SILENCE_TIMEOUT, self.receive()).await;
            let (reply, body) =
                received.map_err(|_| anyhow!("it took over {SILENCE_TIMEOUT:?}"))??;
            match reply {
                Reply::Put => {
                    if uploads.len() == UPLOADS_AT_ONCE
                        && let Some(uploaded) = uploads.join_next().await
                    {
                        uploaded??;
                    }
                    let store = store.clone();
                    uploads.spawn(async move { store.put(body).await });
                }
                Reply::Get(ids) => self.send(&Request::Chunks, &store.get(ids).await?).await?,
                Reply::Failed(error) => bail!(error),
                Reply::Opened { .. } | Reply::Saved(_) => {
                    while let Some(uploaded) = uploads.join_next().await {
                        uploaded??;
                    }
                    return Ok(reply);
                }
            }
        }
    }

    async fn send(&mut self, request: &Request, body: &[u8]) -> Result<()> {
        let frame = Frame::encode(request, body);
        let sent = tokio::time::timeout(SILENCE_TIMEOUT, self.stdin.write_all(&frame)).await;
        sent?.context("the tracker is gone")
    }

    async fn receive(&mut self) -> Result<(Reply, Bytes)> {
        let mut line = String::new();
        (&mut self.stdout)
            .take(LARGEST_MESSAGE as u64)
            .read_line(&mut line)
            .await?;
        ensure!(!line.is_empty(), "the tracker is gone");
        let frame: Frame<Reply> = serde_json::from_str(&line)?;
        ensure!(
            frame.body_bytes <= LARGEST_MESSAGE,
            "the tracker sent too much"
        );
        let mut body = vec![0; frame.body_bytes];
        self.stdout.read_exact(&mut body).await?;
        Ok((frame.message, body.into()))
    }
}
