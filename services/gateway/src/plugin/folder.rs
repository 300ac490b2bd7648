//! Packs a plugin's folder for `plugins:install`.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use daybook_domain::limit::{PLUGIN_BYTES, PLUGIN_FILES};
use flate2::{Compression, write::GzEncoder};
use serde_json::json;
use walkdir::WalkDir;

use super::{
    archive::{self, File, Files, has_extension},
    manifest::{self, MANIFESTS, MARKETPLACE, NO_PLUGIN, PARTS},
};

/// In an archive: a line for each file that could not be packed.
pub const NOT_PACKED: &str = ".daybook-not-packed";
/// For that list and a manifest.
const SPARE_BYTES: usize = 64 * 1024;
const MOST_NAMED: usize = 20;

struct Found {
    path: PathBuf,
    bytes: usize,
    /// It may be a part of the plugin, and not only a file that a part uses.
    is_definition: bool,
}

/// Of a marketplace, it packs only the plugin `name`. The largest files are left out, and named,
/// if not all fit.
pub fn pack(folder: &Path, name: Option<&str>) -> Result<Vec<u8>> {
    let folder = folder
        .canonicalize()
        .ok()
        .filter(|folder| folder.is_dir())
        .context("there is no such folder")?;
    let mut files = Files::new();
    for path in MANIFESTS.into_iter().chain([MARKETPLACE]) {
        if folder.join(path).exists() {
            files.insert(path.into(), read(&folder, Path::new(path))?);
        }
    }
    let source = match manifest::marketplace_entry(&files, name)? {
        Some(entry) => entry.source,
        None => PathBuf::new(),
    };
    if files.is_empty() {
        ensure!(
            PARTS.iter().any(|part| folder.join(part).exists()),
            NO_PLUGIN
        );
        let own_name = folder.file_name().unwrap_or_default().to_string_lossy();
        let manifest = json!({"name": name.unwrap_or(&own_name)});
        files.insert(MANIFESTS[1].into(), File::text(manifest.to_string()));
    }

    let mut found = list(&folder, &source)?;
    found.sort_by_key(|file| (!file.is_definition, file.bytes));
    let mut room = PLUGIN_BYTES - SPARE_BYTES;
    let mut not_packed = Vec::new();
    for file in found {
        let content = match room.checked_sub(file.bytes) {
            Some(_) => read(&folder, &file.path),
            None => Err(anyhow::Error::msg(archive::too_large())),
        };
        match content {
            Ok(content) => {
                room -= file.bytes;
                files.insert(file.path, content);
            }
            Err(error) if file.is_definition => return Err(error),
            Err(error) => not_packed.push(format!("{}: {error:#}", file.path.display())),
        }
    }
    if not_packed.len() > MOST_NAMED {
        let others = not_packed.drain(MOST_NAMED..).count();
        not_packed.push(format!("{others} more files were not packed"));
    }
    if !not_packed.is_empty() {
        files.insert(source.join(NOT_PACKED), File::text(not_packed.join("\n")));
    }
    let archive = GzEncoder::new(Vec::new(), Compression::default());
    Ok(archive::write_tar(&files, archive)?.finish()?)
}

/// The files under `source`, by their paths from `folder`.
fn list(folder: &Path, source: &Path) -> Result<Vec<Found>> {
    let walk = WalkDir::new(folder.join(source)).follow_links(true);
    let entries = walk.sort_by_file_name().into_iter().filter_entry(|entry| {
        entry.depth() == 0 || !archive::is_ignored(Path::new(entry.file_name()))
    });
    let mut found = Vec::new();
    for (count, entry) in entries.flatten().enumerate() {
        ensure!(
            count < PLUGIN_FILES,
            "the folder holds more than {PLUGIN_FILES} files"
        );
        let path = entry.path().strip_prefix(folder)?;
        if entry.file_type().is_dir() {
            check_inside(folder, path)?;
        } else if entry.file_type().is_file() {
            found.push(Found {
                path: path.into(),
                bytes: entry.metadata()?.len() as usize,
                is_definition: has_extension(path, "md"),
            });
        }
    }
    Ok(found)
}

fn read(folder: &Path, path: &Path) -> Result<File> {
    check_inside(folder, path)?;
    let cannot_read = || format!("cannot read {}", path.display());
    let found = fs::metadata(folder.join(path)).with_context(cannot_read)?;
    ensure!(found.is_file(), cannot_read());
    ensure!(found.len() <= PLUGIN_BYTES as u64, archive::too_large());
    let bytes = fs::read(folder.join(path)).with_context(cannot_read)?;
    Ok(File {
        bytes: bytes.into(),
        is_executable: found.mode() & 0o100 != 0,
    })
}

fn check_inside(folder: &Path, path: &Path) -> Result<()> {
    ensure!(
        folder.join(path).canonicalize()?.starts_with(folder),
        "{} leaves the plugin's folder",
        path.display()
    );
    Ok(())
}
