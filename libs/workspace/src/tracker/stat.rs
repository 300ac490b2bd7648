//! What the file system says of a file, which changes whenever the file does.

use std::{
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use daybook_checkpoint::File;
use rustix::fs::FileType;

const NANOS_PER_SECOND: i64 = 1_000_000_000;
/// Times come from a clock that moves in ticks, so two writes within one look like one.
const TICK: Duration = Duration::from_millis(20);
/// For a file system that keeps only whole seconds, or even ones.
const COARSE_TICK: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stat {
    pub inode: u64,
    pub size: u64,
    mode: u32,
    /// In nanoseconds since 1970.
    pub modified: i64,
    changed: i64,
    /// It can be written through a path in another directory.
    pub has_other_names: bool,
}

impl Stat {
    /// Of a link itself, not of where it leads.
    pub fn of(path: &Path) -> io::Result<Self> {
        Ok(Self::from(&fs::symlink_metadata(path)?))
    }

    pub fn permissions(self) -> u32 {
        self.mode & 0o7777
    }

    pub fn is_file(self) -> bool {
        self.file_type() == FileType::RegularFile
    }

    pub fn is_directory(self) -> bool {
        self.file_type() == FileType::Directory
    }

    pub fn is_symlink(self) -> bool {
        self.file_type() == FileType::Symlink
    }

    /// The mode that git would record.
    pub fn git_mode(self) -> u32 {
        if self.is_symlink() {
            0o120_000
        } else if self.mode & 0o100 == 0 {
            0o100_644
        } else {
            0o100_755
        }
    }

    pub fn is_as(self, file: &File) -> bool {
        self.is_file()
            && self.size == file.size
            && self.modified == file.modified
            && self.permissions() == file.mode
    }

    /// How long until another write would show in it. Zero for all but the newest files.
    pub fn time_to_settle(self) -> Duration {
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let age = (now.as_nanos() as i64).abs_diff(self.modified);
        let tick = if self.changed % NANOS_PER_SECOND == 0 {
            COARSE_TICK
        } else {
            TICK
        };
        tick.saturating_sub(Duration::from_nanos(age))
    }

    /// `None` if it is too new to be relied on.
    pub fn if_settled(self) -> Option<Self> {
        self.time_to_settle().is_zero().then_some(self)
    }

    fn file_type(self) -> FileType {
        FileType::from_raw_mode(self.mode as _)
    }
}

impl From<&Metadata> for Stat {
    fn from(file: &Metadata) -> Self {
        let nanos = |seconds: i64, nanos| {
            seconds
                .saturating_mul(NANOS_PER_SECOND)
                .saturating_add(nanos)
        };
        // A directory's size and times follow its entries, ignored ones too, and are not saved.
        let of_file = |value: i64| if file.is_dir() { 0 } else { value };
        Self {
            inode: file.ino(),
            size: if file.is_dir() { 0 } else { file.size() },
            mode: file.mode(),
            modified: of_file(nanos(file.mtime(), file.mtime_nsec())),
            changed: of_file(nanos(file.ctime(), file.ctime_nsec())),
            has_other_names: file.is_file() && file.nlink() > 1,
        }
    }
}
