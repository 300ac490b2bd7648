//! Pushes a clone's work. The commit is made inside the sandbox, and the push from a repository
//! whose configuration nothing in the sandbox can have changed.

use std::{fs, io, path::Path};

use anyhow::{Context, Result, bail, ensure};
use daybook_domain::{CloneSettings, Skipped};

use crate::{
    ConfinedDir, Workspace,
    origin::{Origin, bare_path, refs_of_clone},
    protocol::{CommitSpec, Committed, FileJob, OUTGOING, Outgoing},
    remote::{Remote, Remotes},
};

/// Git has no exit code for a branch that has moved on.
const BEHIND: [&str; 2] = ["(fetch first)", "(non-fast-forward)"];

/// A commit that is ready to be pushed.
pub struct Staged {
    origin: Origin,
    branch: String,
    commit: String,
    committed: Committed,
}

pub struct Pushed {
    pub commit: String,
    /// The branch that the session began from.
    pub base: Option<String>,
    pub skipped: Vec<Skipped>,
    pub submodules: Vec<String>,
}

impl Staged {
    /// Whether it is still the commit that the session began at.
    pub fn is_unchanged(&self) -> bool {
        self.commit == self.origin.commit()
    }
}

impl Workspace {
    /// Commits what is uncommitted, unless the branch is one that may not be pushed to.
    pub async fn stage(
        &self,
        branch: &str,
        spec: CommitSpec,
        settings: &CloneSettings,
        remotes: &dyn Remotes,
    ) -> Result<Staged> {
        let origin = Origin::read(&self.folder.repository())?;
        check_branch(settings, &remotes.open(&settings.git.url)?, branch).await?;
        let committed = self.run_helper(FileJob::Commit(spec), None).await;
        let committed: Committed = committed.context("cannot commit")?;
        let own = committed.outgoing.last().filter(|last| last.place == 0);
        Ok(Staged {
            origin,
            branch: branch.into(),
            commit: own.context("git gave no commit")?.commit.clone(),
            committed,
        })
    }

    /// A submodule goes first, so that the branch can be cloned whatever fails.
    pub async fn push(
        &self,
        staged: Staged,
        settings: &CloneSettings,
        remotes: &dyn Remotes,
    ) -> Result<Pushed> {
        let Staged {
            origin,
            branch,
            commit,
            committed: Committed { outgoing, skipped },
        } = staged;
        let branch = branch.as_str();
        let mut submodules = Vec::new();
        for each in &outgoing {
            let repository = origin
                .repositories
                .get(each.place)
                .context("no such submodule")?;
            let remote = remotes.open(&repository.url)?;
            let Some(submodule) = &repository.submodule else {
                self.send(remote, each, branch).await?;
                continue;
            };
            let path = submodule.path.to_string_lossy().into_owned();
            let sent = async {
                check_branch(settings, &remote, branch).await?;
                self.send(remote, each, branch).await
            };
            sent.await.with_context(|| {
                format!(
                    "the submodule {path} has changes and cannot be pushed, so the branch is not"
                )
            })?;
            submodules.push(path);
        }
        let note = FileJob::NotePushed {
            pushed: outgoing,
            branch: branch.into(),
        };
        // The push has happened, whatever the agent has made of its own copy.
        self.run_helper::<()>(note, None).await.ok();
        Ok(Pushed {
            commit,
            base: origin.branch,
            skipped,
            submodules,
        })
    }

    async fn send(&self, mut remote: Remote, outgoing: &Outgoing, branch: &str) -> Result<()> {
        let commit = &outgoing.commit;
        ensure!(
            is_hex(commit, 40) || is_hex(commit, 64),
            "git gave no commit"
        );
        let base = self.folder.repository();
        let bare = bare_path(&base, outgoing.place);
        let scratch = tempfile::tempdir_in(self.folder.path())?;
        let scratch = scratch.path();
        remote.allow_pushing();
        remote.allow_reading(&base);
        let remote = remote.within(scratch);

        let format = format!(
            "--object-format={}",
            if commit.len() == 40 { "sha1" } else { "sha256" }
        );
        remote
            .git(&["init", "--quiet", "--bare", "--template=", &format])
            .await?;
        let alternates = format!("{}\n", bare.join("objects").display());
        fs::write(scratch.join("objects/info/alternates"), alternates)?;
        fs::write(scratch.join("packed-refs"), refs_of_clone(&bare))?;
        fs::copy(bare.join("shallow"), scratch.join("shallow")).ok();
        let laid_out = Path::new(OUTGOING).join(outgoing.place.to_string());
        let pack = self.dir().open_file(&laid_out.join("pack"))?;
        remote.feed_file(&["index-pack", "--stdin"], pack).await?;

        if outgoing.uses_lfs {
            let (dir, to) = (self.dir().clone(), scratch.join("lfs/objects"));
            tokio::task::spawn_blocking(move || copy_lfs(&dir, &laid_out.join("lfs"), &to))
                .await??;
            remote
                .git(&["remote", "add", "--", "origin", &remote.url])
                .await?;
            remote
                .git(&["update-ref", "refs/heads/outgoing", commit])
                .await?;
            // LFS reads its server from `HEAD:.lfsconfig`, which the session must not choose.
            let head = fs::read_to_string(bare.join("HEAD"))?;
            let default = head.replacen("refs/heads/", "refs/remotes/origin/", 1);
            fs::write(scratch.join("HEAD"), default)?;
            remote.git(&["lfs", "push", "origin", "outgoing"]).await?;
        }
        let refspec = format!("{commit}:refs/heads/{branch}");
        match remote
            .git(&["push", "--quiet", "--", &remote.url, &refspec])
            .await
        {
            Err(error) if BEHIND.iter().any(|words| error.to_string().contains(words)) => bail!(
                "{branch} has commits that the session lacks; have it run `git pull origin \
                 {branch}`, or push to another branch"
            ),
            pushed => pushed.map(drop),
        }
    }
}

async fn check_branch(settings: &CloneSettings, remote: &Remote, branch: &str) -> Result<()> {
    Ok(settings.check_push(branch, remote.head().await?.branch.as_deref())?)
}

/// LFS checks each object against its name as it uploads it.
fn copy_lfs(dir: &ConfinedDir, from: &Path, to: &Path) -> io::Result<()> {
    for path in dir.list(from)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if is_hex(&name, 64) {
            let folder = to.join(&name[..2]).join(&name[2..4]);
            fs::create_dir_all(&folder)?;
            io::copy(
                &mut dir.open_file(&path)?,
                &mut fs::File::create(folder.join(&*name))?,
            )?;
        }
    }
    Ok(())
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
