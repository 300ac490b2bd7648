//! Measures and removes whole trees of files, whatever a program has done to them.

use std::{
    fs, io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

/// What it takes on the disk, as far as that can be read.
pub async fn bytes_under(folder: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    let bytes =
        |entry: walkdir::DirEntry| Some(fs::symlink_metadata(entry.path()).ok()?.blocks() * 512);
    let count = move || entries.filter_map(bytes).sum();
    tokio::task::spawn_blocking(count).await.unwrap_or(0)
}

pub fn remove_tree(path: &Path) -> io::Result<()> {
    if fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    // Go's module cache, for one, is made of read-only directories. Each is opened before it is
    // read, since one with no permissions cannot be.
    let mut directories = vec![path.to_path_buf()];
    while let Some(directory) = directories.pop() {
        if fs::symlink_metadata(&directory).is_ok_and(|found| found.is_dir()) {
            fs::set_permissions(&directory, fs::Permissions::from_mode(0o700)).ok();
            let entries = fs::read_dir(directory).into_iter().flatten().flatten();
            directories.extend(entries.map(|entry| entry.path()));
        }
    }
    fs::remove_dir_all(path)
}

/// Removes all that this process's user has in a folder such as `/tmp`.
pub fn remove_own_entries(folder: &Path) -> io::Result<()> {
    let user = rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let found = entry.metadata()?;
        if found.uid() != user {
            continue;
        }
        if found.is_dir() {
            remove_tree(&entry.path())?;
        } else {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
