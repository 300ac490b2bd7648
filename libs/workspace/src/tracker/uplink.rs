//! The tracker's end of its pipes to the runner, which reaches the store of chunks for it.

use std::{
    collections::HashSet,
    io::{self, BufRead, Read, Write},
};

use anyhow::{Result, ensure};
use daybook_checkpoint::{Chunk, Source, decode_chunks, write_content};
use daybook_domain::ChunkId;

use crate::tracker_protocol::{BATCH_BYTES, Frame, Reply, Request};

pub struct Uplink;

/// Sends the chunks of one save, each once, and none that the store is known to hold.
#[derive(Default)]
pub struct ChunkWriter {
    pub held: HashSet<ChunkId>,
    batch: Vec<u8>,
}

/// Some bytes, once they are stored.
pub struct Written {
    pub root: ChunkId,
    pub chunks: Vec<ChunkId>,
}

impl Uplink {
    pub fn send(&self, reply: &Reply, body: &[u8]) -> io::Result<()> {
        let mut output = io::stdout().lock();
        output.write_all(&Frame::encode(reply, body))?;
        output.flush()
    }

    pub fn receive(&self) -> Result<(Request, Vec<u8>)> {
        let mut input = io::stdin().lock();
        let mut line = String::new();
        input.read_line(&mut line)?;
        let frame: Frame<Request> = serde_json::from_str(&line)?;
        let mut body = vec![0; frame.body_bytes];
        input.read_exact(&mut body)?;
        Ok((frame.message, body))
    }
}

impl Source for Uplink {
    type Error = anyhow::Error;

    async fn get(&self, ids: &[ChunkId]) -> Result<Vec<Chunk>> {
        self.send(&Reply::Get(ids.into()), &[])?;
        let (request, body) = self.receive()?;
        ensure!(matches!(request, Request::Chunks), "no chunks came");
        Ok(decode_chunks(body.into())?)
    }
}

impl ChunkWriter {
    pub fn store(&mut self, children: &[ChunkId], data: &[u8]) -> io::Result<ChunkId> {
        let id = Chunk::id_of(children, data);
        if self.held.insert(id) {
            Chunk::new(children.into(), data).encode(&mut self.batch);
        }
        if self.batch.len() >= BATCH_BYTES {
            self.flush()?;
        }
        Ok(id)
    }

    pub fn write(&mut self, bytes: impl Read) -> io::Result<Written> {
        let mut chunks = Vec::new();
        let root = write_content(bytes, |children, data| {
            let id = self.store(children, data)?;
            chunks.push(id);
            Ok(id)
        })?;
        Ok(Written { root, chunks })
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if !self.batch.is_empty() {
            Uplink.send(&Reply::Put, &std::mem::take(&mut self.batch))?;
        }
        Ok(())
    }
}
