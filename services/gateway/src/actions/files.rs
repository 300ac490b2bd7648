//! Lists, reads and writes a session's files, by asking its run for one part at a time.
//!
//! The leader sees no byte of them. It starts a run where there is none, and records each write.

use std::{pin::pin, time::Duration};

use bytes::{Bytes, BytesMut};
use daybook_api::{Code, FileQuery, Page, action::ListFiles};
use daybook_bus::{
    FILE_PART_BYTES, FileAnswer, FileReply, FileRequest, RunnerRequest, frame, random_id, subject,
    unframe,
};
use daybook_domain::{
    Event, FileEntry, FileError, FilePath, FileWritten, Job, Right, RunId, Scope, Session, limit,
};
use futures::{Stream, StreamExt, TryStreamExt};
use sha2::{Digest, Sha256};

use super::{
    call::{Call, Handle},
    jobs,
    paging::{bad_cursor, page_size},
};
use crate::failure::{Failure, Result, require};

/// A little longer than a runner lets a request take.
const RUNNER_TIMEOUT: Duration = Duration::from_secs(100);
/// For a caller that sends no more of its upload.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
/// A run that has just opened the files can still be told to stop.
const STARTS: usize = 3;

/// A file that is being read.
pub struct Download {
    pub size: u64,
    unread: u64,
    transfer: Transfer,
}

/// The way to the run that has a session's files.
#[derive(Clone)]
struct Holder {
    call: Call,
    subject: String,
    run: RunId,
}

/// Dropping it closes it on the runner.
struct Transfer {
    id: String,
    path: FilePath,
    holder: Holder,
}

impl Handle for ListFiles {
    async fn handle(call: &Call, query: FileQuery) -> Result<Page<FileEntry>> {
        let path = parse_path(query.path.unwrap_or_default().as_bytes())?;
        let cursor = query.cursor.unwrap_or_default();
        let request = FileRequest::List {
            path: path.clone(),
            after: FilePath::from_hex(&cursor).ok_or_else(bad_cursor)?,
            limit: page_size(query.limit)?,
            with_secrets: may_read_secrets(call).await?,
        };
        let (_, FileAnswer::Listing(listing)) = ask_a_run(call, &path, request).await? else {
            return Err(Failure::internal("a runner gave no listing"));
        };
        Ok(match listing.more_after {
            Some(last) => Page::with_more(listing.entries, last.to_hex()),
            None => Page::last(listing.entries),
        })
    }
}

pub async fn download(call: &Call, path: &[u8]) -> Result<Download> {
    call.admit("files:get", Scope::Read, Some(Right::Read))
        .await?;
    let path = parse_path(path)?;
    let id = random_id("file");
    let request = FileRequest::Download {
        transfer: id.clone(),
        path: path.clone(),
        with_secrets: may_read_secrets(call).await?,
    };
    let (holder, FileAnswer::Size(size)) = ask_a_run(call, &path, request).await? else {
        return Err(Failure::internal("a runner gave no size"));
    };
    Ok(Download {
        size,
        unread: size,
        transfer: Transfer { id, path, holder },
    })
}

/// Nothing changes unless all of `body` arrives. `announced_size` spares a caller the wait for a
/// refusal.
pub async fn upload<E>(
    call: &Call,
    path: &[u8],
    idempotency_key: Option<&[u8]>,
    announced_size: Option<u64>,
    body: impl Stream<Item = std::result::Result<Bytes, E>>,
) -> Result<FileWritten> {
    call.admit("files:put", Scope::Exec, Some(Right::Change))
        .await?;
    let path = parse_path(path)?;
    require(str::from_utf8(path.as_bytes()).is_ok(), || {
        Code::Invalid.at("path", "must be UTF-8")
    })?;
    check_upload_size(announced_size.unwrap_or(0))?;
    let id = random_id("file");
    let request = FileRequest::Upload {
        transfer: id.clone(),
    };
    let (holder, _) = ask_a_run(call, &path, request).await?;
    let transfer = Transfer { id, path, holder };
    let mut hasher = Sha256::new();
    let hash = |piece: &Bytes| {
        if idempotency_key.is_some() {
            hasher.update(piece);
        }
    };
    transfer.send(body.inspect_ok(hash)).await?;
    let digest = hasher.finalize();

    let row = call.load_session().await?;
    let request = [
        row.name.id.as_str().as_bytes(),
        transfer.path.as_bytes(),
        &digest,
    ];
    let call = call.clone().with_idempotency_key(idempotency_key, &request);
    let job = Job::WriteFile {
        path: transfer.path.to_string(),
        upload: transfer.id.clone(),
    };
    match jobs::run(&call, &row.session.settings, job).await? {
        Event::FileWritten(written) => Ok(written),
        other => Err(Failure::internal(format!(
            "a write ended with {}",
            other.kind()
        ))),
    }
}

