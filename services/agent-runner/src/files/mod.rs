//! Everything that touches an agent's files: packing, unpacking, diffing and committing. It runs as a helper inside
//! the session's own sandbox, because those files, and the git configuration among them, are the agent's to shape.
//!
//! The helper reads a line of JSON and perhaps an archive, and writes a line of JSON and perhaps an archive.

mod archive;
mod changes;
mod clone;
mod git;

use std::{
    io::{self, BufRead, Write},
    path::PathBuf,
};

use anyhow::Result;
use daybook_domain::{Diff, to_json};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    /// The session's own folder, as the sandbox shows it.
    pub root: PathBuf,
    pub tree: Tree,
    pub job: FileJob,
}

/// What the working directory is.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Tree {
    Private,
    Shared,
    Clone { base: String },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum FileJob {
    /// Notes what a shared directory holds, for later diffs.
    Baseline,
    /// Answers with a [`Saved`], and then the archive unless there is nothing to keep.
    Save(SaveSpec),
    Restore,
    /// Commits what is uncommitted. Answers with the commit, and then a pack of its whole history.
    Commit {
        message: String,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SaveSpec {
    /// Paths under HOME, to keep and to leave out.
    pub state: Vec<String>,
    pub except: Vec<String>,
    /// Blotted out of the agent's state.
    pub secrets: Vec<String>,
    /// Blotted out of every file.
    pub logins: Vec<String>,
    pub max_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Saved {
    pub diff: Result<Diff, String>,
    /// Why no archive follows.
    pub refusal: Option<String>,
}

/// The helper's `main`.
pub fn serve() -> Result<()> {
    let (mut input, mut output) = (io::stdin().lock(), io::BufWriter::new(io::stdout().lock()));
    let mut line = String::new();
    input.read_line(&mut line)?;
    let Request { root, tree, job } = serde_json::from_str(&line)?;
    match job {
        FileJob::Baseline => writeln!(output, "{}", to_json(&changes::take_baseline(&root)?))?,
        FileJob::Save(spec) => {
            let diff = changes::diff(&root, &tree).map_err(|error| format!("{error:#}"));
            let contents = archive::Contents::list(&root, &tree, &spec);
            let refusal = contents.as_ref().err().map(|error| format!("{error:#}"));
            writeln!(output, "{}", to_json(&Saved { diff, refusal }))?;
            contents
                .into_iter()
                .try_for_each(|contents| contents.pack(&spec, &mut output))?;
        }
        FileJob::Restore => writeln!(output, "{}", to_json(&archive::unpack(&root, input)?))?,
        FileJob::Commit { message } => {
            writeln!(output, "{}", to_json(&clone::commit(&message)?))?;
            output.flush()?;
            clone::write_history()?;
        }
    }
    Ok(output.flush()?)
}
