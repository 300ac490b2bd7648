//! Has the files helper list, read or write a file for a caller.

use std::fs::File;

use daybook_domain::{FileError, FileListing, FilePath};
use daybook_sandbox::{Process, read_start};
use serde::de::DeserializeOwned;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::ChildStdout,
};

use crate::{
    Workspace, helper_client,
    protocol::{FileJob, ListSpec, Placed, ReadSpec, Request},
};

/// Of the line before a file's bytes, and of the helper's last words.
const MESSAGE_BYTES: usize = 4_096;

type Result<T> = std::result::Result<T, FileError>;

/// A file that is being read. The helper waits while nothing is asked for, and ends with this.
pub struct Download {
    pub size: u64,
    unread: u64,
    output: BufReader<ChildStdout>,
    helper: Process,
}

impl Workspace {
    pub async fn list_files(&self, spec: ListSpec) -> Result<FileListing> {
        self.access(FileJob::List(spec), None).await
    }

    /// `content` has `size` bytes from where it stands.
    pub async fn write_file(&self, path: FilePath, size: u64, content: File) -> Result<Placed> {
        self.access(FileJob::Write { path, size }, Some(content))
            .await
    }

    pub async fn read_file(&self, spec: ReadSpec) -> Result<Download> {
        self.check_intact()?;
        let request = Request {
            root: self.root().into(),
            job: FileJob::Read(spec),
        };
        let started = helper_client::start(self.jail(), &request).await;
        let (helper, stdout) = started.map_err(FileError::failed)?;
        let mut download = Download {
            size: 0,
            unread: 0,
            output: BufReader::new(stdout),
            helper,
        };
        let mut line = String::new();
        let mut head = (&mut download.output).take(MESSAGE_BYTES as u64);
        head.read_line(&mut line).await.map_err(FileError::failed)?;
        let Ok(size) = serde_json::from_str::<Result<u64>>(&line) else {
            return Err(download.why_cut().await);
        };
        download.size = size?;
        download.unread = download.size;
        Ok(download)
    }

    async fn access<T: DeserializeOwned>(&self, job: FileJob, input: Option<File>) -> Result<T> {
        self.check_intact()?;
        let answer = self.run_helper(job, input).await;
        answer.map_err(|error| FileError::Failed(format!("{error:#}")))?
    }

    /// A link in the working directory's place could lead to HOME.
    fn check_intact(&self) -> Result<()> {
        if self.is_intact() {
            return Ok(());
        }
        Err(FileError::failed(
            "the working directory or HOME was removed, replaced or locked",
        ))
    }
}

impl Download {
    /// Empty past the end.
    pub async fn next_part(&mut self, max_bytes: usize) -> Result<Vec<u8>> {
        let mut part = vec![0; self.unread.min(max_bytes as u64) as usize];
        if self.output.read_exact(&mut part).await.is_err() {
            return Err(self.why_cut().await);
        }
        self.unread -= part.len() as u64;
        Ok(part)
    }

    async fn why_cut(&mut self) -> FileError {
        self.helper.kill().await;
        let stderr = read_start(self.helper.child.stderr.take(), MESSAGE_BYTES).await;
        let why = String::from_utf8_lossy(&stderr);
        FileError::Failed(format!("it was not read to its end. {}", why.trim()))
    }
}
