//! Random changes to random trees: `git apply` must take the patch, and arrive at the same tree.

use std::{
    fs::{self, Permissions},
    os::unix::{ffi::OsStringExt, fs::PermissionsExt},
    path::Path,
    process::Command,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use daybook_domain::ChangeStatus;
use rand::{Rng, RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tempfile::TempDir;

use super::*;

const NAMES: &[&[u8]] = &[
    b"a",
    b"b",
    b"c.rs",
    b"two words",
    b" lead",
    b"trail ",
    b"x b",
    b"tab\there",
    b"line\nfeed",
    b"return\r",
    b"\"quoted\"",
    b"back\\slash",
    "gr\u{fc}n".as_bytes(),
    b"latin\xe9",
    b"-dash",
    b"dev",
    b"null",
    b"\x1b[31m",
];
const LINES: &[&[u8]] = &[
    b"\n",
    b"\n",
    b"}\n",
    b"fn main() {\n",
    b"    indented\n",
    b"windows\r\n",
    b"\r\n",
    b"old\rmac\n",
    b"caf\xe9\n",
    b"\xef\xbb\xbfmark\n",
    b"trailing \t\n",
    b"-- a/b\n",
    b"++ b/b\n",
    b"@@ -1 +1 @@\n",
    b"diff --git a/a b/a\n",
    b"\\ No newline at end of file\n",
];

/// `DIFF_SEEDS=10000` tries more.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("DIFF_SEEDS").map_or(150, |count| count.parse().unwrap())
}

#[test]
fn a_patch_takes_git_from_one_tree_to_the_other_and_back() {
    let mut statuses = Vec::new();
    for seed in seeds() {
        let random = &mut StdRng::seed_from_u64(seed);
        let base = changed(random, &Tree::new());
        let middle = changed(random, &base);
        let mut last = changed(random, &middle);
        if random.random_bool(0.2) {
            last = changed(random, &base);
        }
        let mut store = Memory::default();
        let start = store.manifest(&base, &middle);
        let end = store.manifest(&base, &last);

        for (before, start) in [(&base, None), (&middle, Some(&start))] {
            let diff = store.diff(start, &end);

            let folder = Folder::with(seed, before, &diff);
            assert!(!diff.truncated, "seed {seed}");
            assert_eq!(diff.files, paths_that_differ(before, &last), "seed {seed}");
            assert_eq!(counts(&diff), folder.counts(), "seed {seed}");
            folder.assert_applies(&[], &last);
            // Git makes a file that it brings back a plain one, whatever its mode was.
            if before.values().all(|node| node.mode == PLAIN) {
                folder.assert_applies(&["--reverse"], before);
            }
            statuses.extend(diff.changes.iter().map(|change| change.status));
        }
    }
    let renames = statuses.iter().filter(|it| **it == ChangeStatus::Renamed);
    assert!(renames.count() > 20);
}

#[test]
fn a_patch_is_whole_without_the_originals() {
    for seed in seeds() {
        let random = &mut StdRng::seed_from_u64(seed);
        let base = changed(random, &Tree::new());
        let last = changed(random, &base);
        let mut store = Memory::default();
        let mut end = store.manifest(&base, &last);
        end.entries.values_mut().for_each(forget_original);

        let diff = store.diff(None, &end);

        assert!(!diff.truncated, "seed {seed}");
        Folder::with(seed, &base, &diff).assert_applies(&[], &last);
    }
}

#[test]
fn a_patch_that_is_cut_still_applies_and_names_all_that_it_lacks() {
    let mut cut = 0;
    for seed in seeds() {
        let random = &mut StdRng::seed_from_u64(seed);
        let base = changed(random, &Tree::new());
        let last = changed(random, &base);
        let mut store = Memory::default();
        let end = store.manifest(&base, &last);
        let limits = Limits {
            patch_bytes: random.random_range(0..2_000),
            ..Limits::default()
        };

        let diff = store.try_diff(None, &end, limits).unwrap();

        assert!(exact_patch(&diff).len() <= limits.patch_bytes);
        let folder = Folder::with(seed, &base, &diff);
        folder.git(&["apply", "--allow-empty", "../patch"]);
        let mut named = Vec::new();
        for change in diff.changes.iter().filter(|it| it.omitted.is_some()) {
            named.extend(change.old_path.iter().chain([&change.path]).cloned());
        }
        let mut lacking = paths_that_differ(&folder.tree(), &last);
        named.sort();
        lacking.sort();
        assert_eq!(lacking, named, "seed {seed}");
        assert_eq!(diff.truncated, !named.is_empty(), "seed {seed}");
        cut += usize::from(diff.truncated);
    }
    assert!(cut > 20);
}

fn changed(random: &mut StdRng, tree: &Tree) -> Tree {
    let mut tree = tree.clone();
    for _ in 0..random.random_range(1..10) {
        let paths: Vec<_> = tree.keys().cloned().collect();
        let Some(path) = paths.choose(random).filter(|_| random.random_bool(0.7)) else {
            put(&mut tree, new_path(random), new_node(random));
            continue;
        };
        let mut node = tree.remove(path).unwrap();
        let mut path = path.clone();
        match random.random_range(0..10) {
            0 => continue,
            1 => node = new_node(random),
            2 if node.mode != LINK => node.mode ^= PLAIN ^ EXECUTABLE,
            3 => path = new_path(random),
            4 => path = [&path[..], b"/", NAMES.choose(random).unwrap()].concat(),
            5 => path = path.split(|byte| *byte == b'/').next().unwrap().into(),
            _ => {}
        }
        if node.mode != LINK && random.random_bool(0.7) {
            edit(random, &mut node.content);
        }
        put(&mut tree, path, node);
    }
    tree
}

/// It takes the place of any file or directory that is in its way.
fn put(tree: &mut Tree, path: Vec<u8>, node: Node) {
    let new = Path::new(OsStr::from_bytes(&path));
    tree.retain(|other, _| {
        let other = Path::new(OsStr::from_bytes(other));
        !other.starts_with(new) && !new.starts_with(other)
    });
    tree.insert(path, node);
}

fn new_path(random: &mut StdRng) -> Vec<u8> {
    let depth = random.random_range(1..4);
    let names: Vec<_> = (0..depth).map(|_| *NAMES.choose(random).unwrap()).collect();
    names.join(&b'/')
}

fn new_node(random: &mut StdRng) -> Node {
    let mut mode = *[PLAIN, PLAIN, PLAIN, EXECUTABLE].choose(random).unwrap();
    let mut content = Vec::new();
    match random.random_range(0..10) {
        0 => {}
        1 => {
            mode = LINK;
            // It dangles: git cannot apply even its own patch where a link is a loop.
            content = [b"missing/", &new_path(random)[..]].concat();
        }
        2 => {
            content.resize(random.random_range(1..400), 0);
            random.fill_bytes(&mut content[1..]);
        }
        _ => {
            let variety = random.random_range(2..=LINES.len());
            for _ in 0..random.random_range(1..60) {
                content.extend(*LINES[..variety].choose(random).unwrap());
            }
            edit(random, &mut content);
        }
    }
    Node { mode, content }
}

fn edit(random: &mut StdRng, content: &mut Vec<u8>) {
    for _ in 0..random.random_range(1..4) {
        let mut lines: Vec<_> = content.split_inclusive(|byte| *byte == b'\n').collect();
        let start = random.random_range(0..=lines.len());
        let end = lines.len().min(start + random.random_range(0..3));
        let count = random.random_range(0..3);
        let new: Vec<_> = (0..count).map(|_| *LINES.choose(random).unwrap()).collect();
        lines.splice(start..end, new);
        *content = lines.concat();
    }
    if random.random_bool(0.2) {
        content.pop();
    }
}

fn paths_that_differ(one: &Tree, other: &Tree) -> Vec<String> {
    let mut paths: Vec<_> = one.keys().chain(other.keys()).collect();
    paths.retain(|path| one.get(*path) != other.get(*path));
    paths.sort();
    paths.dedup();
    let lossy = |path: &Vec<u8>| String::from_utf8_lossy(path).into_owned();
    paths.into_iter().map(lossy).collect()
}

fn counts(diff: &Diff) -> (u64, u64) {
    let additions = diff.changes.iter().filter_map(|change| change.additions);
    let deletions = diff.changes.iter().filter_map(|change| change.deletions);
    (additions.sum(), deletions.sum())
}

fn exact_patch(diff: &Diff) -> Vec<u8> {
    match &diff.patch_base64 {
        Some(encoded) => BASE64_STANDARD.decode(encoded).unwrap(),
        None => diff.patch.clone().into(),
    }
}

/// A tree on disk in `work`, with the patch beside it.
struct Folder {
    root: TempDir,
    /// For a failure's message.
    context: String,
}

impl Folder {
    fn with(seed: u64, tree: &Tree, diff: &Diff) -> Self {
        let root = TempDir::new().unwrap();
        let work = root.path().join("work");
        fs::create_dir(&work).unwrap();
        fs::write(root.path().join("patch"), exact_patch(diff)).unwrap();
        for (path, node) in tree {
            let path = work.join(OsStr::from_bytes(path));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            if node.mode == LINK {
                std::os::unix::fs::symlink(OsStr::from_bytes(&node.content), path).unwrap();
            } else {
                fs::write(&path, &node.content).unwrap();
                fs::set_permissions(path, Permissions::from_mode(node.mode & 0o777)).unwrap();
            }
        }
        let context = format!("seed {seed}\n{}", diff.patch);
        Self { root, context }
    }

    #[track_caller]
    fn assert_applies(&self, options: &[&str], expected: &Tree) {
        self.git(&[&["apply", "--allow-empty", "../patch"], options].concat());
        let differing = paths_that_differ(&self.tree(), expected);
        assert_eq!(differing, [""; 0], "{options:?} {}", self.context);
    }

    fn counts(&self) -> (u64, u64) {
        let mut sums = (0, 0);
        for line in self
            .git(&["apply", "--allow-empty", "--numstat", "../patch"])
            .lines()
        {
            let mut numbers = line.split('\t').map(|number| number.parse().unwrap_or(0));
            sums.0 += numbers.next().unwrap();
            sums.1 += numbers.next().unwrap();
        }
        sums
    }

    #[track_caller]
    fn git(&self, args: &[&str]) -> String {
        let output = Command::new("git")
            .args(args)
            .current_dir(self.root.path().join("work"))
            .env("GIT_CEILING_DIRECTORIES", self.root.path())
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{args:?}: {said}{}", self.context);
        String::from_utf8_lossy(&output.stdout).into()
    }

    fn tree(&self) -> Tree {
        let work = self.root.path().join("work");
        let mut tree = Tree::new();
        for found in walkdir::WalkDir::new(&work) {
            let found = found.unwrap();
            let node = if found.file_type().is_dir() {
                continue;
            } else if found.path_is_symlink() {
                let target = fs::read_link(found.path()).unwrap();
                Node {
                    mode: LINK,
                    content: target.into_os_string().into_vec(),
                }
            } else {
                let is_executable =
                    fs::metadata(found.path()).unwrap().permissions().mode() & 0o100 != 0;
                Node {
                    mode: if is_executable { EXECUTABLE } else { PLAIN },
                    content: fs::read(found.path()).unwrap(),
                }
            };
            let path = found.path().strip_prefix(&work).unwrap();
            tree.insert(path.as_os_str().as_bytes().into(), node);
        }
        tree
    }
}
