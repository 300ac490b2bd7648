//! Runs git, inside the session's sandbox.

use std::{
    ffi::{OsStr, OsString},
    io::{self, BufReader, Read, Write},
    path::{Path, PathBuf},
    process::{ChildStdout, Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

/// Against settings that would change what is printed or believed, run the agent's programs, or
/// take a lock that the agent needs.
const SETTINGS: [&str; 8] = [
    "safe.directory=*",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.trustctime=true",
    "core.checkStat=default",
    "core.splitIndex=false",
    "commit.gpgSign=false",
    "gc.auto=0",
];
/// One named pipe among its files makes git wait for ever.
const DEADLINE: Duration = Duration::from_secs(20);
const STDERR_BYTES: u64 = 2_000;

#[derive(Clone, Default)]
pub struct Git {
    /// The default is the working directory.
    directory: Option<PathBuf>,
    env: Vec<(&'static str, OsString)>,
    deadline: Option<Duration>,
}

impl Git {
    pub fn at(directory: &Path) -> Self {
        Self {
            directory: Some(directory.into()),
            ..Self::default()
        }
    }

    #[must_use]
    pub fn with(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name, value.as_ref().into()));
        self
    }

    #[must_use]
    pub fn at_directory(self, directory: &Path) -> Self {
        Self {
            directory: Some(directory.into()),
            ..self
        }
    }

    #[must_use]
    pub fn with_deadline(self) -> Self {
        Self {
            deadline: Some(DEADLINE),
            ..self
        }
    }

    pub fn run(&self, args: &[&str]) -> Result<Vec<u8>> {
        self.feed(args, &[])
    }

    pub fn line(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(args)?).trim_end().into())
    }

    pub fn feed(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.stream(args, input, |output| {
            let mut all = Vec::new();
            output.read_to_end(&mut all)?;
            Ok(all)
        })
    }

    /// Nothing here needs the disk, which may be full.
    pub fn stream<T>(
        &self,
        args: &[&str],
        input: &[u8],
        read: impl FnOnce(&mut BufReader<ChildStdout>) -> Result<T>,
    ) -> Result<T> {
        let mut child = self.command(args).spawn().context("cannot run git")?;
        let (Some(mut stdin), Some(stdout), Some(mut stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            bail!("git has no pipes");
        };
        let pid = Pid::from_child(&child);
        let (finished, deadline) = mpsc::channel::<()>();
        let mut errors = Vec::new();
        let output = thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            scope.spawn(|| {
                (&mut stderr).take(STDERR_BYTES).read_to_end(&mut errors)?;
                io::copy(&mut stderr, &mut io::sink())
            });
            if let Some(time) = self.deadline {
                scope.spawn(move || {
                    if deadline.recv_timeout(time) == Err(RecvTimeoutError::Timeout) {
                        kill_process(pid, Signal::KILL).ok();
                    }
                });
            }
            let output = read(&mut BufReader::new(stdout));
            drop(finished);
            output
        });
        let status = child.wait()?;
        let output = output?;
        let errors = String::from_utf8_lossy(&errors);
        let why = if errors.is_empty() {
            status.to_string()
        } else {
            errors.trim().into()
        };
        ensure!(status.success(), "git {}: {why}", args[0]);
        Ok(output)
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.arg("--no-optional-locks");
        for setting in SETTINGS {
            command.args(["-c", setting]);
        }
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command.args(args).envs(self.env.clone());
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }
}

/// The entries of a list that git printed with `-z`.
pub fn entries(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| *byte == 0)
        .filter(|entry| !entry.is_empty())
}
