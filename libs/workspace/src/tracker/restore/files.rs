//! Writes a manifest's entries to disk. One that cannot be written is named, and costs no other.

use std::{
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use anyhow::Result;
use daybook_checkpoint::{Chunk, File, Kind, RelativePath, read_contents, write_content};
use daybook_domain::{ChunkId, Skipped};
use flate2::write::ZlibEncoder;
use futures::executor::block_on;

use super::{Entries, disk};
use crate::tracker::{
    clean::open_file,
    git_objects,
    places::{Places, skipped},
    rules::read_line,
    stat::Stat,
    uplink::Uplink,
};

pub struct Restorer<'a> {
    places: &'a Places,
    /// The directory that was made last, which most files share with the one before.
    made: PathBuf,
    pub missing: Vec<Skipped>,
}

/// An entry whose content is to be fetched.
struct Download<'a> {
    path: &'a RelativePath,
    kind: &'a Kind,
    content: ChunkId,
}

enum Output<'a> {
    File(fs::File, &'a File),
    Object(ZlibEncoder<fs::File>),
    Failed,
}

impl<'a> Restorer<'a> {
    pub fn new(places: &'a Places) -> Self {
        Self {
            places,
            made: PathBuf::new(),
            missing: Vec::new(),
        }
    }

    pub fn write(&mut self, entries: &Entries) -> Result<()> {
        let mut downloads = Vec::new();
        for (path, entry) in entries {
            match self.prepare(path, &entry.kind) {
                Ok(Some(content)) => downloads.push(Download {
                    path,
                    kind: &entry.kind,
                    content,
                }),
                Ok(None) => {}
                Err(error) => self.note(path, error)?,
            }
        }
        let roots: Vec<_> = downloads.iter().map(|download| download.content).collect();
        let mut open: Option<(usize, Output)> = None;
        let write_piece = |index: usize, bytes: &[u8]| {
            if let Some((done, output)) = open.take_if(|(current, _)| *current != index) {
                self.finish(&downloads[done], output)?;
            }
            let output = match &mut open {
                Some((_, output)) => output,
                None => &mut open.insert((index, self.create(&downloads[index])?)).1,
            };
            Ok(output.write(bytes)?)
        };
        block_on(read_contents(&Uplink, &roots, write_piece))?;
        match open {
            Some((last, output)) => self.finish(&downloads[last], output),
            None => Ok(()),
        }
    }

    /// Git links a worktree and its repository by absolute paths.
    pub fn relocate_worktrees(&self, entries: &Entries, old_root: &RelativePath) {
        let old = format!("{old_root}/");
        let new = format!("{}/", self.places.root.display());
        if old == new {
            return;
        }
        for path in entries.keys() {
            let file = self.places.on_disk(path);
            let is_link = file.ends_with(".git") || file.ends_with("gitdir");
            if is_link && let Some(line) = read_line(&file) {
                fs::write(&file, line.replacen(&old, &new, 1) + "\n").ok();
            }
        }
    }

    /// Does all that needs no content, and returns the content that is needed.
    fn prepare(&mut self, path: &RelativePath, kind: &Kind) -> io::Result<Option<ChunkId>> {
        let on_disk = self.places.on_disk(path);
        match kind {
            Kind::Directory { .. } => self.make_directory(&on_disk)?,
            Kind::Symlink(target) => {
                self.make_room(&on_disk)?;
                symlink(target, &on_disk)?;
            }
            Kind::File(file) => {
                self.make_directory(on_disk.parent().unwrap_or(&on_disk))?;
                match same_content(&on_disk, file) {
                    Some(same) => set_attributes(&same, file)?,
                    None => return Ok(Some(file.content)),
                }
            }
            Kind::GitObject { content, .. } => return Ok(Some(*content)),
            Kind::Deleted | Kind::FromBase { .. } | Kind::GitIndex { .. } => {}
        }
        Ok(None)
    }

    fn create<'d>(&mut self, download: &Download<'d>) -> Result<Output<'d>> {
        let on_disk = self.places.on_disk(download.path);
        let created = self.make_room(&on_disk).and_then(|()| match download.kind {
            Kind::File(file) => Ok(Output::File(fs::File::create_new(&on_disk)?, file)),
            Kind::GitObject { kind, size, .. } => {
                git_objects::create(&on_disk, kind, *size).map(Output::Object)
            }
            _ => Ok(Output::Failed),
        });
        created.or_else(|error| self.note(download.path, error).map(|()| Output::Failed))
    }

    fn finish(&mut self, download: &Download, output: Output) -> Result<()> {
        let finished = match output {
            Output::File(written, file) => set_attributes(&written, file),
            Output::Object(object) => object.finish().map(drop),
            Output::Failed => Ok(()),
        };
        finished.or_else(|error| self.note(download.path, error))
    }

    fn make_room(&mut self, path: &Path) -> io::Result<()> {
        self.make_directory(path.parent().unwrap_or(path))?;
        disk::clear(path)
    }

    fn make_directory(&mut self, path: &Path) -> io::Result<()> {
        if self.made != path {
            disk::make_directory(&self.places.root, path)?;
            self.made = path.into();
        }
        Ok(())
    }

    /// A fault of the path's own is noted. One of the disk's fails the restore, which leaves the
    /// checkpoint for a runner that has room.
    fn note(&mut self, path: &RelativePath, error: io::Error) -> Result<()> {
        use io::ErrorKind::{InvalidFilename, InvalidInput, PermissionDenied};
        if !matches!(
            error.kind(),
            InvalidFilename | InvalidInput | PermissionDenied
        ) {
            return Err(anyhow::Error::new(error).context(format!("cannot write {path}")));
        }
        self.missing
            .push(skipped(path, format!("it cannot be written: {error}")));
        Ok(())
    }
}

impl Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::File(file, _) => file.write_all(bytes),
            Self::Object(object) => object.write_all(bytes),
            Self::Failed => Ok(()),
        }
    }
}

/// The file that is there, if it has the content already.
fn same_content(path: &Path, file: &File) -> Option<fs::File> {
    let stat = Stat::of(path).ok()?;
    if !stat.is_file() || stat.size != file.size || stat.has_other_names {
        return None;
    }
    let there = open_file(path).ok()?;
    let content = write_content(&there, |children, data| Ok(Chunk::id_of(children, data))).ok()?;
    (content == file.content).then_some(there)
}

fn set_attributes(written: &fs::File, file: &File) -> io::Result<()> {
    let since_1970 = Duration::from_nanos(file.modified.max(0).cast_unsigned());
    written.set_modified(UNIX_EPOCH + since_1970)?;
    written.set_permissions(Permissions::from_mode(file.mode))
}
