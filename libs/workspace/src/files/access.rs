//! Lists, reads and writes the files of the working directory for a caller. The sandbox also shows
//! HOME, with its logins, so no path or link may lead out of that directory.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    fs::{File, Metadata},
    io::{self, ErrorKind, Read, Seek, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};
use daybook_domain::{FileEntry, FileError, FileListing, FilePath, FileType, Millis, to_json};
use daybook_mask::SecretFinder;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

use crate::{
    protocol::{ListSpec, Placed, ReadSpec},
    tracker::{rules::is_covered_by_ignore_files, scrub::Scrubber},
};

/// A listing ends early once it is this large, to fit in a message.
const LISTING_BYTES: usize = 512 * 1024;
const BLOCK_BYTES: usize = 256 * 1024;

type Result<T> = std::result::Result<T, FileError>;

/// A regular file in which no secret was found.
pub struct OpenFile {
    file: File,
    when_opened: Metadata,
    secrets: Option<SecretFinder>,
}

pub fn list(spec: ListSpec) -> Result<FileListing> {
    let directory = working_directory()?;
    let directory = directory.open_dir(native(&spec.path)).map_err(explain)?;
    let secrets = SecretFinder::new(spec.secrets);
    // One more than the limit, to see whether more follow.
    let mut names = BTreeSet::<OsString>::new();
    for entry in directory.entries().map_err(explain)? {
        let name = entry.map_err(explain)?.file_name();
        let is_secret = secrets
            .as_ref()
            .is_some_and(|secrets| !secrets.find_all(name.as_bytes()).is_empty());
        if name.as_bytes() > spec.after.as_bytes() && !is_secret {
            names.insert(name);
        }
        if names.len() > spec.limit + 1 {
            names.pop_last();
        }
    }

    let mut listing = FileListing::default();
    let mut bytes = 0;
    let mut last_name = OsString::new();
    for (place, name) in names.into_iter().enumerate() {
        if place == spec.limit || bytes >= LISTING_BYTES {
            listing.more_after = FilePath::parse(last_name.as_bytes()).ok();
            break;
        }
        match describe(&directory, &name) {
            Ok(entry) => {
                bytes += to_json(&entry).len();
                listing.entries.push(entry);
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(explain(error)),
        }
        last_name = name;
    }
    Ok(listing)
}

/// `checkout` is the one around the working directory, if there is one.
pub fn open(spec: ReadSpec, checkout: Option<PathBuf>) -> Result<OpenFile> {
    let directory = working_directory()?;
    let path = &directory
        .canonicalize(native(&spec.path))
        .map_err(explain)?;
    if !directory.metadata(path).map_err(explain)?.is_file() {
        return Err(FileError::NotAFile);
    }
    if !spec.with_ignored && is_kept_from_git(path, checkout).map_err(explain)? {
        return Err(FileError::Ignored);
    }
    // A pipe that has just taken the file's place would block an ordinary open.
    let flags = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
    let file = directory
        .open_with(path, OpenOptions::new().read(true).custom_flags(flags))
        .map_err(explain)?
        .into_std();
    let mut open = OpenFile {
        when_opened: file.metadata().map_err(explain)?,
        file,
        secrets: SecretFinder::new(spec.secrets),
    };
    // Once its first bytes are sent, a refusal could no longer say why.
    if open.secrets.is_some() {
        open.copy_to(&mut io::sink())?;
        open.file.rewind().map_err(explain)?;
    }
    Ok(open)
}

/// Replaces the file in one step, or leaves it as it was.
pub fn write(path: &FilePath, size: u64, content: impl Read) -> Result<Placed> {
    let directory = working_directory()?;
    let path = destination(&directory, native(path)).map_err(explain)?;
    let old = directory.metadata(&path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(FileError::NotAFile);
    }
    let draft = path.with_file_name(format!(".daybook-{:016x}", rand::random::<u64>()));
    let fill_and_rename = || {
        let mut file =
            directory.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
        if let Some(old) = old {
            file.set_permissions(old.permissions())?;
        }
        if io::copy(&mut content.take(size), &mut file)? < size {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        file.sync_all()?;
        directory.rename(&draft, &directory, &path)
    };
    if let Err(error) = fill_and_rename() {
        directory.remove_file(&draft).ok();
        return Err(explain(error));
    }
    Ok(Placed {
        is_ignored: is_ignored(&path),
        path,
    })
}

impl OpenFile {
    /// What is appended from now on is not read.
    pub fn size(&self) -> u64 {
        self.when_opened.len()
    }

    /// If it fails, it has written less than the file's size.
    pub fn copy_to(&self, output: &mut impl Write) -> Result<()> {
        let content = (&self.file).take(self.size());
        let mut scrubber = Scrubber::new(content, None, self.secrets.as_ref());
        let mut block = vec![0; BLOCK_BYTES];
        while scrubber.bytes_read() < self.size() {
            let length = scrubber.read(&mut block).map_err(explain)?;
            if !scrubber.found.is_empty() {
                return Err(FileError::HoldsSecret);
            }
            let is_last = scrubber.bytes_read() == self.size();
            if length == 0 || (is_last && self.was_rewritten().map_err(explain)?) {
                return Err(FileError::failed("it changed while it was read"));
            }
            output.write_all(&block[..length]).map_err(explain)?;
        }
        Ok(())
    }

    /// A file that has grown is taken for a log.
    fn was_rewritten(&self) -> io::Result<bool> {
        let now = self.file.metadata()?;
        Ok(now.len() <= self.size() && now.modified()? != self.when_opened.modified()?)
    }
}

fn working_directory() -> Result<Dir> {
    Dir::open_ambient_dir(".", cap_std::ambient_authority()).map_err(explain)
}

fn native(path: &FilePath) -> &Path {
    match path.as_bytes() {
        [] => Path::new("."),
        bytes => Path::new(OsStr::from_bytes(bytes)),
    }
}

/// The path with its links followed. It makes the directories that are missing.
fn destination(directory: &Dir, path: &Path) -> io::Result<PathBuf> {
    match directory.canonicalize(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        found => return found,
    }
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(ErrorKind::NotFound.into());
    };
    if parent.as_os_str().is_empty() {
        return Ok(name.into());
    }
    directory.create_dir_all(parent)?;
    Ok(directory.canonicalize(parent)?.join(name))
}

fn is_kept_from_git(path: &Path, checkout: Option<PathBuf>) -> io::Result<bool> {
    if path.iter().any(|name| name.eq_ignore_ascii_case(".git")) {
        return Ok(true);
    }
    let work = std::env::current_dir()?;
    if let Some(top) = checkout
        && let Ok(below_top) = work.strip_prefix(&top)
    {
        return Ok(is_covered_by_ignore_files(&top, &below_top.join(path)));
    }
    Ok(is_covered_by_ignore_files(&work, path))
}

/// By the repository that is nearest to the file.
fn is_ignored(path: &Path) -> bool {
    let Ok(work) = std::env::current_dir() else {
        return false;
    };
    let file = work.join(path);
    let status = Command::new("git")
        .args(["check-ignore", "--quiet"])
        .arg(&file)
        .current_dir(file.parent().unwrap_or(&work))
        // The runner's own folder may be in a repository.
        .env("GIT_CEILING_DIRECTORIES", work.parent().unwrap_or(&work))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status();
    status.is_ok_and(|status| status.success())
}

fn describe(directory: &Dir, name: &OsStr) -> io::Result<FileEntry> {
    let metadata = directory.symlink_metadata(name)?;
    let file_type = if metadata.is_file() {
        FileType::File
    } else if metadata.is_dir() {
        FileType::Directory
    } else if metadata.is_symlink() {
        FileType::Link
    } else {
        FileType::Other
    };
    let encoded_name = match name.to_str() {
        Some(_) => None,
        None => Some(percent_encode(name.as_bytes(), NON_ALPHANUMERIC).to_string()),
    };
    let millis = metadata.mtime().saturating_mul(1_000);
    Ok(FileEntry {
        name: name.to_string_lossy().into_owned(),
        encoded_name,
        r#type: file_type,
        size: metadata.is_file().then(|| metadata.len()),
        modified_at: Millis(millis.saturating_add(metadata.mtime_nsec() / 1_000_000)),
    })
}

fn explain(error: io::Error) -> FileError {
    match error.kind() {
        ErrorKind::NotFound => FileError::NotFound,
        ErrorKind::NotADirectory => FileError::NotADirectory,
        // cap-std's own refusal has no number from the system.
        ErrorKind::PermissionDenied if error.raw_os_error().is_none() => FileError::Outside,
        _ => FileError::failed(error),
    }
}
