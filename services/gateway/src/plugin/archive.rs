//! A plugin's files as a tar.gz. It is only ever unpacked into memory, and only its text files are kept.

use std::{
    io::Read,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use walkdir::WalkDir;

use super::{Files, MANIFESTS};

const UNPACKED_BYTES: u64 = 8 * 1024 * 1024;
const FOLDER_ENTRIES: usize = 20_000;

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
    let walk = WalkDir::new(&folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    let (mut entries, mut bytes) = (0, 0);
    for entry in walk
        .filter_entry(|entry| {
            entry.depth() == 0
                || ![".git", "node_modules", ".venv"]
                    .iter()
                    .any(|name| entry.file_name() == *name)
        })
        .flatten()
    {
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
    let (mut files, mut links) = (Files::new(), Vec::new());
    for entry in tar::Archive::new(&tar[..]).entries()? {
        let mut entry = entry.context("it is not a tar.gz")?;
        let (name, kind) = (inside(&entry.path()?)?, entry.header().entry_type());
        if let Some(target) = entry.link_name()? {
            let from = if kind.is_symlink() {
                name.parent().unwrap_or(&name)
            } else {
                Path::new("")
            };
            links.push((
                name.clone(),
                inside(&from.join(target))
                    .with_context(|| format!("the link {}", name.display()))?,
            ));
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

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_archive_is_refused_or_has_only_plain_names(
            entries in prop::collection::vec((any::<bool>(), "(/|\\.\\./|\\./|commands/){0,2}(a\\.md|kimi\\.plugin\\.json)"), 0..5),
            text in "(---\n|description: |\"|\\[|\u{feff}|\r|x){0,8}",
            (place, byte) in any::<(prop::sample::Index, Option<u8>)>(),
        ) {
            let mut tar = tar::Builder::new(Vec::new());
            for (is_link, name) in &entries {
                let content = if *is_link { "" } else if name.ends_with("md") { &text } else { r#"{"name": "kit"}"# };
                let mut header = tar::Header::new_old();
                header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
                header.set_entry_type(if *is_link { tar::EntryType::Symlink } else { tar::EntryType::Regular });
                header.set_link_name_literal(if *is_link { &entries[0].1 } else { "" }).unwrap();
                header.set_size(content.len() as u64);
                header.set_cksum();
                tar.append(&header, content.as_bytes()).unwrap();
            }
            let (mut tar, mut archive) = (tar.into_inner().unwrap(), GzEncoder::new(Vec::new(), Compression::fast()));
            byte.into_iter().for_each(|byte| *place.get_mut(&mut tar) = byte);
            archive.write_all(&tar).unwrap();
            let archive = archive.finish().unwrap();

            for name in unpack(&archive).unwrap_or_default().keys() {
                prop_assert!(name.components().all(|part| matches!(part, Component::Normal(_))), "{name:?}");
            }
            for command in crate::plugin::read(&archive).map(|plugin| plugin.commands).unwrap_or_default() {
                prop_assert!(!command.body.is_empty() && !command.body.contains('\r'));
            }
        }
    }
}
