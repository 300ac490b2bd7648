//! The files helper, which packs, unpacks, diffs and commits. It runs inside the session's own
//! sandbox, because the files, and the git configuration among them, are untrusted.

mod archive;
mod changes;
mod clone;
mod git;

use std::{
    io::{self, BufRead, Write},
    path::Path,
};

use anyhow::Result;
use daybook_domain::to_json;
use serde::Serialize;

use crate::protocol::{FileJob, Request, SaveSpec, Saved, Tree};

/// The `main` of `daybook internal files`.
pub fn serve_files_helper() -> Result<()> {
    let mut input = io::stdin().lock();
    let mut output = io::BufWriter::new(io::stdout().lock());
    let mut line = String::new();
    input.read_line(&mut line)?;
    let Request { root, tree, job } = serde_json::from_str(&line)?;
    match job {
        FileJob::Baseline => {
            changes::take_baseline(&root)?;
            answer(&mut output, &())?;
        }
        FileJob::Save(spec) => save(&root, &tree, &spec, &mut output)?,
        FileJob::Restore => {
            archive::unpack(&root, input)?;
            answer(&mut output, &())?;
        }
        FileJob::Commit { message } => {
            answer(&mut output, &clone::commit(&message)?)?;
            output.flush()?;
            clone::write_history()?;
        }
    }
    Ok(output.flush()?)
}

fn save(root: &Path, tree: &Tree, spec: &SaveSpec, output: &mut impl Write) -> Result<()> {
    let diff = changes::diff(root, tree).map_err(|error| format!("{error:#}"));
    let contents = archive::Contents::list(root, tree, spec);
    let refusal = contents.as_ref().err().map(|error| format!("{error:#}"));
    answer(output, &Saved { diff, refusal })?;
    if let Ok(contents) = contents {
        contents.pack(spec, output)?;
    }
    Ok(())
}

fn answer(output: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    writeln!(output, "{}", to_json(value))
}
