//! A checkpoint is written inside a sandbox, so whoever reads it can trust none of its bytes.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use daybook_domain::{ChunkId, to_json};
use futures::executor::block_on;
use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed},
};

use crate::{
    Chunk, Entry, File, Header, Kind, Manifest, Original, RelativePath, decode_chunks,
    read_content, tests::Memory,
};

const NAMES: [&[u8]; 8] = [b"a", b"work", b"..a", b" ", b"\n", b"\"", b"\\", b"\xff"];
const WAYS_OUT: [&[u8]; 3] = [b"", b".", b".."];

fn path_of(parts: Vec<&'static [u8]>) -> impl Strategy<Value = RelativePath> {
    vec(select(parts), 1..4)
        .prop_map(|parts| RelativePath::new(OsStr::from_bytes(&parts.join(&b'/'))))
}

fn plain_path() -> impl Strategy<Value = RelativePath> {
    path_of(NAMES.into())
}

fn any_path() -> impl Strategy<Value = RelativePath> {
    path_of([&NAMES[..], &WAYS_OUT].concat())
}

fn any_entry(
    base_path: impl Strategy<Value = RelativePath> + 'static,
) -> impl Strategy<Value = Entry> {
    let id = || any::<u8>().prop_map(|byte| ChunkId([byte; 32]));
    let file = (
        any::<(u32, i64, u64)>(),
        id(),
        vec(any::<(u64, u64)>(), 0..2),
    );
    let kind = prop_oneof![
        file.prop_map(|((mode, modified, size), content, secrets)| {
            Kind::File(File {
                mode,
                modified,
                size,
                content,
                secrets: secrets.into_iter().map(|(start, end)| start..end).collect(),
            })
        }),
        any_path().prop_map(Kind::Symlink),
        any::<u32>().prop_map(|mode| Kind::Directory { mode }),
        Just(Kind::Deleted),
        base_path.prop_map(|path| Kind::FromBase { path }),
        id().prop_map(|content| Kind::GitIndex { content }),
    ];
    let original =
        (any::<(u32, u64)>(), option::of(id())).prop_map(|((mode, size), content)| Original {
            mode,
            object: "c0ffee".into(),
            content,
            size,
            secrets: Vec::new(),
        });
    let parts = (
        kind,
        option::of(original),
        any::<(bool, bool)>(),
        option::of(any_path()),
    );
    parts.prop_map(
        |(kind, original, (unlisted, from_setup), masked_path)| Entry {
            kind,
            original,
            unlisted,
            from_setup,
            masked_path,
        },
    )
}

fn manifest_with<S>(path: fn() -> S, most: usize) -> impl Strategy<Value = Manifest>
where
    S: Strategy<Value = RelativePath> + 'static,
{
    let entries = btree_map(path(), any_entry(path()), 0..most);
    let left_out = btree_map(path(), any::<i64>(), 0..3);
    (any_path(), entries, left_out).prop_map(|(root, entries, left_out)| Manifest {
        header: Header {
            root,
            ..Header::default()
        },
        entries,
        left_out,
    })
}

/// At each place, some bytes give way to others.
fn edits() -> impl Strategy<Value = Vec<(Index, usize, Vec<u8>)>> {
    let byte = prop_oneof![any::<u8>(), select(&b"\"[]{},:./\\\n0-\xff"[..])];
    vec((any::<Index>(), 0..4_usize, vec(byte, 0..4)), 0..3)
}

fn damage(mut bytes: Vec<u8>, edits: &[(Index, usize, Vec<u8>)]) -> Vec<u8> {
    for (place, length, new) in edits {
        let start = place.index(bytes.len() + 1);
        bytes.splice(start..bytes.len().min(start + length), new.iter().copied());
    }
    bytes
}

/// It does not ask [`RelativePath::is_plain`], which is what is tested.
fn stays_inside(path: &RelativePath) -> bool {
    let parts: Vec<_> = path.as_bytes().split(|byte| *byte == b'/').collect();
    !path.as_bytes().starts_with(b"/") && !parts.contains(&&b".."[..])
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_manifest_comes_back(manifest in manifest_with(plain_path, 12)) {
        let mut store = Memory::default();
        let id = manifest.write(|children, data| store.add(children, data)).unwrap();
        prop_assert_eq!(block_on(Manifest::read(&store, id)).unwrap(), manifest);
    }

    /// Each chunk is damaged before it is named, so its hash is right.
    #[test]
    fn any_damaged_manifest_is_refused_or_has_no_path_that_leads_out(
        manifest in manifest_with(any_path, 3),
        damaged_chunk in 0..4_usize,
        edits in edits(),
    ) {
        let mut store = Memory::default();
        let mut written = 0;
        let add = |children: &[ChunkId], data: &[u8]| {
            let edits = if written == damaged_chunk { &edits[..] } else { &[] };
            written += 1;
            store.add(children, &damage(data.into(), edits))
        };
        let id = manifest.write(add).unwrap();

        if let Ok(read) = block_on(Manifest::read(&store, id)) {
            let mut paths: Vec<_> = read.entries.keys().chain(read.left_out.keys()).collect();
            for entry in read.entries.values() {
                if let Kind::FromBase { path } = &entry.kind {
                    paths.push(path);
                }
            }
            for path in paths {
                prop_assert!(stays_inside(path), "{}", to_json(path));
            }
        }
    }

    #[test]
    fn any_damaged_message_gives_no_chunk_with_other_data(
        contents in vec((0..3_usize, vec(any::<u8>(), 0..40)), 0..4),
        edits in edits(),
    ) {
        let mut message = Vec::new();
        let mut chunks = Vec::new();
        for (children, data) in &contents {
            let chunk = Chunk::new(vec![ChunkId([7; 32]); *children], data);
            chunk.encode(&mut message);
            chunks.push(chunk);
        }
        prop_assert_eq!(&decode_chunks(message.clone().into()).unwrap(), &chunks);

        for chunk in decode_chunks(damage(message, &edits).into()).unwrap_or_default() {
            if let Ok(data) = chunk.data() {
                prop_assert!(contents.contains(&(chunk.children.len(), data)));
            }
        }
    }

    #[test]
    fn any_content_comes_back(runs in vec((vec(any::<u8>(), 1..9), 0..4_000_usize), 0..4)) {
        let runs: Vec<_> = runs.iter().map(|(bytes, times)| bytes.repeat(*times)).collect();
        let content = runs.concat();
        let mut store = Memory::default();
        let root = store.write(&content);
        prop_assert!(block_on(read_content(&store, root)).unwrap() == content);
    }
}
