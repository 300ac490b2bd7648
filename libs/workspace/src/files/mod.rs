//! The files helper, which does one job and exits. It runs inside the session's own sandbox,
//! because the files, and the git configuration among them, are untrusted.

mod access;
pub(crate) mod baseline;
mod check_out;
mod commit;
mod links;
mod old_archive;
mod secret_search;
mod stage;
mod upstream;

use std::io::{self, BufRead, Write};

use anyhow::Result;
use daybook_domain::to_json;
use serde::Serialize;

pub use self::upstream::serve_upstream_helper;
use crate::{
    layout::BASELINE,
    protocol::{FileJob, Request},
};

/// The `main` of `daybook internal files`.
pub fn serve_files_helper() -> Result<()> {
    let mut input = io::stdin().lock();
    let mut output = io::BufWriter::new(io::stdout().lock());
    let mut line = String::new();
    input.read_line(&mut line)?;
    let Request { root, job } = serde_json::from_str(&line)?;
    match job {
        FileJob::Baseline { top } => {
            baseline::take(&top, &root.join(BASELINE))?;
            answer(&mut output, &())?;
        }
        FileJob::UnpackOldArchive { with_git } => {
            old_archive::unpack(&root, with_git, input)?;
            answer(&mut output, &())?;
        }
        FileJob::CheckOut { before } => {
            check_out::check_out(&root, before.as_ref())?;
            answer(&mut output, &())?;
        }
        FileJob::ListRefs => answer(&mut output, &check_out::list_refs(&root)?)?,
        FileJob::FindSecret { secrets } => {
            let found = secret_search::find(&root, secrets)?;
            answer(
                &mut output,
                &found.map(|path| path.to_string_lossy().into_owned()),
            )?;
        }
        FileJob::Commit(spec) => answer(&mut output, &commit::commit(&root, &spec)?)?,
        FileJob::List(spec) => answer(&mut output, &access::list(spec))?,
        FileJob::Read(spec) => match access::open(spec, baseline::top(&root.join(BASELINE))) {
            Ok(file) => {
                answer(&mut output, &Ok::<_, ()>(file.size()))?;
                output.flush()?;
                file.copy_to(&mut output)?;
            }
            Err(error) => answer(&mut output, &Err::<(), _>(error))?,
        },
        FileJob::Write { path, size } => answer(&mut output, &access::write(&path, size, input))?,
        FileJob::NotePushed { pushed, branch } => {
            commit::note_pushed(&root, &pushed, &branch)?;
            answer(&mut output, &())?;
        }
    }
    Ok(output.flush()?)
}

fn answer(output: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    writeln!(output, "{}", to_json(value))
}