impl Download {
    /// `None` at the end.
    pub async fn next_part(&mut self) -> Result<Option<Bytes>> {
        if self.unread == 0 {
            return Ok(None);
        }
        let request = FileRequest::Read {
            transfer: self.transfer.id.clone(),
        };
        let part = self.transfer.ask(request, &[]).await?;
        match self.unread.checked_sub(part.len() as u64) {
            Some(unread) if !part.is_empty() => self.unread = unread,
            Some(_) | None => return Err(Failure::internal("a runner gave a wrong size")),
        }
        Ok(Some(part))
    }
}

impl Holder {
    fn of(call: &Call, session: &Session) -> Option<Self> {
        let run = session.run.as_ref().filter(|run| run.stop.is_none())?;
        Some(Self {
            call: call.clone(),
            subject: subject::runner_requests(&session.settings.pool, &run.runner),
            run: run.id.clone(),
        })
    }

    async fn ask(&self, request: FileRequest, body: &[u8]) -> Result<(FileReply, Bytes)> {
        let message = frame(&RunnerRequest::Files(self.run.clone(), request), body);
        let bus = &self.call.gateway.bus;
        match bus
            .request_bytes(self.subject.clone(), message, RUNNER_TIMEOUT)
            .await
        {
            Ok(reply) => Ok(unframe(&reply)?),
            Err(daybook_bus::Error::Unheard) => Ok((Err(FileError::NoRun), Bytes::new())),
            Err(error) => Err(error.into()),
        }
    }
}

impl Transfer {
    async fn send<E>(&self, body: impl Stream<Item = std::result::Result<Bytes, E>>) -> Result<()> {
        let mut body = pin!(body);
        let mut size = 0;
        let mut unsent = BytesMut::new();
        loop {
            let piece = match tokio::time::timeout(SILENCE_TIMEOUT, body.next()).await {
                Ok(Some(Ok(piece))) => piece,
                Ok(None) => break,
                Ok(Some(Err(_))) | Err(_) => {
                    let why = "the body did not arrive whole, and nothing was written";
                    return Err(Code::Invalid.because(why).into());
                }
            };
            size += piece.len() as u64;
            check_upload_size(size)?;
            unsent.extend_from_slice(&piece);
            while unsent.len() >= FILE_PART_BYTES {
                self.write(&unsent.split_to(FILE_PART_BYTES)).await?;
            }
        }
        self.write(&unsent).await
    }

    async fn write(&self, part: &[u8]) -> Result<()> {
        let transfer = self.id.clone();
        self.ask(FileRequest::Write { transfer }, part).await?;
        Ok(())
    }

    async fn ask(&self, request: FileRequest, body: &[u8]) -> Result<Bytes> {
        let call = &self.holder.call;
        require(call.gateway.still_admits(&call.caller).await, || {
            Code::Unauthenticated.because("the token is no longer valid")
        })?;
        let (reply, part) = self.holder.ask(request, body).await?;
        reply.map_err(|error| refusal(&self.path, &error))?;
        Ok(part)
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        let holder = self.holder.clone();
        let transfer = std::mem::take(&mut self.id);
        // If this is lost, the runner closes it later.
        tokio::spawn(async move { holder.ask(FileRequest::Close { transfer }, &[]).await.ok() });
    }
}

/// Has a run started first, unless one has the files open.
async fn ask_a_run(
    call: &Call,
    path: &FilePath,
    request: FileRequest,
) -> Result<(Holder, FileAnswer)> {
    for starts in 0..=STARTS {
        let session = call.load_session().await?.session;
        if let Some(holder) = Holder::of(call, &session) {
            match holder.ask(request.clone(), &[]).await?.0 {
                Ok(answer) => return Ok((holder, answer)),
                Err(FileError::NoRun) => {}
                Err(error) => return Err(refusal(path, &error)),
            }
        }
        if starts < STARTS {
            jobs::run(call, &session.settings, Job::OpenFiles {}).await?;
        }
    }
    Err(refusal(path, &FileError::NoRun))
}

/// Whoever can run a command can have it encode a file, which no mask would see.
async fn may_read_secrets(call: &Call) -> Result<bool> {
    let session = call.load_session().await?.session;
    let may_change = session
        .permit(&call.caller.requester(), Right::Change)
        .is_ok();
    Ok(may_change && call.caller.has(Scope::Exec))
}

fn parse_path(path: &[u8]) -> Result<FilePath> {
    Ok(FilePath::parse(path).map_err(|why| Code::Invalid.at("path", why))?)
}

fn check_upload_size(bytes: u64) -> Result<()> {
    require(bytes <= limit::UPLOAD_BYTES, || {
        Code::TooLarge.because(format!(
            "the file is over {} GiB",
            limit::UPLOAD_BYTES >> 30
        ))
    })
}

fn refusal(path: &FilePath, error: &FileError) -> Failure {
    let code = match error {
        FileError::NotFound => Code::NoFile,
        FileError::NotAFile | FileError::NotADirectory => Code::Invalid,
        FileError::Outside | FileError::HoldsSecret | FileError::Ignored => Code::Forbidden,
        FileError::TooMany => Code::QueueFull,
        FileError::NoRun => Code::Unavailable,
        FileError::Failed(_) => Code::JobFailed,
    };
    code.because(format!("./{path}: {error}")).into()
}
