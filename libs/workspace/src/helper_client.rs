//! Starts the files helper in a sandbox, gives it one job and collects its answer.

use std::{
    fs::File,
    io::{self, Seek},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use daybook_domain::to_json;
use daybook_sandbox::{Jail, helper_command, read_start};
use serde::de::DeserializeOwned;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{ChildStdin, ChildStdout},
};

use crate::protocol::Request;

const ANSWER_BYTES: u64 = 64 * 1024;
const STDERR_BYTES: usize = 2_000;

pub struct HelperCall {
    pub request: Request,
    /// Sent after the request.
    pub input: Option<File>,
    /// What the helper writes after its answer must be smaller than this.
    pub attachment_limit: u64,
    pub timeout: Duration,
}

pub struct Reply<T> {
    pub answer: T,
    /// What the helper wrote after its answer.
    pub attachment: File,
}

impl HelperCall {
    /// The attachment is a temporary file in `temp_dir`.
    pub async fn run<T: DeserializeOwned>(self, jail: &Jail, temp_dir: &Path) -> Result<Reply<T>> {
        let mut process = jail.spawn(helper_command("files"))?;
        let child = &mut process.child;
        let stdin = child.stdin.take().context("the helper has no pipes")?;
        let stdout = child.stdout.take().context("the helper has no pipes")?;
        let stderr = child.stderr.take();

        let exchange = async {
            tokio::join!(
                send(stdin, &self.request, self.input),
                receive(stdout, temp_dir, self.attachment_limit),
                read_start(stderr, STDERR_BYTES),
            )
        };
        // If sending fails, the helper has exited, and its status and stderr say why.
        let (_sent, received, stderr) = tokio::time::timeout(self.timeout, exchange)
            .await
            .map_err(|_| anyhow!("it took over {:?}", self.timeout))?;
        let Reply { answer, attachment } = received?;
        let status = process.wait().await;
        ensure!(status == 0, "{}", String::from_utf8_lossy(&stderr).trim());
        Ok(Reply {
            answer: serde_json::from_str(&answer)?,
            attachment,
        })
    }
}

async fn send(mut stdin: ChildStdin, request: &Request, input: Option<File>) -> io::Result<()> {
    let line = to_json(request) + "\n";
    stdin.write_all(line.as_bytes()).await?;
    if let Some(input) = input {
        tokio::io::copy(&mut tokio::fs::File::from_std(input), &mut stdin).await?;
    }
    Ok(())
}

async fn receive(stdout: ChildStdout, temp_dir: &Path, limit: u64) -> Result<Reply<String>> {
    let mut stdout = BufReader::new(stdout);
    let mut attachment = tokio::fs::File::from_std(tempfile::tempfile_in(temp_dir)?);
    let mut answer = String::new();
    (&mut stdout)
        .take(ANSWER_BYTES)
        .read_line(&mut answer)
        .await?;

    let copied = tokio::io::copy(&mut stdout.take(limit), &mut attachment).await?;
    ensure!(copied < limit, "it is over {limit} bytes");
    attachment.flush().await?;
    let mut attachment = attachment.into_std().await;
    attachment.rewind()?;
    Ok(Reply { answer, attachment })
}
