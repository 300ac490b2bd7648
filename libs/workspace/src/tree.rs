//! Measures and removes whole trees of files, whatever a program has done to them.

use std::{
    collections::HashSet,
    fs, io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

/// What it takes on the disk, as far as that can be read.
pub async fn bytes_under(folder: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    let count = move || {
        // pnpm, uv and cargo give one file several names.
        let mut linked = HashSet::new();
        let mut bytes = 0;
        for found in entries.flat_map(|entry| fs::symlink_metadata(entry.path())) {
            if found.nlink() == 1 || linked.insert((found.dev(), found.ino())) {
                bytes += found.blocks() * 512;
            }
        }
        bytes
    };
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_file_with_two_names_counts_once() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("one"), vec![1; 100_000]).unwrap();
        let bytes = bytes_under(folder.path()).await;

        fs::hard_link(folder.path().join("one"), folder.path().join("two")).unwrap();

        assert!((1..150_000).contains(&bytes), "{bytes}");
        assert!(bytes_under(folder.path()).await < 150_000);
    }
}
