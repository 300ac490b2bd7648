//! A chunk: some bytes and the chunks that they refer to, named by the hash of both.

use std::io;

use bytes::{Buf, BufMut, Bytes};
use daybook_domain::{ChunkId, ChunkProof};
use sha2::{Digest, Sha256};

/// Of a chunk's data before compression, and again of its list of children.
pub const LARGEST_CHUNK: usize = 256 * 1024;
const ZSTD_LEVEL: i32 = 1;

#[derive(Clone, Debug, PartialEq)]
pub struct Chunk {
    pub id: ChunkId,
    pub children: Vec<ChunkId>,
    /// Its data, as one zstd frame.
    pub compressed: Bytes,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the checkpoint is damaged: {0}")]
    Damaged(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Where chunks are read from.
pub trait Source {
    type Error: From<Error>;

    /// The first of these chunks, in order: at least one, and as many as suits it.
    fn get(&self, ids: &[ChunkId]) -> impl Future<Output = Result<Vec<Chunk>, Self::Error>> + Send;
}

impl Chunk {
    pub fn new(children: Vec<ChunkId>, data: &[u8]) -> Self {
        let compressed =
            zstd::bulk::compress(data, ZSTD_LEVEL).expect("any bytes can be compressed");
        Self {
            id: Self::id_of(&children, data),
            children,
            compressed: compressed.into(),
        }
    }

    pub fn id_of(children: &[ChunkId], data: &[u8]) -> ChunkId {
        let mut hash = Sha256::new();
        hash.update((children.len() as u32).to_be_bytes());
        for child in children {
            hash.update(child.0);
        }
        hash.update(data);
        ChunkId(hash.finalize().into())
    }

    /// Fails unless it is what its id says.
    pub fn data(&self) -> Result<Vec<u8>, Error> {
        match zstd::bulk::decompress(&self.compressed, LARGEST_CHUNK) {
            Ok(data) if Self::id_of(&self.children, &data) == self.id => Ok(data),
            Ok(_) | Err(_) => Err(Error::Damaged(format!("chunk {} has other bytes", self.id))),
        }
    }

    pub fn proof(&self) -> ChunkProof {
        let mut hash = Sha256::new();
        for child in &self.children {
            hash.update(child.0);
        }
        hash.update(&self.compressed);
        ChunkProof(*hash.finalize().first_chunk().expect("a hash is longer"))
    }

    /// Appends it to a message of chunks.
    pub fn encode(&self, message: &mut Vec<u8>) {
        message.put_slice(&self.id.0);
        message.put_u32(self.children.len() as u32);
        for child in &self.children {
            message.put_slice(&child.0);
        }
        message.put_u32(self.compressed.len() as u32);
        message.put_slice(&self.compressed);
    }
}

/// Reads what [`Chunk::encode`] wrote. It does not check their ids.
pub fn decode_chunks(mut message: Bytes) -> Result<Vec<Chunk>, Error> {
    let mut chunks = Vec::new();
    while !message.is_empty() {
        let chunk = decode(&mut message);
        chunks.push(chunk.ok_or_else(|| Error::Damaged("a message of chunks is cut".into()))?);
    }
    Ok(chunks)
}

fn decode(message: &mut Bytes) -> Option<Chunk> {
    let id = decode_id(message)?;
    let mut children = Vec::new();
    for _ in 0..message.try_get_u32().ok()? {
        children.push(decode_id(message)?);
    }
    let size = message.try_get_u32().ok()? as usize;
    let compressed = (size <= message.len()).then(|| message.split_to(size))?;
    Some(Chunk {
        id,
        children,
        compressed,
    })
}

fn decode_id(message: &mut Bytes) -> Option<ChunkId> {
    let mut id = [0; 32];
    message.try_copy_to_slice(&mut id).ok()?;
    Some(ChunkId(id))
}
