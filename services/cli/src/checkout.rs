//! The checkout that `--repo` names on this machine, and the edits in it that no clone would have.

use std::{
    fs,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::terminal;

/// A ref under this keeps each commit of edits from git's garbage collection.
const REFS: &str = "refs/daybook/uncommitted";
const MOST_NAMED: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Uncommitted {
    Bring,
    Leave,
}

pub struct Checkout {
    pub top: PathBuf,
    /// From there to the directory that was named.
    pub subfolder: Option<String>,
}

impl Checkout {
    /// `None` for a bare repository.
    pub fn around(directory: &Path) -> Result<Option<Self>> {
        let ask = |option| output(git(directory).args(["rev-parse", option]));
        let is_inside = ask("--is-inside-work-tree")
            .with_context(|| format!("--repo cannot clone {}", directory.display()))?;
        if is_inside != "true" {
            return Ok(None);
        }
        let subfolder = ask("--show-prefix")?;
        Ok(Some(Self {
            top: ask("--show-toplevel")?.into(),
            subfolder: subfolder.strip_suffix('/').map(String::from),
        }))
    }

    /// The commit to start from, if there are edits and they are to be brought. With no `choice`,
    /// it asks on a terminal.
    pub fn offer_edits(&self, choice: Option<Uncommitted>) -> Result<Option<String>> {
        if choice == Some(Uncommitted::Leave) {
            return Ok(None);
        }
        let status = "--no-optional-locks status --porcelain -z --untracked-files=all --no-renames";
        let status = output(git(&self.top).args(status.split(' ')))?;
        let changed = status.split('\0').filter_map(|entry| entry.get(3..));
        let (repositories, files): (Vec<_>, Vec<_>) =
            changed.partition(|path| self.top.join(path).join(".git").exists());
        if !repositories.is_empty() {
            terminal::notice(&format!(
                "The clone will lack the uncommitted changes in these inner repositories: {}.",
                named(&repositories)
            ));
        }
        if files.is_empty() {
            return Ok(None);
        }
        if choice.is_none() {
            terminal::notice(&format!(
                "A clone lacks your uncommitted changes to {}.",
                named(&files)
            ));
            if !asks_to_bring()? {
                terminal::note("They stay behind. To bring them, pass `--uncommitted bring`.");
                return Ok(None);
            }
        }
        let commit = self
            .commit_edits(&repositories)
            .context("cannot bring the uncommitted changes")?;
        terminal::note(&format!(
            "starting from your uncommitted changes to {}",
            named(&files)
        ));
        Ok(Some(commit))
    }

    /// On top of HEAD, with an index of its own. No branch moves, and no file changes.
    fn commit_edits(&self, except: &[&str]) -> Result<String> {
        let scratch = tempfile::tempdir()?;
        let index = scratch.path().join("index");
        let run = |args: &[&str]| output(git(&self.top).env("GIT_INDEX_FILE", &index).args(args));
        // It has the ignored files that were added by force. Git judges files by its time.
        let own_index = self.top.join(output(git(&self.top).args([
            "rev-parse",
            "--git-path",
            "index",
        ]))?);
        if let Ok(original) = fs::metadata(&own_index) {
            fs::copy(&own_index, &index)?;
            fs::File::open(&index)?.set_modified(original.modified()?)?;
        }
        let excluded: Vec<_> = except
            .iter()
            .map(|path| format!(":(exclude,literal){path}"))
            .collect();
        let mut add = vec!["add", "--all", "--", "."];
        add.extend(excluded.iter().map(String::as_str));
        run(&add)?;

        let tree = run(&["write-tree"])?;
        let mut commit = Vec::new();
        if run(&["var", "GIT_COMMITTER_IDENT"]).is_err() {
            commit.extend([
                "-c",
                "user.name=Daybook",
                "-c",
                "user.email=daybook@localhost",
            ]);
        }
        commit.extend(["commit-tree", &tree, "-m", "Uncommitted changes"]);
        if run(&["rev-parse", "--verify", "HEAD"]).is_ok() {
            commit.extend(["-p", "HEAD"]);
        }
        let commit = run(&commit)?;
        run(&["update-ref", &format!("{REFS}/{commit}"), &commit])?;
        Ok(commit)
    }
}

fn asks_to_bring() -> Result<bool> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(false);
    }
    eprint!("Bring them? [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

fn named(paths: &[&str]) -> String {
    let first = terminal::one_line(&paths[..paths.len().min(MOST_NAMED)].join(", "));
    match paths.len().saturating_sub(MOST_NAMED) {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

fn git(directory: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(directory);
    command
}

fn output(git: &mut Command) -> Result<String> {
    let ended = git.output().context("cannot run git")?;
    ensure!(
        ended.status.success(),
        "{}",
        String::from_utf8_lossy(&ended.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&ended.stdout)
        .trim_end_matches('\n')
        .into())
}
