//! What a diff says of particular files, and at its limits.

use std::time::Duration;

use daybook_domain::{BlobId, Skipped};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use super::*;
use crate::read_stored;

const KEY: &str = "sk-of-the-tenant";

fn tree(files: &[(&str, &str)]) -> Tree {
    let mut tree = Tree::new();
    for (path, content) in files {
        let node = Node {
            mode: PLAIN,
            content: content.as_bytes().into(),
        };
        tree.insert(path.as_bytes().into(), node);
    }
    tree
}

fn diff_with(limits: Limits, base: &[(&str, &str)], now: &[(&str, &str)]) -> Diff {
    let mut store = Memory::default();
    let end = store.manifest(&tree(base), &tree(now));
    store.try_diff(None, &end, limits).unwrap()
}

fn diff_of(base: &[(&str, &str)], now: &[(&str, &str)]) -> Diff {
    diff_with(Limits::default(), base, now)
}

fn numbered(prefix: &str, count: usize) -> String {
    (0..count).map(|n| format!("{prefix}{n}\n")).collect()
}

fn changes(diff: &Diff) -> Value {
    json!(diff.changes)
}

fn entry<'a>(manifest: &'a mut Manifest, path: &str) -> &'a mut Entry {
    manifest.entries.get_mut(&in_work(path)).unwrap()
}

/// A manifest of one file, in which each of `KEY` is noted as a secret.
fn with_secrets(store: &mut Memory, base: &[(&str, &str)], content: &str) -> Manifest {
    let mut manifest = store.manifest(&tree(base), &tree(&[("env", content)]));
    if let Kind::File(file) = &mut entry(&mut manifest, "env").kind {
        for (at, _) in content.match_indices(KEY) {
            file.secrets.push(at as u64..(at + KEY.len()) as u64);
        }
    }
    manifest
}

#[test]
fn a_file_that_moved_and_changed_reads_as_git_writes_it() {
    let old = "fn main() {\n 1\n 2\n 3\n 4\n 5\n 6\n 7\n 8\n}";
    let diff = diff_of(&[("a b", old)], &[("z", &old.replace('6', "six"))]);

    assert_eq!(
        diff.patch,
        "diff --git a/a b b/z\nsimilarity index 87%\nrename from a b\nrename to z\n\
         index 0c9c9ac..450e258 100644\n--- a/a b\t\n+++ b/z\n@@ -4,7 +4,7 @@ fn main() {\n  \
         3\n  4\n  5\n- 6\n+ six\n  7\n  8\n }\n\\ No newline at end of file\n"
    );
    assert_eq!(diff.files, ["a b", "z"]);
    assert_eq!(
        changes(&diff),
        json!([
            {"path": "z", "oldPath": "a b", "status": "renamed", "additions": 1, "deletions": 1},
        ])
    );
}

#[test]
fn a_new_mode_and_a_new_type_are_named() {
    let base = tree(&[("link", "old\n"), ("script", "s\n")]);
    let mut now = tree(&[("link", "target"), ("script", "s\n")]);
    now.get_mut(&b"link"[..]).unwrap().mode = LINK;
    now.get_mut(&b"script"[..]).unwrap().mode = EXECUTABLE;
    let mut store = Memory::default();
    let end = store.manifest(&base, &now);

    assert_eq!(
        changes(&store.diff(None, &end)),
        json!([
            {"path": "link", "status": "type_changed", "oldMode": "100644", "newMode": "120000",
             "additions": 1, "deletions": 1},
            {"path": "script", "status": "modified", "oldMode": "100644", "newMode": "100755",
             "additions": 0, "deletions": 0},
        ])
    );
}

#[test]
fn equal_files_that_moved_keep_their_names_and_are_not_read() {
    let limits = Limits {
        read_bytes: 0,
        ..Limits::default()
    };
    let base = [("old/a", "same\n"), ("old/b", "same\n")];
    let diff = diff_with(limits, &base, &[("new/b", "same\n"), ("other/a", "same\n")]);

    assert!(!diff.truncated);
    let old_paths: Vec<_> = diff.changes.iter().map(|it| &it.old_path).collect();
    assert_eq!(json!(old_paths), json!(["old/b", "old/a"]));
}

