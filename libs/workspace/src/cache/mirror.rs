//! A bare copy of a remote's branches and tags, which is brought up to date before each use.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use daybook_domain::{GitSource, TenantId};

use super::Cache;
use crate::{
    git_config::has_lfs,
    locks::Locked,
    remote::{Head, Remote},
};

/// Git has no exit code for this. Which words it uses depends on the server and the protocol.
const NO_SUCH_REF: [&str; 4] = [
    "couldn't find remote ref",
    "no such remote ref",
    "not our ref",
    "unadvertised object",
];
/// It is written once the first clone is whole.
const READY: &str = "daybook-ready";

pub struct Mirror {
    entry: Locked,
    /// It works in the mirror.
    pub remote: Remote,
    pub head: Head,
}

/// A submodule's entry in `.gitmodules`.
#[derive(Default)]
pub struct Listed {
    pub name: String,
    pub path: String,
    pub url: String,
    is_wanted: bool,
}

impl Cache {
    /// Asks the remote each time, so a credential that no longer works starts no session.
    /// `source` is the workspace's, also for one of its submodules.
    pub(super) async fn mirror(
        &self,
        tenant: &TenantId,
        source: &GitSource,
        remote: &Remote,
    ) -> Result<Mirror> {
        let entry = self
            .lock(&("mirror", tenant, &remote.url, &source.credential))
            .await;
        let mut updated = None;
        if entry.path.join(READY).exists() {
            let remote = remote.within(&entry.path);
            let (head, fetched) = tokio::join!(remote.head(), fetch(&remote, &entry.path));
            // If the remote answers, a failure is the mirror's own, such as a lock left by a crash.
            let head = head?;
            updated = fetched.ok().map(|()| head);
        }
        let head = match updated {
            Some(head) => head,
            None => self.clone_anew(&entry, remote).await?,
        };
        self.note_used(&entry);
        Ok(Mirror {
            remote: remote.within(&entry.path),
            entry,
            head,
        })
    }

    async fn clone_anew(&self, entry: &Locked, remote: &Remote) -> Result<Head> {
        self.remove(entry).await;
        fs::create_dir(&entry.path)?;
        let remote = remote.within(&entry.path);
        let clone = [
            "clone",
            "--quiet",
            "--bare",
            "--template=",
            "--origin=origin",
            "--",
            &remote.url,
            ".",
        ];
        let (cloned, head) = tokio::join!(remote.git(&clone), remote.head());
        if cloned.is_err() {
            self.remove(entry).await;
        }
        cloned?;
        fs::write(entry.path.join(READY), "")?;
        head
    }
}

