//! Changes to the disk that do not trust what is in their way.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use daybook_checkpoint::Kind;

use super::Entries;
use crate::{
    tracker::{places::Places, stat::Stat},
    tree::remove_tree,
};

/// With its parents below `root`. A file or a link in the way of any is removed.
pub fn make_directory(root: &Path, path: &Path) -> io::Result<()> {
    let mut reached = root.to_path_buf();
    for name in path.strip_prefix(root).map_err(io::Error::other)? {
        reached.push(name);
        if !Stat::of(&reached).is_ok_and(Stat::is_directory) {
            fs::remove_file(&reached).ok();
            fs::create_dir(&reached)?;
        }
    }
    Ok(())
}

/// Leaves nothing at `path`.
pub fn clear(path: &Path) -> io::Result<()> {
    match Stat::of(path) {
        Ok(stat) if stat.is_directory() => remove_tree(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// A read-only directory gets its mode once it is filled.
pub fn set_directory_modes(places: &Places, entries: &Entries) {
    for (path, entry) in entries.iter().rev() {
        if let Kind::Directory { mode } = entry.kind {
            // One that could not be made is named already.
            set_mode(&places.on_disk(path), mode).ok();
        }
    }
}
