//! A file's bytes as a tree of chunks. Its leaves hold the bytes, and the others only children.
//! Both are cut where their content says, so an edit changes only the chunks around it.

use std::{
    collections::VecDeque,
    io::{self, Read},
};

use daybook_domain::ChunkId;
use fastcdc::v2020::StreamCDC;

use crate::{Chunk, Error, Source};

const SMALLEST_LEAF: usize = 8 * 1024;
const USUAL_LEAF: usize = 32 * 1024;
const LARGEST_LEAF: usize = 64 * 1024;
const MOST_CHILDREN: usize = 1_024;
const IDS_PER_REQUEST: usize = 512;

/// Cuts the bytes into chunks, and returns the root. `store` is given each chunk's children and
/// data, and returns its id.
pub fn write_content(
    bytes: impl Read,
    mut store: impl FnMut(&[ChunkId], &[u8]) -> io::Result<ChunkId>,
) -> io::Result<ChunkId> {
    let mut level = Vec::new();
    for leaf in StreamCDC::new(bytes, SMALLEST_LEAF, USUAL_LEAF, LARGEST_LEAF) {
        level.push(store(&[], &leaf?.data)?);
    }
    if level.is_empty() {
        return store(&[], &[]);
    }
    while level.len() > 1 {
        let mut parents = Vec::new();
        let mut children = Vec::new();
        for id in level {
            children.push(id);
            let is_boundary = id.0[0] == 0 && children.len() > 1;
            if is_boundary || children.len() == MOST_CHILDREN {
                parents.push(store(&std::mem::take(&mut children), &[])?);
            }
        }
        if !children.is_empty() {
            parents.push(store(&children, &[])?);
        }
        level = parents;
    }
    Ok(level[0])
}

pub async fn read_content<S: Source>(source: &S, root: ChunkId) -> Result<Vec<u8>, S::Error> {
    let mut content = Vec::new();
    let add = |_, bytes: &[u8]| {
        content.extend_from_slice(bytes);
        Ok(())
    };
    read_contents(source, &[root], add).await?;
    Ok(content)
}

/// Gives `each` the bytes of each root in order, a piece at a time and at least once, with the
/// root's index. Small files share a request.
pub async fn read_contents<S: Source>(
    source: &S,
    roots: &[ChunkId],
    mut each: impl FnMut(usize, &[u8]) -> Result<(), S::Error>,
) -> Result<(), S::Error> {
    let mut pending: VecDeque<_> = roots.iter().enumerate().map(Pending::new).collect();
    while let Some(front) = pending.front_mut() {
        let Some(chunk) = front.chunk.take() else {
            let unfetched = pending.iter().take_while(|next| next.chunk.is_none());
            let ids: Vec<_> = unfetched
                .take(IDS_PER_REQUEST)
                .map(|next| next.id)
                .collect();
            for (next, chunk) in pending.iter_mut().zip(get_some(source, &ids).await?) {
                next.chunk = Some(chunk);
            }
            continue;
        };
        let root = front.root;
        pending.pop_front();
        let data = chunk.data()?;
        if chunk.children.is_empty() {
            each(root, &data)?;
        }
        for child in chunk.children.iter().rev() {
            pending.push_front(Pending::new((root, child)));
        }
    }
    Ok(())
}

/// As [`Source::get`], and checked to be what was asked for.
pub(crate) async fn get_some<S: Source>(
    source: &S,
    ids: &[ChunkId],
) -> Result<Vec<Chunk>, S::Error> {
    let ids = &ids[..ids.len().min(IDS_PER_REQUEST)];
    let chunks = source.get(ids).await?;
    let given: Vec<_> = chunks.iter().map(|chunk| chunk.id).collect();
    if given.is_empty() || !ids.starts_with(&given) {
        return Err(Error::Damaged(format!("chunk {} is missing", ids[0])).into());
    }
    Ok(chunks)
}

struct Pending {
    root: usize,
    id: ChunkId,
    chunk: Option<Chunk>,
}

impl Pending {
    fn new((root, id): (usize, &ChunkId)) -> Self {
        Self {
            root,
            id: *id,
            chunk: None,
        }
    }
}
