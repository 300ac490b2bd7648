//! Unpacks a checkpoint of 0.1.0: a tar, compressed with zstd. A clone's git state comes first under
//! `git/`, and then files by their place in the session's folder.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    io::Read,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::git::{Git, entries};

const GIT: &str = "git";

/// By name, each as git prints or reads it.
type GitState = BTreeMap<String, Vec<u8>>;

/// Without `with_git`, as when the clone's base is gone, it unpacks only the files.
pub fn unpack(root: &Path, with_git: bool, input: impl Read) -> Result<()> {
    let mut archive = tar::Archive::new(zstd::Decoder::new(input)?);
    let mut git = GitState::new();
    let mut folders = Vec::new();
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        if let Ok(part) = name.strip_prefix(GIT) {
            if with_git {
                entry.read_to_end(git.entry(part.to_string_lossy().into()).or_default())?;
            }
            continue;
        }
        restore_git(&mut git)?;
        // A read-only folder gets its mode once it is filled.
        if entry.header().entry_type().is_dir() {
            folders.push(entry);
        } else {
            entry
                .unpack_in(root)
                .with_context(|| format!("cannot restore {}", name.display()))?;
        }
    }
    restore_git(&mut git)?;
    for mut folder in folders.into_iter().rev() {
        folder.unpack_in(root)?;
    }
    Ok(())
}

fn restore_git(git: &mut GitState) -> Result<()> {
    if git.is_empty() {
        Ok(())
    } else {
        restore_clone(&std::mem::take(git))
    }
}

/// Brings a new clone to that state, with a gap where each changed file is to be unpacked.
fn restore_clone(state: &GitState) -> Result<()> {
    let git = Git::default();
    let text = |name: &str| {
        state
            .get(name)
            .map(|bytes| String::from_utf8_lossy(bytes))
            .unwrap_or_default()
    };
    if let Some(pack) = state.get("commits") {
        git.feed(&["index-pack", "--stdin"], pack)?;
    }
    git.run(&["checkout", "--quiet", "--force", "--detach", &text("head")])?;
    // What `setup` made and git does not ignore is in the checkpoint too, as the agent left it.
    git.run(&["clean", "-ffdq"])?;
    git.feed(
        &["update-ref", "--stdin"],
        &git.run(&["for-each-ref", "--format=delete %(refname)", "refs/heads"])?,
    )?;
    for (commit, name) in text("branches")
        .lines()
        .filter_map(|line| line.split_once(' '))
    {
        git.run(&["update-ref", name, commit])?;
    }
    if !text("branch").is_empty() {
        git.run(&["symbolic-ref", "HEAD", &text("branch")])?;
    }
    for (commit, message) in text("stash")
        .lines()
        .rev()
        .filter_map(|line| line.split_once(' '))
    {
        git.run(&["stash", "store", "--message", message, commit])?;
    }
    if let Some(patch) = state.get("staged") {
        // The index of a merge with conflicts cannot be put back. The files still are.
        git.feed(&["apply", "--cached"], patch).ok();
    }
    let list = |name| entries(state.get(name).map_or(&[], Vec::as_slice));
    for path in list("status")
        .map(path_of)
        .chain(list("nested").map(|path| OsStr::from_bytes(path).into()))
    {
        fs::remove_file(&path)
            .or_else(|_| fs::remove_dir_all(&path))
            .ok();
        // A folder that is left empty may have to make way for a file.
        path.ancestors()
            .skip(1)
            .filter(|folder| *folder != Path::new(""))
            .try_for_each(fs::remove_dir)
            .ok();
    }
    Ok(())
}

fn path_of(status_entry: &[u8]) -> PathBuf {
    OsStr::from_bytes(status_entry.get(3..).unwrap_or_default()).into()
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use walkdir::WalkDir;

    use super::*;

    const CONTENT: &str = "from the archive";

    /// A tar whose names and links lead anywhere, and which may be cut short or have a wrong byte.
    fn any_tar() -> impl Strategy<Value = Vec<u8>> {
        let path = || {
            prop::collection::vec(
                prop::sample::select(&["..", ".", "work", "outside", "decoy"][..]),
                1..4,
            )
            .prop_map(|parts| parts.join("/"))
        };
        let entries =
            prop::collection::vec((prop::sample::select(&b"00125"[..]), path(), path()), 0..6);
        (entries, any::<(prop::sample::Index, u8)>()).prop_map(|(entries, (place, byte))| {
            let mut tar = tar::Builder::new(Vec::new());
            for (kind, name, target) in entries {
                let (mut header, content) = (
                    tar::Header::new_old(),
                    if kind == b'0' { CONTENT } else { "" },
                );
                header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
                header
                    .set_link_name_literal(if b"12".contains(&kind) { &target } else { "" })
                    .unwrap();
                header.set_entry_type(tar::EntryType::new(kind));
                header.set_size(content.len() as u64);
                header.set_mode(0o755);
                header.set_cksum();
                tar.append(&header, content.as_bytes()).unwrap();
            }
            let mut tar = tar.into_inner().unwrap();
            let place = place.index(tar.len());
            match byte % 4 {
                0 => tar.truncate(place),
                1 => tar[place] = byte,
                _ => {}
            }
            tar
        })
    }

    fn unpack_and_look_outside(tar: &[u8]) -> Result<(), TestCaseError> {
        let top = tempfile::tempdir().unwrap();
        // Deep enough that no chain of links can climb out of the test's own folder.
        let parent = top.path().join("d/".repeat(20));
        let root = parent.join("root");
        let decoy = parent.join("outside/decoy");
        fs::create_dir_all(&root).unwrap();
        fs::create_dir(parent.join("outside")).unwrap();
        fs::write(&decoy, "").unwrap();
        let count_outside = || {
            WalkDir::new(top.path())
                .into_iter()
                .filter_entry(|entry| entry.path() != root)
                .count()
        };
        let before = count_outside();

        unpack(&root, true, &zstd::encode_all(tar, 1).unwrap()[..]).ok();

        let decoy = decoy.metadata().unwrap();
        prop_assert_eq!(count_outside(), before);
        prop_assert_eq!(decoy.len(), 0);
        prop_assert_eq!(std::os::unix::fs::MetadataExt::nlink(&decoy), 1);
        Ok(())
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn no_archive_touches_anything_outside_its_folder(tar in any_tar()) {
            unpack_and_look_outside(&tar)?;
        }
    }
}
