use std::{collections::HashMap, ffi::OsStr, io, os::unix::ffi::OsStrExt};

use daybook_domain::ChunkId;
use futures::executor::block_on;
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::*;

/// A store that gives at most three chunks at a time, and counts the bytes that were new to it.
#[derive(Default)]
pub struct Memory {
    chunks: HashMap<ChunkId, Chunk>,
    new_bytes: usize,
}

impl Memory {
    pub fn add(&mut self, children: &[ChunkId], data: &[u8]) -> io::Result<ChunkId> {
        let chunk = Chunk::new(children.into(), data);
        let id = chunk.id;
        if !self.chunks.contains_key(&id) {
            let mut message = Vec::new();
            chunk.encode(&mut message);
            self.new_bytes += message.len();
            self.chunks.insert(id, chunk);
        }
        Ok(id)
    }

    pub fn write(&mut self, bytes: &[u8]) -> ChunkId {
        write_content(bytes, |children, data| self.add(children, data)).unwrap()
    }
}

impl Source for Memory {
    type Error = Error;

    async fn get(&self, ids: &[ChunkId]) -> Result<Vec<Chunk>, Error> {
        let mut message = Vec::new();
        for chunk in ids.iter().take(3).map_while(|id| self.chunks.get(id)) {
            chunk.encode(&mut message);
        }
        decode_chunks(message.into())
    }
}

fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    StdRng::seed_from_u64(7).fill_bytes(&mut noise);
    noise
}

fn file(content: ChunkId) -> Entry {
    Entry::new(Kind::File(File {
        mode: 0o644,
        modified: 1,
        size: 1,
        content,
        secrets: Vec::new(),
    }))
}

#[test]
fn contents_come_back_whole_and_in_order() {
    let mut store = Memory::default();
    let contents = [
        vec![],
        b"a".to_vec(),
        noise(3_000_000),
        vec![],
        vec![0; 1_000_000],
    ];
    let roots = contents.each_ref().map(|content| store.write(content));

    let mut read: Vec<Vec<u8>> = Vec::new();
    let add = |index: usize, bytes: &[u8]| {
        read.resize(index + 1, Vec::new());
        read[index].extend(bytes);
        Ok(())
    };
    block_on(read_contents(&store, &roots, add)).unwrap();

    assert!(read == contents);
}

#[test]
fn an_insertion_into_a_large_file_adds_little() {
    let mut store = Memory::default();
    let mut content = noise(20_000_000);
    store.write(&content);
    store.new_bytes = 0;

    content.splice(9_000_000..9_000_000, *b"a new line\n");
    let root = store.write(&content);

    assert!(
        (1..100_000).contains(&store.new_bytes),
        "{}",
        store.new_bytes
    );
    assert!(block_on(read_content(&store, root)).unwrap() == content);
}

#[test]
fn a_manifest_comes_back_whole_and_a_change_to_it_adds_little() {
    let mut store = Memory::default();
    let mut manifest = Manifest::default();
    for number in 0..10_000_u32 {
        let path = RelativePath::new(format!("work/{number}"));
        manifest
            .entries
            .insert(path, file(store.write(&number.to_be_bytes())));
    }
    manifest
        .write(|children, data| store.add(children, data))
        .unwrap();
    store.new_bytes = 0;

    let latin = RelativePath::new(OsStr::from_bytes(b"work/5\xe9"));
    manifest.entries.insert(latin, Entry::new(Kind::Deleted));
    let id = manifest
        .write(|children, data| store.add(children, data))
        .unwrap();

    assert!(
        (1..50_000).contains(&store.new_bytes),
        "{}",
        store.new_bytes
    );
    assert!(block_on(Manifest::read(&store, id)).unwrap() == manifest);
}

#[test]
fn damage_is_noticed() {
    let mut store = Memory::default();
    let root = store.write(b"right");
    store.chunks.get_mut(&root).unwrap().compressed = Chunk::new(Vec::new(), b"wrong").compressed;
    let mut escaping = Manifest::default();
    escaping
        .entries
        .insert(RelativePath::new("work/../../x"), file(root));
    let escaping = escaping
        .write(|children, data| store.add(children, data))
        .unwrap();

    block_on(read_content(&store, root)).unwrap_err();
    block_on(read_content(&store, ChunkId([0; 32]))).unwrap_err();
    block_on(Manifest::read(&store, escaping)).unwrap_err();
    decode_chunks(vec![0; 39].into()).unwrap_err();
}

#[test]
fn a_path_that_leads_out_is_refused_as_left_out_and_as_the_source_of_a_copy() {
    let outside = RelativePath::new("../x");
    let mut left_out = Manifest::default();
    left_out.left_out.insert(outside.clone(), 0);
    let mut copied = Manifest::default();
    let copy = Entry::new(Kind::FromBase { path: outside });
    copied.entries.insert(RelativePath::new("work/x"), copy);

    for manifest in [left_out, copied] {
        let mut store = Memory::default();
        let id = manifest.write(|children, data| store.add(children, data));
        block_on(Manifest::read(&store, id.unwrap())).unwrap_err();
    }
}
