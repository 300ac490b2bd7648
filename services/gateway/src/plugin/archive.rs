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
    let folder = folder.canonicalize().ok().filter(|folder| folder.is_dir()).context("there is no such folder")?;
    ensure!(MANIFESTS.iter().any(|name| folder.join(name).exists()), "there is no {}", MANIFESTS.join(" or "));
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    let walk = WalkDir::new(&folder).follow_links(true).sort_by_file_name().into_iter();
    let (mut entries, mut bytes) = (0, 0);
    for entry in walk
        .filter_entry(|entry| {
            entry.depth() == 0 || ![".git", "node_modules", ".venv"].iter().any(|name| entry.file_name() == *name)
        })
        .flatten()
    {
        let name = entry.path().strip_prefix(&folder)?;
        entries += 1;
        ensure!(entries <= FOLDER_ENTRIES, "the folder holds more than {FOLDER_ENTRIES} files");
        let wanted = is_wanted(name) && entry.file_type().is_file();
        if wanted || entry.file_type().is_dir() {
            ensure!(entry.path().canonicalize()?.starts_with(&folder), "{} leaves the plugin's folder", name.display());
        }
        if wanted {
            bytes += entry.path().metadata()?.len();
            ensure!(bytes <= UNPACKED_BYTES, "its files are over {} MiB", UNPACKED_BYTES >> 20);
            archive
                .append_path_with_name(entry.path(), name)
                .with_context(|| format!("cannot read {}", name.display()))?;
        }
    }
    Ok(archive.into_inner()?.finish()?)
}

pub(super) fn unpack(archive: &[u8]) -> Result<Files> {
    let mut tar = Vec::new();
    GzDecoder::new(archive).take(UNPACKED_BYTES + 1).read_to_end(&mut tar).context("it is not a tar.gz")?;
    ensure!(tar.len() as u64 <= UNPACKED_BYTES, "it unpacks to more than {} MiB", UNPACKED_BYTES >> 20);
    let (mut files, mut links) = (Files::new(), Vec::new());
    for entry in tar::Archive::new(&tar[..]).entries()? {
        let mut entry = entry.context("it is not a tar.gz")?;
        let (name, kind) = (inside(&entry.path()?)?, entry.header().entry_type());
        if let Some(target) = entry.link_name()? {
            let from = if kind.is_symlink() { name.parent().unwrap_or(&name) } else { Path::new("") };
            links.push((
                name.clone(),
                inside(&from.join(target)).with_context(|| format!("the link {}", name.display()))?,
            ));
        } else if kind.is_file() && is_wanted(&name) {
            entry.read_to_end(files.entry(name).or_default())?;
        }
    }
    let mut bytes = tar.len();
    for (name, target) in links {
        let Some(content) = files.get(&target).cloned() else { continue };
        bytes += content.len();
        ensure!(bytes as u64 <= UNPACKED_BYTES, "it unpacks to more than {} MiB", UNPACKED_BYTES >> 20);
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
    let is_twin = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"._"));
    !is_twin && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}

fn is_wanted(path: &Path) -> bool {
    is_markdown(path) || MANIFESTS.iter().any(|name| path.ends_with(name))
}