impl Mirror {
    /// The commit of a branch, a tag or an id, and whether that is a branch. A mirror has only
    /// branches and tags, so a pull request's ref or a stray commit is fetched. `None` only if the
    /// upstream says that it has no such thing.
    pub async fn find(&self, name: &str) -> Result<Option<(String, bool)>> {
        if let Ok(commit) = self.commit_of(&format!("refs/heads/{name}")).await {
            return Ok(Some((commit, true)));
        }
        if let Ok(commit) = self.commit_of(name).await {
            return Ok(Some((commit, false)));
        }
        match self
            .remote
            .git(&["fetch", "--quiet", "--no-auto-gc", "--", "origin", name])
            .await
        {
            Ok(_) => Ok(Some((self.commit_of("FETCH_HEAD").await?, false))),
            Err(error)
                if NO_SUCH_REF
                    .iter()
                    .any(|words| error.to_string().contains(words)) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    pub async fn uses_lfs(&self, commit: &str) -> bool {
        let search = [
            "grep",
            "-q",
            "filter=lfs",
            commit,
            "--",
            ":(glob)**/.gitattributes",
        ];
        self.remote.git(&search).await.is_ok()
    }

    pub async fn fetch_lfs(&self, commit: &str) -> Result<()> {
        ensure!(has_lfs(), "the runner has no git-lfs; install it");
        self.remote.git(&["lfs", "fetch", "origin", commit]).await?;
        Ok(())
    }

    /// Those that the commit has and `git clone --recurse-submodules` would check out, each with
    /// its commit.
    pub async fn submodules(&self, commit: &str) -> Result<Vec<(Listed, String)>> {
        let file = format!("{commit}:.gitmodules");
        let Ok(settings) = self
            .remote
            .git(&["config", "--blob", &file, "-z", "--list"])
            .await
        else {
            return Ok(Vec::new());
        };
        let mut listed = parse_gitmodules(&settings);
        listed.retain(|entry| entry.is_wanted && is_plain(&entry.path) && is_plain(&entry.name));
        if listed.is_empty() {
            return Ok(Vec::new());
        }
        let mut args = vec!["--literal-pathspecs", "ls-tree", "-z", commit, "--"];
        args.extend(listed.iter().map(|entry| entry.path.as_str()));
        let tree = self.remote.git(&args).await?;
        let mut submodules = Vec::new();
        for link in tree
            .split('\0')
            .filter_map(|line| line.strip_prefix("160000 commit "))
        {
            let (commit, path) = link
                .split_once('\t')
                .context("git listed its files strangely")?;
            if let Some(place) = listed.iter().position(|entry| entry.path == path) {
                submodules.push((listed.swap_remove(place), commit.into()));
            }
        }
        Ok(submodules)
    }

    /// Makes a copy that shares its files, and that no later change to the mirror touches.
    pub async fn link_to(&self, copy: PathBuf) -> Result<()> {
        let mirror = self.entry.path.clone();
        Ok(tokio::task::spawn_blocking(move || link_tree(&mirror, &copy)).await??)
    }

    async fn commit_of(&self, name: &str) -> Result<String> {
        let commit = format!("{name}^{{commit}}");
        self.remote
            .git(&["rev-parse", "--verify", "--end-of-options", &commit])
            .await
    }
}

async fn fetch(remote: &Remote, mirror: &Path) -> Result<()> {
    let refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
    let options = [
        "fetch",
        "--quiet",
        "--prune",
        "--update-shallow",
        "--no-write-fetch-head",
        "origin",
    ];
    remote.git(&[&options[..], &refs].concat()).await?;
    let mut loose = walkdir::WalkDir::new(mirror.join("refs"))
        .into_iter()
        .flatten();
    if loose.any(|entry| entry.file_type().is_file()) {
        remote.git(&["pack-refs", "--all"]).await?;
    }
    Ok(())
}

/// Git replaces every file that it changes, except `FETCH_HEAD`.
fn link_tree(original: &Path, copy: &Path) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(original) {
        let entry = entry?;
        let inside = entry
            .path()
            .strip_prefix(original)
            .map_err(io::Error::other)?;
        if entry.file_type().is_dir() {
            fs::create_dir_all(copy.join(inside))?;
        } else if entry.file_type().is_file() && inside != Path::new("FETCH_HEAD") {
            fs::hard_link(entry.path(), copy.join(inside))?;
        }
    }
    Ok(())
}

/// From `git config -z --list`.
fn parse_gitmodules(settings: &str) -> Vec<Listed> {
    let mut all: Vec<Listed> = Vec::new();
    for setting in settings.split('\0') {
        let Some((key, value)) = setting.split_once('\n') else {
            continue;
        };
        let Some((name, field)) = key
            .strip_prefix("submodule.")
            .and_then(|key| key.rsplit_once('.'))
        else {
            continue;
        };
        let place = all
            .iter()
            .position(|entry| entry.name == name)
            .unwrap_or_else(|| {
                all.push(Listed {
                    name: name.into(),
                    is_wanted: true,
                    ..Listed::default()
                });
                all.len() - 1
            });
        match field {
            "path" => all[place].path = value.trim_end_matches('/').into(),
            "url" => all[place].url = value.into(),
            "update" => all[place].is_wanted = value != "none",
            _ => {}
        }
    }
    all
}

/// Whether it is a path that stays below its folder, and out of git's own.
fn is_plain(path: &str) -> bool {
    path.split('/')
        .all(|part| !["", ".", ".."].contains(&part) && !part.eq_ignore_ascii_case(".git"))
}
