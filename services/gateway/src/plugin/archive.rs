//! A plugin's files as a tar.gz. The gateway only ever unpacks it into memory.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use daybook_domain::limit::{PLUGIN_BYTES, PLUGIN_FILES};
use flate2::read::GzDecoder;

pub type Files = BTreeMap<PathBuf, File>;

/// With the headers and padding of as many files as are allowed.
const TAR_BYTES: usize = PLUGIN_BYTES + 2_048 * PLUGIN_FILES;

#[derive(Clone)]
pub struct File {
    pub bytes: bytes::Bytes,
    pub is_executable: bool,
}

impl File {
    pub fn text(text: String) -> Self {
        Self {
            bytes: text.into(),
            is_executable: false,
        }
    }

    /// UTF-8, or what a byte-order mark says, with Unix line ends.
    pub fn decode(&self) -> Result<String> {
        let (text, _, damaged) = encoding_rs::UTF_8.decode(&self.bytes);
        ensure!(!damaged, "it is not UTF-8; save it as that");
        Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
    }

    /// A script that was saved on Windows has no mode, and a first line that Linux cannot read.
    fn make_script_runnable(&mut self) {
        let start = self.bytes.strip_prefix(b"\xef\xbb\xbf");
        let Ok(text) = str::from_utf8(start.unwrap_or(&self.bytes)) else {
            return;
        };
        if text.starts_with("#!") {
            self.bytes = text.replace("\r\n", "\n").into();
            self.is_executable = true;
        }
    }
}

/// The same files always give the same bytes.
pub fn write_tar<W: Write>(files: &Files, to: W) -> Result<W> {
    let mut tar = tar::Builder::new(to);
    for (path, file) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(file.bytes.len() as u64);
        header.set_mode(if file.is_executable { 0o755 } else { 0o644 });
        tar.append_data(&mut header, path, &file.bytes[..])?;
    }
    Ok(tar.into_inner()?)
}

/// A link becomes a copy of the files that it leads to.
pub fn unpack(archive: &[u8]) -> Result<Files> {
    let mut tar = Vec::new();
    GzDecoder::new(archive)
        .take(TAR_BYTES as u64 + 1)
        .read_to_end(&mut tar)
        .context("it is not a tar.gz")?;
    ensure!(tar.len() <= TAR_BYTES, too_large());
    let mut unpacked = Unpacked::default();
    let mut links = Vec::new();
    for entry in tar::Archive::new(&tar[..]).entries()? {
        let mut entry = entry.context("it is not a tar.gz")?;
        let name = inside(&entry.path()?)?;
        let kind = entry.header().entry_type();
        if is_ignored(&name) {
            continue;
        }
        if let Some(target) = entry.link_name()? {
            let from = if kind.is_symlink() {
                name.parent().unwrap_or(&name)
            } else {
                Path::new("")
            };
            let target = inside(&from.join(target))
                .with_context(|| format!("the link {}", name.display()))?;
            links.push((name, target));
        } else if kind.is_file() && name.file_name().is_some() {
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes)?;
            let mut file = File {
                bytes: bytes.into(),
                is_executable: entry.header().mode().is_ok_and(|mode| mode & 0o100 != 0),
            };
            file.make_script_runnable();
            unpacked.add(name, file)?;
        }
    }
    for (name, target) in links {
        for (path, file) in under(&unpacked.files, &target) {
            unpacked.add(name.iter().chain(&path).collect(), file)?;
        }
    }
    for path in unpacked.files.keys() {
        let mut folders = path.ancestors().skip(1);
        if let Some(file) = folders.find(|folder| unpacked.files.contains_key(*folder)) {
            bail!("{} is both a file and a folder", file.display());
        }
    }
    Ok(unpacked.files)
}

#[derive(Default)]
struct Unpacked {
    files: Files,
    bytes: usize,
    count: usize,
}

impl Unpacked {
    fn add(&mut self, name: PathBuf, file: File) -> Result<()> {
        self.bytes += file.bytes.len();
        self.count += 1;
        ensure!(self.bytes <= PLUGIN_BYTES, too_large());
        ensure!(
            self.count <= PLUGIN_FILES,
            "it holds more than {PLUGIN_FILES} files"
        );
        self.files.insert(name, file);
        Ok(())
    }
}

pub fn too_large() -> String {
    format!("it unpacks to more than {} MiB", PLUGIN_BYTES >> 20)
}

/// The files in `folder`, by their paths from it.
pub fn under(files: &Files, folder: &Path) -> Files {
    let mut found = Files::new();
    for (path, file) in files.range(folder.to_owned()..) {
        let Ok(rest) = path.strip_prefix(folder) else {
            break;
        };
        found.insert(rest.into(), file.clone());
    }
    found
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

/// As [`inside`], for a path in a manifest, which may have been written on Windows.
pub fn listed_path(path: &str) -> Result<PathBuf> {
    inside(Path::new(&path.replace('\\', "/")))
}

pub fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// What belongs to one machine and not to the plugin. Every session could read a `.env`, and a
/// Mac's tar adds a `._` twin to each file.
pub fn is_ignored(path: &Path) -> bool {
    const IGNORED: [&str; 6] = [
        ".git",
        "node_modules",
        ".venv",
        "__pycache__",
        ".env",
        ".env.local",
    ];
    path.iter().any(|name| {
        name.as_encoded_bytes().starts_with(b"._") || IGNORED.iter().any(|other| name == *other)
    })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::{Compression, write::GzEncoder};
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
            let read = crate::plugin::read(&archive, None, &[]);
            let commands = read.map(|read| read.plugin.commands);
            for command in commands.unwrap_or_default() {
                prop_assert!(!command.body.is_empty() && !command.body.contains('\r'));
            }
        }
    }
}