#[test]
fn the_largest_files_are_cut_and_still_counted() {
    let limits = Limits {
        patch_bytes: 1_000,
        ..Limits::default()
    };
    let fits_alone = numbered("", 180);
    let long = numbered("line ", 400);
    let edited = long.replace("line 7\n", "");
    let now = [("a", &*fits_alone), ("b", &*edited), ("c", "small\n")];

    let diff = diff_with(limits, &[("b", &long)], &now);

    let why = "the patch would be over its size limit";
    assert_eq!(
        changes(&diff),
        json!([
            {"path": "a", "status": "added", "additions": 180, "deletions": 0, "omitted": why},
            {"path": "b", "status": "modified", "additions": 0, "deletions": 1},
            {"path": "c", "status": "added", "additions": 1, "deletions": 0},
        ])
    );
    assert!(diff.truncated && diff.patch.starts_with("diff --git a/b b/b\n"));
}

#[test]
fn each_limit_costs_only_the_files_past_it() {
    let large = numbered("", 100);
    let files = [("deep/er/large", &*large), ("small", "s\n")];
    let usual = Limits::default();
    let omitted = |limits| -> Vec<_> {
        let diff = diff_with(limits, &[], &files);
        assert!(diff.truncated);
        let changes = diff.changes.iter();
        changes.map(|change| change.omitted.is_some()).collect()
    };

    let file_bytes = 100;
    assert_eq!(
        omitted(Limits {
            file_bytes,
            ..usual
        }),
        [true, false]
    );
    let read_bytes = large.len() as u64;
    assert_eq!(
        omitted(Limits {
            read_bytes,
            ..usual
        }),
        [true, false]
    );
    let time = Duration::ZERO;
    assert_eq!(omitted(Limits { time, ..usual }), [true, true]);
    let listed = diff_with(Limits { files: 1, ..usual }, &[], &files);
    assert_eq!(listed.files, ["small"]);
    assert_eq!(listed.skipped[0].path, "deep/er/large");
}

#[test]
fn a_diffs_usual_limits_are_the_manuals() {
    let usual = Limits::default();
    assert_eq!(usual.patch_bytes, 8 << 20);
    assert_eq!(usual.file_bytes, 16 << 20);
    assert_eq!(usual.read_bytes, 256 << 20);
    assert_eq!(usual.files, 100_000);
    assert_eq!(usual.time, Duration::from_secs(20));
}

#[test]
fn a_million_lines_of_both_versions_together_are_compared() {
    let is_omitted = |lines: usize| {
        let diff = diff_of(&[("f", "old\n")], &[("f", &"\n".repeat(lines - 1))]);
        diff.changes[0].omitted.is_some()
    };
    assert!(!is_omitted(1_000_000));
    assert!(is_omitted(1_000_001));
}

#[test]
fn a_file_of_very_many_lines_is_compared_only_where_it_changed() {
    let blank = "\n".repeat(600_000);
    let once = diff_of(&[("f", &blank)], &[("f", &format!("{blank}end\n"))]);
    let twice = diff_of(&[("f", &blank)], &[("f", &format!("start{blank}end\n"))]);

    assert!(
        once.patch
            .ends_with("@@ -599998,3 +599998,4 @@\n \n \n \n+end\n")
    );
    assert_eq!(
        changes(&twice)[0]["omitted"],
        "it has too many lines to compare"
    );
}

#[test]
fn a_turn_reads_only_the_pages_that_it_changed() {
    let mut store = Memory::default();
    let names: Vec<_> = (0..5_000).map(|number| number.to_string()).collect();
    let mut files: Vec<_> = names.iter().map(|name| (&**name, "x\n")).collect();
    let start = store.manifest(&Tree::new(), &tree(&files));
    files[2_500].1 = "y\n";
    let end = store.manifest(&Tree::new(), &tree(&files));

    assert_eq!(store.diff(Some(&start), &end).files, ["2500"]);
    // Of each side: the root, a page and the file.
    assert_eq!(store.chunks_read.into_inner(), 6);
}

#[test]
fn what_is_not_work_or_not_known_is_not_shown() {
    let mut store = Memory::default();
    let before = [("grew", "g\n"), ("ignored", "i\n"), ("touched", "t\n")];
    let start = store.manifest(&Tree::new(), &tree(&before));
    let after = [("ignored", "i2\n"), ("touched", "t\n"), ("in/.git/x", "x")];
    let mut end = store.manifest(&Tree::new(), &tree(&after));
    entry(&mut end, "ignored").unlisted = true;
    let Kind::File(touched) = &mut entry(&mut end, "touched").kind else {
        panic!()
    };
    touched.modified += 1;
    touched.mode = 0o600;
    let outside = entry(&mut end, "touched").clone();
    end.entries
        .insert(RelativePath::new("home/x"), outside.clone());
    end.entries.insert(RelativePath::new("workshop"), outside);
    let skipped = |path: &str| Skipped {
        path: path.into(),
        reason: "too large".into(),
    };
    end.header.skipped = ["grew", "~/state", ".git/objects"].map(skipped).into();

    let diff = store.diff(Some(&start), &end);

    let expected = Diff {
        skipped: vec![skipped("grew")],
        truncated: true,
        ..Diff::default()
    };
    assert_eq!(diff, expected);
}

