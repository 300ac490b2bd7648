//! A run's side of listing, downloading and uploading files. The gateway asks for each part, so
//! neither holds more than one.

use std::{
    collections::HashMap,
    io::Seek,
    sync::{Arc, Mutex},
    time::Duration,
};

use daybook_bus::{FILE_PART_BYTES, FileAnswer, FileRequest};
use daybook_domain::{FileError, FilePath, limit};
use daybook_workspace::{Download, ListSpec, Placed, ReadSpec, Workspace};
use tokio::{
    io::AsyncWriteExt,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout},
};

use crate::{mask::Masker, sync::lock};

/// Each has a process in the sandbox, or a file on the disk.
const AT_ONCE: usize = 8;
const SLOT_TIMEOUT: Duration = Duration::from_secs(30);
/// For one request. A large file is first read for secrets.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(90);
/// Its gateway is gone, since that gives up on a silent client sooner.
const ABANDONED_AFTER: Duration = Duration::from_secs(90);
/// How long a run counts as busy after a request, so that it is still there for the next.
const GRACE: Duration = Duration::from_secs(2);

type Result<T> = std::result::Result<T, FileError>;

pub struct Transfers {
    workspace: Arc<Workspace>,
    masker: Masker,
    slots: Arc<Semaphore>,
    /// One is taken out while a request works on it.
    open: Mutex<HashMap<String, Transfer>>,
    last_request: Mutex<Option<Instant>>,
}

struct Transfer {
    direction: Direction,
    last_used: Instant,
    _slot: OwnedSemaphorePermit,
}

enum Direction {
    Down(Box<Download>),
    /// The file has no name, and the sandbox cannot reach it.
    Up {
        file: tokio::fs::File,
        size: u64,
    },
}

impl Transfers {
    pub fn new(workspace: Arc<Workspace>, masker: Masker) -> Self {
        Self {
            workspace,
            masker,
            slots: Arc::new(Semaphore::new(AT_ONCE)),
            open: Mutex::default(),
            last_request: Mutex::default(),
        }
    }

    /// Returns the head and the body of the answer.
    pub async fn serve(&self, request: FileRequest, body: &[u8]) -> Result<(FileAnswer, Vec<u8>)> {
        self.expect_request();
        match timeout(REQUEST_TIMEOUT, self.answer(request, body)).await {
            Ok(Err(FileError::Failed(why))) => Err(FileError::Failed(self.masker.mask(&why))),
            Ok(answer) => answer,
            Err(_) => Err(FileError::failed(format!(
                "it took over {REQUEST_TIMEOUT:?}"
            ))),
        }
    }

    /// Puts an upload in its place, and returns that with its size.
    pub async fn place(&self, upload: &str, path: FilePath) -> Result<(Placed, u64)> {
        let Direction::Up { file, size } = self.take(upload)?.direction else {
            return Err(lost());
        };
        let mut file = file.into_std().await;
        file.rewind().map_err(FileError::failed)?;
        Ok((self.workspace.write_file(path, size, file).await?, size))
    }

    pub fn expect_request(&self) {
        *lock(&self.last_request) = Some(Instant::now());
    }

    pub fn is_busy(&self) -> bool {
        let was_just_asked = lock(&self.last_request).is_some_and(|last| last.elapsed() < GRACE);
        was_just_asked || self.slots.available_permits() < AT_ONCE
    }

    pub fn close_abandoned(&self) {
        lock(&self.open).retain(|_, transfer| transfer.last_used.elapsed() < ABANDONED_AFTER);
    }

    async fn answer(&self, request: FileRequest, body: &[u8]) -> Result<(FileAnswer, Vec<u8>)> {
        let mut part = Vec::new();
        let mut answer = FileAnswer::Done;
        match request {
            FileRequest::List {
                path,
                after,
                limit,
                with_secrets,
            } => {
                let _slot = self.slot().await?;
                let spec = ListSpec {
                    path,
                    after,
                    limit,
                    secrets: self.secrets_to_withhold(with_secrets),
                };
                answer = FileAnswer::Listing(self.workspace.list_files(spec).await?);
            }
            FileRequest::Download {
                transfer,
                path,
                with_secrets,
            } => {
                let slot = self.slot().await?;
                let spec = ReadSpec {
                    path,
                    secrets: self.secrets_to_withhold(with_secrets),
                    with_ignored: with_secrets,
                };
                let download = self.workspace.read_file(spec).await?;
                answer = FileAnswer::Size(download.size);
                self.keep(transfer, Direction::Down(download.into()), slot);
            }
            FileRequest::Upload { transfer } => {
                let slot = self.slot().await?;
                let file = self.workspace.temp_file().map_err(FileError::failed)?;
                let file = file.into();
                self.keep(transfer, Direction::Up { file, size: 0 }, slot);
            }
            FileRequest::Read { transfer: id } | FileRequest::Write { transfer: id } => {
                let mut transfer = self.take(&id)?;
                part = transfer.direction.move_part(body).await?;
                transfer.last_used = Instant::now();
                lock(&self.open).insert(id, transfer);
            }
            FileRequest::Close { transfer } => drop(self.take(&transfer)),
        }
        Ok((answer, part))
    }

    fn secrets_to_withhold(&self, with_secrets: bool) -> Vec<String> {
        if with_secrets {
            Vec::new()
        } else {
            self.masker.secrets()
        }
    }

    async fn slot(&self) -> Result<OwnedSemaphorePermit> {
        match timeout(SLOT_TIMEOUT, self.slots.clone().acquire_owned()).await {
            Ok(Ok(slot)) => Ok(slot),
            Ok(Err(_)) | Err(_) => Err(FileError::TooMany),
        }
    }

    fn keep(&self, id: String, direction: Direction, slot: OwnedSemaphorePermit) {
        let transfer = Transfer {
            direction,
            last_used: Instant::now(),
            _slot: slot,
        };
        lock(&self.open).insert(id, transfer);
    }

    fn take(&self, id: &str) -> Result<Transfer> {
        lock(&self.open).remove(id).ok_or_else(lost)
    }
}

impl Direction {
    /// Returns a download's next part, or adds `uploaded` to an upload.
    async fn move_part(&mut self, uploaded: &[u8]) -> Result<Vec<u8>> {
        match self {
            Self::Down(download) => download.next_part(FILE_PART_BYTES).await,
            Self::Up { file, size } => {
                *size += uploaded.len() as u64;
                if *size > limit::UPLOAD_BYTES {
                    return Err(FileError::failed("it is too large"));
                }
                file.write_all(uploaded).await.map_err(FileError::failed)?;
                file.flush().await.map_err(FileError::failed)?;
                Ok(Vec::new())
            }
        }
    }
}

fn lost() -> FileError {
    FileError::failed("the transfer was lost with its run, or stood still for too long")
}
