//! A checkpoint's archive: a tar, compressed with zstd. A clone's git state comes first under
//! `git/`, and then files by their place in the session's folder. Links are stored, never followed.

use std::{
    fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use daybook_mask::SecretFinder;
use tar::{EntryType, Header};
use walkdir::WalkDir;

use super::clone::{self, GitState};
use crate::{
    layout::{BASELINE, HOME, WORK},
    protocol::{SaveSpec, Tree},
};

const GIT: &str = "git";
/// What an entry costs besides its content, so that a million empty files count too.
const ENTRY_BYTES: u64 = 512;

/// What is to be packed.
pub struct Contents {
    root: PathBuf,
    git: GitState,
    files: Vec<PathBuf>,
}

impl Contents {
    pub fn list(root: &Path, tree: &Tree, spec: &SaveSpec) -> Result<Self> {
        let home = root.join(HOME);
        let work = root.join(WORK);
        let mut tops: Vec<_> = spec.state.iter().map(|path| home.join(path)).collect();
        let mut git = GitState::new();
        match tree {
            Tree::Private => tops.push(work.clone()),
            Tree::Shared => tops.push(root.join(BASELINE)),
            Tree::Clone { base } => {
                let changed;
                (git, changed) = clone::survey(base, spec.max_bytes)?;
                tops.extend(changed.iter().map(|path| work.join(path)));
            }
        }
        let except: Vec<_> = spec.except.iter().map(|path| home.join(path)).collect();
        let mut bytes: u64 = git.values().map(|part| part.len() as u64).sum();
        let mut files = Vec::new();
        let through_link = |top: &PathBuf| {
            top.ancestors()
                .skip(1)
                .take_while(|up| *up != root)
                .any(Path::is_symlink)
        };
        for top in tops.iter().filter(|top| !through_link(top)) {
            for entry in WalkDir::new(top)
                .follow_root_links(false)
                .sort_by_file_name()
            {
                // The agent may be at work: what is gone by now was not worth keeping.
                let Some((file, entry)) =
                    unless_gone(entry.and_then(|entry| Ok((entry.metadata()?, entry))))?
                else {
                    continue;
                };
                if entry.path() != work && !except.iter().any(|path| path == entry.path()) {
                    bytes += ENTRY_BYTES + if file.is_file() { file.len() } else { 0 };
                    files.push(entry.into_path());
                }
                if bytes > spec.max_bytes {
                    break;
                }
            }
        }
        ensure!(
            bytes <= spec.max_bytes,
            "it would hold more than {} bytes (runner.max_checkpoint_bytes)",
            spec.max_bytes
        );
        Ok(Self {
            root: root.into(),
            git,
            files,
        })
    }

    pub fn pack(self, spec: &SaveSpec, output: impl Write) -> Result<()> {
        if self.git.is_empty() && self.files.is_empty() {
            return Ok(());
        }
        let secrets = SecretFinder::new(spec.secrets.clone());
        let logins = SecretFinder::new(spec.logins.clone());
        let mut archive = tar::Builder::new(zstd::Encoder::new(output, 3)?);
        for (name, mut content) in self.git {
            if name == "staged"
                && let Some(logins) = &logins
            {
                logins.overwrite(&mut content);
            }
            let mut header = Header::new_gnu();
            header.set_size(content.len() as u64);
            archive.append_data(&mut header, Path::new(GIT).join(name), &content[..])?;
        }
        for path in &self.files {
            let name = path.strip_prefix(&self.root)?;
            let hidden = if name.starts_with(HOME) {
                &secrets
            } else {
                &logins
            };
            unless_gone(append(&mut archive, path, name, hidden.as_ref()))
                .with_context(|| format!("cannot save {}", name.display()))?;
        }
        archive.into_inner()?.finish()?;
        Ok(())
    }
}

pub fn unpack(root: &Path, input: impl Read) -> Result<()> {
    let mut archive = tar::Archive::new(zstd::Decoder::new(input)?);
    let mut git = GitState::new();
    let mut folders = Vec::new();
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        if let Ok(part) = name.strip_prefix(GIT) {
            entry.read_to_end(git.entry(part.to_string_lossy().into()).or_default())?;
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
        clone::restore(&std::mem::take(git))
    }
}

/// Sockets and pipes are left out.
fn append(
    archive: &mut tar::Builder<impl Write>,
    path: &Path,
    name: &Path,
    hidden: Option<&SecretFinder>,
) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_metadata(&fs::symlink_metadata(path)?);
    match header.entry_type() {
        EntryType::Symlink => archive.append_link(&mut header, name, fs::read_link(path)?),
        EntryType::Directory => archive.append_data(&mut header, name, io::empty()),
        EntryType::Regular => {
            // Read whole first: a file that grows meanwhile would not match its header.
            let mut content = fs::read(path)?;
            if let Some(hidden) = hidden {
                hidden.overwrite(&mut content);
            }
            header.set_size(content.len() as u64);
            archive.append_data(&mut header, name, &content[..])
        }
        _ => Ok(()),
    }
}

fn unless_gone<T>(result: Result<T, impl Into<io::Error>>) -> io::Result<Option<T>> {
    match result.map_err(Into::into) {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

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

        unpack(&root, &zstd::encode_all(tar, 1).unwrap()[..]).ok();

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
