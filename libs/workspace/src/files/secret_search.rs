//! Finds a file in which `setup` has left a secret, where the agent would read it.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use daybook_mask::SecretFinder;

const BLOCK_BYTES: u64 = 256 * 1024;

pub fn find(folder: &Path, secrets: Vec<String>) -> Result<Option<PathBuf>> {
    let Some(finder) = SecretFinder::new(secrets) else {
        return Ok(None);
    };
    let has_secret = |path: &Path| !finder.find_all(path.as_os_str().as_bytes()).is_empty();
    let mut waiting = vec![folder.to_owned()];
    while let Some(path) = waiting.pop() {
        let found = fs::symlink_metadata(&path)?;
        let mode = found.permissions().mode();
        // The agent could do the same.
        if !found.is_symlink() && mode & 0o400 == 0 {
            fs::set_permissions(&path, fs::Permissions::from_mode(mode | 0o500))?;
        }
        let cannot_read = || format!("cannot search {} for secrets", path.display());
        let holds_it = if found.is_dir() {
            for entry in fs::read_dir(&path).with_context(cannot_read)? {
                waiting.push(entry?.path());
            }
            false
        } else if found.is_symlink() {
            has_secret(&fs::read_link(&path)?)
        } else {
            found.is_file() && file_holds(&path, &finder).with_context(cannot_read)?
        };
        if holds_it || has_secret(&path) {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

fn file_holds(path: &Path, finder: &SecretFinder) -> io::Result<bool> {
    let longest = finder.values().iter().map(String::len).max().unwrap_or(0);
    let mut file = File::open(path)?;
    let mut window = Vec::new();
    while (&mut file).take(BLOCK_BYTES).read_to_end(&mut window)? > 0 {
        if !finder.find_all(&window).is_empty() {
            return Ok(true);
        }
        window.drain(..window.len().saturating_sub(longest));
    }
    Ok(false)
}
