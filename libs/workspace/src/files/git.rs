//! Runs git in the working directory.

use std::{
    ffi::{OsStr, OsString},
    io::{Read, Seek, Write},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

/// Settings that would change what is printed, run the agent's hooks, or take a lock that the agent
/// needs.
const PLAIN: [&str; 11] = [
    "--no-optional-locks",
    "-c",
    "safe.directory=*",
    "-c",
    "core.hooksPath=/dev/null",
    "-c",
    "core.splitIndex=false",
    "-c",
    "commit.gpgSign=false",
    "-c",
    "gc.auto=0",
];

#[derive(Default)]
pub struct Git {
    env: Vec<(&'static str, OsString)>,
}

impl Git {
    #[must_use]
    pub fn with(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name, value.as_ref().into()));
        self
    }

    pub fn run(&self, args: &[&str]) -> Result<Vec<u8>> {
        self.feed(args, &[])
    }

    pub fn line(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(args)?).trim_end().into())
    }

    pub fn feed(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.start_of(args, input, u64::MAX)
            .map(|(output, _)| output)
    }

    /// The first `limit` bytes that it prints, and whether that is all.
    pub fn start_of(&self, args: &[&str], input: &[u8], limit: u64) -> Result<(Vec<u8>, bool)> {
        let mut errors = tempfile::tempfile()?;
        let mut command = self.command(args, input)?;
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(errors.try_clone()?)
            .spawn()
            .context("cannot run git")?;
        let mut output = Vec::new();
        child
            .stdout
            .take()
            .context("git has no output")?
            .take(limit)
            .read_to_end(&mut output)?;
        let whole = (output.len() as u64) < limit;
        if !whole {
            child.kill()?;
        }
        let succeeded = child.wait()?.success();
        let mut stderr = String::new();
        errors.rewind()?;
        errors.take(2_000).read_to_string(&mut stderr).ok();
        ensure!(succeeded || !whole, "git {}: {}", args[0], stderr.trim());
        Ok((output, whole))
    }

    /// The input comes from a file, so that neither side can wait on the other's pipe.
    pub fn command(&self, args: &[&str], input: &[u8]) -> Result<Command> {
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(input)?;
        stdin.rewind()?;
        let mut command = Command::new("git");
        command
            .args(PLAIN)
            .args(args)
            .envs(self.env.clone())
            .stdin(stdin);
        Ok(command)
    }
}

/// The entries of a list that git printed with `-z`.
pub fn entries(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| *byte == 0)
        .filter(|entry| !entry.is_empty())
}
