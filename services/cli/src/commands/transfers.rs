//! `daybook files`, and the printing of whatever is downloaded.

use std::{
    ffi::OsString,
    io::IsTerminal,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use daybook_api::{FileQuery, action::ListFiles};
use daybook_client::Download;
use daybook_domain::SessionId;
use tokio::io::AsyncRead;
use tokio_util::io::ReaderStream;

use crate::{args::PageArgs, remote::Remote, terminal};

const READ_BYTES: usize = 256 * 1024;

#[derive(Subcommand)]
pub enum Transfers {
    /// List a directory
    #[command(alias = "list")]
    Ls {
        session: SessionId,
        /// From the working directory
        path: Option<String>,
        #[command(flatten)]
        page: PageArgs,
    },
    /// Write a file's exact bytes to stdout
    Get { session: SessionId, path: OsString },
    /// Create or replace a file, in one step
    Put {
        session: SessionId,
        /// From the working directory
        path: String,
        /// The local file to send; `-` is stdin
        #[arg(default_value = "-")]
        source: PathBuf,
    },
}

impl Transfers {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Ls {
                session,
                path,
                page,
            } => {
                let query = FileQuery {
                    path,
                    cursor: page.cursor,
                    limit: page.limit,
                };
                let columns = ["type", "size", "modifiedAt", "name"];
                remote
                    .list_on::<ListFiles>(&session, &query, &columns)
                    .await
            }
            Self::Get { session, path } => {
                print(remote.client.get_file(&session, path.as_bytes()).await?).await
            }
            Self::Put {
                session,
                path,
                source,
            } => put(remote, &session, &path, &source).await,
        }
    }
}

/// Exact in a pipe, and harmless on a terminal.
pub async fn print(mut download: Download) -> Result<()> {
    let is_terminal = std::io::stdout().is_terminal();
    let mut unprinted = Vec::new();
    while let Some(chunk) = download
        .next_chunk()
        .await
        .context("the output is incomplete")?
    {
        if !is_terminal {
            terminal::out_bytes(&chunk);
            continue;
        }
        unprinted.extend_from_slice(&chunk);
        // A chunk can end inside a character.
        let last = unprinted.utf8_chunks().last();
        let unfinished = last.map_or(0, |last| last.invalid().len());
        let rest = unprinted.split_off(unprinted.len() - unfinished);
        terminal::out_verbatim(&String::from_utf8_lossy(&unprinted));
        unprinted = rest;
    }
    Ok(())
}

async fn put(remote: &Remote, session: &SessionId, path: &str, source: &Path) -> Result<()> {
    let content = open(source).await;
    let content = content.with_context(|| format!("cannot read {}", source.display()))?;
    let content = ReaderStream::with_capacity(content, READ_BYTES);
    let written = remote.client.put_file(session, path, content).await?;
    remote.print(&written, || {
        let path = terminal::one_line(&written.path);
        terminal::note(&format!("Wrote {} bytes to {path}.", written.size));
        if let Some(why) = &written.unsaved {
            terminal::notice(&format!("It is lost if the session moves: {why}."));
        }
    });
    Ok(())
}

async fn open(source: &Path) -> Result<Box<dyn AsyncRead + Send + Unpin>> {
    if source == Path::new("-") {
        return Ok(Box::new(tokio::io::stdin()));
    }
    ensure!(!source.is_dir(), "it is a directory");
    Ok(Box::new(tokio::fs::File::open(source).await?))
}
