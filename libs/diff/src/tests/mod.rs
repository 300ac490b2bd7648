//! Trees of files become manifests as the tracker would write them, and real git judges the patch.

mod against_git;
mod examples;

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    sync::atomic::{AtomicUsize, Ordering},
};

use daybook_checkpoint::{
    Chunk, Entry, File, Kind, Manifest, Original, RelativePath, Source, WORK, write_content,
};
use daybook_domain::{ChunkId, Diff};
use futures::executor::block_on;

use crate::{Limits, NoDiff, between, pair::ObjectHash};

type Tree = BTreeMap<Vec<u8>, Node>;

#[derive(Clone, Debug, PartialEq)]
struct Node {
    mode: u32,
    content: Vec<u8>,
}

const PLAIN: u32 = 0o100_644;
const EXECUTABLE: u32 = 0o100_755;
const LINK: u32 = 0o120_000;

#[derive(Default)]
struct Memory {
    chunks: HashMap<ChunkId, Chunk>,
    chunks_read: AtomicUsize,
}

#[derive(Debug)]
struct Failed(String);

impl Memory {
    fn add(&mut self, children: &[ChunkId], data: &[u8]) -> io::Result<ChunkId> {
        let chunk = Chunk::new(children.into(), data);
        let id = chunk.id;
        self.chunks.insert(id, chunk);
        Ok(id)
    }

    fn write(&mut self, bytes: &[u8]) -> ChunkId {
        write_content(bytes, |children, data| self.add(children, data)).unwrap()
    }

    fn manifest(&mut self, base: &Tree, tree: &Tree) -> Manifest {
        let mut manifest = Manifest::default();
        for path in base.keys().chain(tree.keys()) {
            if base.get(path) == tree.get(path) {
                continue;
            }
            let mut entry = Entry::new(match tree.get(path) {
                Some(node) => self.kind_of(node),
                None => Kind::Deleted,
            });
            entry.original = base.get(path).map(|node| Original {
                mode: node.mode,
                object: ObjectHash::Sha1.blob_id(&node.content),
                content: Some(self.write(&node.content)),
                size: node.content.len() as u64,
                secrets: Vec::new(),
            });
            manifest.entries.insert(in_work(path), entry);
        }
        manifest
    }

    fn kind_of(&mut self, node: &Node) -> Kind {
        if node.mode == LINK {
            return Kind::Symlink(RelativePath::new(OsStr::from_bytes(&node.content)));
        }
        Kind::File(File {
            mode: node.mode & 0o777,
            modified: 0,
            size: node.content.len() as u64,
            content: self.write(&node.content),
            secrets: Vec::new(),
        })
    }

    fn try_diff(
        &mut self,
        start: Option<&Manifest>,
        end: &Manifest,
        limits: Limits,
    ) -> Result<Diff, Failed> {
        let mut write = |manifest: &Manifest| {
            let written = manifest.write(|children, data| self.add(children, data));
            written.unwrap()
        };
        let start = start.map(&mut write);
        let end = write(end);
        block_on(between(self, start, end, limits))
    }

    fn diff(&mut self, start: Option<&Manifest>, end: &Manifest) -> Diff {
        self.try_diff(start, end, Limits::default()).unwrap()
    }
}

impl Source for Memory {
    type Error = Failed;

    async fn get(&self, ids: &[ChunkId]) -> Result<Vec<Chunk>, Failed> {
        let found = ids.iter().take(7).map_while(|id| self.chunks.get(id));
        let chunks: Vec<_> = found.cloned().collect();
        self.chunks_read.fetch_add(chunks.len(), Ordering::Relaxed);
        Ok(chunks)
    }
}

impl From<daybook_checkpoint::Error> for Failed {
    fn from(error: daybook_checkpoint::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<NoDiff> for Failed {
    fn from(NoDiff(why): NoDiff) -> Self {
        Self(why)
    }
}

fn in_work(path: impl AsRef<[u8]>) -> RelativePath {
    RelativePath::new(WORK).join(OsStr::from_bytes(path.as_ref()))
}

fn forget_original(entry: &mut Entry) {
    if let Some(original) = &mut entry.original {
        original.content = None;
        original.size = 0;
    }
}