#[test]
fn an_original_that_was_not_kept_is_named() {
    let mut store = Memory::default();
    let base = tree(&[("f", "old\n")]);
    let mut changed = store.manifest(&base, &tree(&[("f", "new\n")]));
    forget_original(entry(&mut changed, "f"));

    assert_eq!(
        changes(&store.diff(None, &changed)),
        json!([{"path": "f", "status": "modified", "noOriginal": true}])
    );
    let undone = store.diff(Some(&changed), &Manifest::default());
    assert!(undone.truncated && undone.patch.is_empty() && undone.changes[0].no_original);
}

#[test]
fn a_secret_is_masked_on_both_sides_though_only_one_knows_it() {
    let mut store = Memory::default();
    let old = format!("KEY={KEY}\n");
    let base = [("env", &*old)];
    let known = with_secrets(&mut store, &base, &format!("{old}one\n"));
    let unknown = store.manifest(&tree(&base), &tree(&[("env", &format!("{old}two\n"))]));

    let session = store.diff(None, &known);
    let turn = store.diff(Some(&known), &unknown);

    assert!(session.patch.ends_with("@@\n KEY=***\n+one\n"));
    assert!(turn.patch.ends_with("@@\n KEY=***\n-one\n+two\n"));
    assert!(session.changes[0].masked && turn.changes[0].masked);
    let real_id = ObjectHash::Sha1.blob_id(old.as_bytes());
    assert!(!session.patch.contains(&real_id[..7]));
}

#[test]
fn a_secret_that_cannot_be_masked_keeps_its_file_out_of_the_patch() {
    let mut store = Memory::default();
    let binary = with_secrets(&mut store, &[], &format!("\0{KEY}"));
    let mut no_original = with_secrets(&mut store, &[("env", "old")], KEY);
    forget_original(entry(&mut no_original, "env"));
    let only_secret = with_secrets(&mut store, &[("env", "***")], KEY);
    let empty = Manifest::default();

    for (start, end) in [
        (&empty, &binary),
        (&binary, &empty),
        (&empty, &no_original),
        (&empty, &only_secret),
    ] {
        let diff = store.diff(Some(start), end);
        assert_eq!(diff.patch, "");
        assert!(diff.changes[0].omitted.as_ref().unwrap().contains("secret"));
    }
}

#[test]
fn a_manifest_with_no_base_or_with_false_sizes_gives_no_diff() {
    let mut store = Memory::default();
    let mut baseless = Manifest::default();
    baseless.header.no_diff = Some("no git".into());
    let mut lying = store.manifest(&Tree::new(), &tree(&[("f", "long")]));
    if let Kind::File(file) = &mut entry(&mut lying, "f").kind {
        file.size = 1;
    }
    let mut why = |end| store.try_diff(None, end, Limits::default()).unwrap_err().0;

    assert_eq!(why(&baseless), "no git");
    assert!(why(&lying).ends_with("f is larger than it says"));
}

#[test]
fn a_stored_diff_gains_its_changes() {
    let mut noise = vec![0; 99];
    StdRng::seed_from_u64(1).fill_bytes(&mut noise[1..]);
    let base = tree(&[("edit", "-- a\nb\n"), ("gone", "g\n"), ("link", "l\n")]);
    let mut now = tree(&[("bin", ""), ("edit", "++ a\nb\nc\n"), ("link", "to")]);
    now.get_mut(&b"bin"[..]).unwrap().content = noise;
    now.get_mut(&b"link"[..]).unwrap().mode = LINK;
    now.get_mut(&b"edit"[..]).unwrap().mode = EXECUTABLE;
    let mut store = Memory::default();
    let end = store.manifest(&base, &now);
    let diff = store.diff(None, &end);
    let old = json!({"Ok": {"patch": diff.patch, "files": diff.files}}).to_string();
    let blob = BlobId::known("chk_1");
    let mut parts = Vec::new();
    let packed = zstd::encode_all(old.as_bytes(), 1).unwrap();
    for (number, part) in packed.chunks(100).enumerate() {
        let chunk = Chunk {
            id: *parts.push_mut(ChunkId([number as u8; 32])),
            children: Vec::new(),
            compressed: part.to_vec().into(),
        };
        store.chunks.insert(chunk.id, chunk);
    }
    let root = Chunk::new(parts, &[]);
    store.chunks.insert(ChunkId::of_archive(&blob), root);

    assert_eq!(block_on(read_stored(&store, &blob)).unwrap(), diff);
}
