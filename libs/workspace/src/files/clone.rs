//! Commits a clone's changes, and hands over its history to be pushed.

use std::io::{self, Write};

use anyhow::Result;

use crate::git::Git;

/// Returns the commit that has everything.
pub fn commit(message: &str) -> Result<String> {
    let git = Git::default();
    git.run(&["add", "--all"])?;
    if git
        .run(&["diff-index", "--cached", "--quiet", "HEAD"])
        .is_err()
    {
        git.feed(
            &["commit", "--quiet", "--no-verify", "--file=-"],
            message.as_bytes(),
        )?;
    }
    git.line(&["rev-parse", "HEAD"])
}

/// Writes a pack of HEAD and its history.
pub fn write_history(output: &mut impl Write) -> Result<()> {
    let args = ["pack-objects", "--revs", "--stdout", "--quiet"];
    Git::default().stream(&args, b"HEAD\n", |pack| Ok(io::copy(pack, output)?))?;
    Ok(())
}
