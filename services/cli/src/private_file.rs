//! Files and folders that hold credentials, which only their owner can read.

use std::{
    fs::DirBuilder,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use anyhow::{Context, Result};

/// Replaces the file in one step, with mode 0600.
pub fn write(path: &Path, content: &str) -> Result<()> {
    replace(path, content).with_context(|| format!("cannot write {}", path.display()))
}

/// Creates the folder and its missing parents, with mode 0700.
pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn replace(path: &Path, content: &str) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_folder(folder)?;
    let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
    temporary.write_all(content.as_bytes())?;
    temporary.as_file().sync_all()?;
    temporary.persist(path)?;
    Ok(())
}
