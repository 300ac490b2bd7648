//! A plugin's files as a tar.gz. It is only ever unpacked into memory, and only its text files are
//! kept.

use std::{
    io::Read,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use walkdir::{DirEntry, WalkDir};

use super::{Files, MANIFESTS};

const UNPACKED_BYTES: u64 = 8 * 1024 * 1024;
const FOLDER_ENTRIES: usize = 20_000;
const SKIPPED: [&str; 3] = [".git", "node_modules", ".venv"];

/// Packs the manifest and the Markdown files of a folder.
pub fn pack(folder: &Path) -> Result<Vec<u8>> {
    let folder = folder
        .canonicalize()
        .ok()
        .filter(|folder| folder.is_dir())
        .context("there is no such folder")?;
    ensure!(
        MANIFESTS.iter().any(|name| folder.join(name).exists()),
        "there is no {}",
        MANIFESTS.join(" or ")
    );
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    let is_walked = |entry: &DirEntry| {
        entry.depth() == 0 || !SKIPPED.iter().any(|name| entry.file_name() == *name)
    };
    let walk = WalkDir::new(&folder).follow_links(true).sort_by_file_name();
    let mut entries = 0;
    let mut bytes = 0;
    for entry in walk.into_iter().filter_entry(is_walked).flatten() {
        let name = entry.path().strip_prefix(&folder)?;
        entries += 1;
        ensure!(
            entries <= FOLDER_ENTRIES,
            "the folder holds more than {FOLDER_ENTRIES} files"
        );
        let wanted = is_wanted(name) && entry.file_type().is_file();
        if wanted || entry.file_type().is_dir() {
            ensure!(
                entry.path().canonicalize()?.starts_with(&folder),
                "{} leaves the plugin's folder",
                name.display()
            );
        }
        if wanted {
            bytes += entry.path().metadata()?.len();
            ensure!(
                bytes <= UNPACKED_BYTES,
                "its files are over {} MiB",
                UNPACKED_BYTES >> 20
            );
            archive
                .append_path_with_name(entry.path(), name)
                .with_context(|| format!("cannot read {}", name.display()))?;
        }
    }
    Ok(archive.into_inner()?.finish()?)
}

pub(super) fn unpack(archive: &[u8]) -> Result<Files> {
    let mut tar = Vec::new();
    GzDecoder::new(archive)
        .take(UNPACKED_BYTES + 1)
        .read_to_end(&mut tar)
        .context("it is not a tar.gz")?;
    ensure!(
        tar.len() as u64 <= UNPACKED_BYTES,
        "it unpacks to more than {} MiB",
        UNPACKED_BYTES >> 20
    );
    let mut files = Files::new();
    let mut links = Vec::new();
    for entry in tar::Archive::new(&tar[..]).entries()? {
        let mut entry = entry.context("it is not a tar.gz")?;
        let name = inside(&entry.path()?)?;
        let kind = entry.header().entry_type();
        if let Some(target) = entry.link_name()? {
            let from = if kind.is_symlink() {
                name.parent().unwrap_or(&name)
            } else {
                Path::new("")
            };
            let target = inside(&from.join(target))
                .with_context(|| format!("the link {}", name.display()))?;
            links.push((name, target));
        } else if kind.is_file() && is_wanted(&name) {
            entry.read_to_end(files.entry(name).or_default())?;
        }
    }
    let mut bytes = tar.len();
    for (name, target) in links {
        let Some(content) = files.get(&target).cloned() else {
            continue;
        };
        bytes += content.len();
        ensure!(
            bytes as u64 <= UNPACKED_BYTES,
            "it unpacks to more than {} MiB",
            UNPACKED_BYTES >> 20
        );
        files.insert(name, content);
    }
    Ok(files)
}

/// The path in its shortest form, if it stays in the plugin's folder.
pub(super) fn inside(path: &Path) -> Result<PathBuf> {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => plain.push(name),
            Component::CurDir => {}
            Component::ParentDir if plain.pop() => {}
            _ => bail!("{} leaves the plugin's folder", path.display()),
        }
    }
    Ok(plain)
}

pub(super) fn is_markdown(path: &Path) -> bool {
    // A Mac's tar adds a `._` twin to each file.
    let is_twin = path
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"._"));
    !is_twin
        && path
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}

fn is_wanted(path: &Path) -> bool {
    is_markdown(path) || MANIFESTS.iter().any(|name| path.ends_with(name))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    /// A name that may lead anywhere, and whether it is a link to the first entry.
    fn any_entry() -> impl Strategy<Value = (bool, String)> {
        (
            any::<bool>(),
            r"(/|\.\./|\./|commands/){0,2}(a\.md|kimi\.plugin\.json)",
        )
    }

    fn tar_of(entries: &[(bool, String)], text: &str) -> Vec<u8> {
        let mut tar = tar::Builder::new(Vec::new());
        for (is_link, name) in entries {
            let mut header = tar::Header::new_old();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            let content = if *is_link {
                header.set_entry_type(tar::EntryType::Symlink);
                header.set_link_name_literal(&entries[0].1).unwrap();
                ""
            } else {
                header.set_entry_type(tar::EntryType::Regular);
                if name.ends_with("md") {
                    text
                } else {
                    r#"{"name": "kit"}"#
                }
            };
            header.set_size(content.len() as u64);
            header.set_cksum();
            tar.append(&header, content.as_bytes()).unwrap();
        }
        tar.into_inner().unwrap()
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn any_archive_is_refused_or_has_only_plain_names(
            entries in prop::collection::vec(any_entry(), 0..5),
            text in "(---\n|description: |\"|\\[|\u{feff}|\r|x){0,8}",
            (place, wrong_byte) in any::<(prop::sample::Index, Option<u8>)>(),
        ) {
            let mut tar = tar_of(&entries, &text);
            if let Some(byte) = wrong_byte {
                *place.get_mut(&mut tar) = byte;
            }
            let mut archive = GzEncoder::new(Vec::new(), Compression::fast());
            archive.write_all(&tar).unwrap();
            let archive = archive.finish().unwrap();

            for name in unpack(&archive).unwrap_or_default().keys() {
                let is_plain = name.components().all(|part| matches!(part, Component::Normal(_)));
                prop_assert!(is_plain, "{name:?}");
            }
            let commands = crate::plugin::read(&archive).map(|plugin| plugin.commands);
            for command in commands.unwrap_or_default() {
                prop_assert!(!command.body.is_empty() && !command.body.contains('\r'));
            }
        }
    }
}
