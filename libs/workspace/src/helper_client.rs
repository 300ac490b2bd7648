//! Starts the files helper in a sandbox, gives it one job and collects its answer.

use std::{fs::File, io, time::Duration};

use anyhow::{Context, Result, bail};
use daybook_domain::{limit, to_json};
use daybook_sandbox::{Jail, Process, helper_command};
use serde::de::DeserializeOwned;
use tokio::{
    io::{AsyncWriteExt, BufReader},
    process::{ChildStdin, ChildStdout},
};

use crate::protocol::Request;

const ANSWER_BYTES: usize = 1024 * 1024;
/// Each read of a file is a trip to another thread.
const READ_BYTES: usize = 1024 * 1024;

/// `input` is sent after the request.
pub async fn call<T: DeserializeOwned>(
    jail: &Jail,
    request: &Request,
    input: Option<File>,
    timeout: Duration,
) -> Result<T> {
    let mut process = jail.spawn(helper_command("files"))?;
    let stdin = process
        .child
        .stdin
        .take()
        .context("the helper has no pipes")?;
    // If sending fails, the helper has exited, and its status and stderr say why.
    let (_sent, ended) = tokio::join!(
        send(stdin, request, input),
        process.capture(ANSWER_BYTES, timeout)
    );
    match ended.code {
        Some(0) => Ok(serde_json::from_slice(&ended.stdout)?),
        Some(_) => {
            let stderr = String::from_utf8_lossy(&ended.stderr);
            let why = stderr.trim().trim_start_matches("error: ");
            bail!("{}", limit::first_chars(why, 2 * limit::PREVIEW_CHARS))
        }
        None => bail!("it took over {timeout:?}"),
    }
}

/// For a job whose answer is read a piece at a time.
pub async fn start(jail: &Jail, request: &Request) -> Result<(Process, ChildStdout)> {
    let mut process = jail.spawn(helper_command("files"))?;
    let child = &mut process.child;
    let pipes = child.stdin.take().zip(child.stdout.take());
    let (stdin, stdout) = pipes.context("the helper has no pipes")?;
    send(stdin, request, None).await?;
    Ok((process, stdout))
}

async fn send(mut stdin: ChildStdin, request: &Request, input: Option<File>) -> io::Result<()> {
    let line = to_json(request) + "\n";
    stdin.write_all(line.as_bytes()).await?;
    if let Some(input) = input {
        let mut input = BufReader::with_capacity(READ_BYTES, tokio::fs::File::from_std(input));
        tokio::io::copy_buf(&mut input, &mut stdin).await?;
    }
    Ok(())
}
