//! Cloning from a git remote and pushing to it. These are the only processes that see its credential. They run in
//! a sandbox of their own, on a repository that no agent has touched.

use std::{
    io::Seek,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use daybook_domain::{GitSource, SandboxKind};
use daybook_sandbox::{Jail, Process, inherited};
use url::Url;

use crate::{mask::Masker, uplink::Supplier};

/// What the user's own git needs to find its keys and helpers.
const USERS_OWN: [&str; 5] = [
    "HOME",
    "SSH_AUTH_SOCK",
    "GIT_SSH_COMMAND",
    "XDG_CONFIG_HOME",
    "DBUS_SESSION_BUS_ADDRESS",
];
pub const PROXIES: [&str; 6] = [
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "https_proxy",
    "http_proxy",
    "no_proxy",
];
const CREDENTIAL_HELPER: &str = r#"!f() { printf 'username=%s\npassword=%s\n' "$DAYBOOK_GIT_USER" "$DAYBOOK_GIT_PASSWORD"; }; f"#;

pub struct Remote {
    jail: Jail,
    url: String,
    /// For a `file://` URL.
    local: Option<PathBuf>,
    masker: Masker,
    timeout: Duration,
}

impl Remote {
    pub async fn new(
        supplier: &Supplier,
        source: &GitSource,
        sandbox: SandboxKind,
    ) -> Result<Self> {
        let Supplier { runner, run } = supplier;
        let mut jail = runner.sandboxes.jail(Some(sandbox))?;
        jail.lease = Some(run.lease.subscribe());
        jail.env.extend(inherited(&PROXIES));
        let (mut url, mut local, mut protocols) = (source.url.clone(), None, "https:http");
        let parsed = Url::parse(&url).ok();
        if let Some(path) = parsed
            .as_ref()
            .filter(|url| url.scheme() == "file")
            .and_then(|url| url.to_file_path().ok())
        {
            let real = runner
                .local_roots
                .allow(&run.session.tenant, &path.to_string_lossy())
                .map_err(|why| anyhow!("{url} {why}"))?;
            url = Url::from_file_path(&real)
                .map_err(|()| anyhow!("{url} is not a folder"))?
                .into();
            (local, protocols) = (Some(real), "file");
        } else if runner.is_own(&run.session.tenant) && source.credential.is_none() {
            jail.kind = SandboxKind::None;
            jail.env.extend(inherited(&USERS_OWN));
            protocols = "https:http:ssh";
        }

        let masker = Masker::default();
        let mut config = vec![("safe.directory".to_owned(), "*")];
        if let Some((name, origin)) = source
            .credential
            .as_ref()
            .zip(parsed.map(|url| url.origin().ascii_serialization()))
        {
            let secret = supplier
                .secrets(vec![name.to_string()])
                .await?
                .remove(name.as_str());
            let secret = secret.with_context(|| format!("the secret {name} does not exist"))?;
            let (user, password) = secret
                .trim()
                .split_once(':')
                .unwrap_or(("x-access-token", secret.trim()));
            masker.add([password.into()]);
            jail.env.extend([
                ("DAYBOOK_GIT_USER".into(), user.into()),
                ("DAYBOOK_GIT_PASSWORD".into(), password.into()),
            ]);
            // Only for this host, so that a redirect cannot collect it.
            config.extend([
                ("credential.helper".into(), ""),
                (format!("credential.{origin}.helper"), CREDENTIAL_HELPER),
            ]);
        }
        jail.env
            .insert("GIT_CONFIG_COUNT".into(), config.len().to_string());
        for (number, (key, value)) in config.into_iter().enumerate() {
            jail.env.extend([
                (format!("GIT_CONFIG_KEY_{number}"), key),
                (format!("GIT_CONFIG_VALUE_{number}"), value.into()),
            ]);
        }
        jail.env.extend([
            ("GIT_ALLOW_PROTOCOL".into(), protocols.into()),
            ("GIT_TERMINAL_PROMPT".into(), "0".into()),
        ]);
        Ok(Self {
            jail,
            url,
            local,
            masker,
            timeout: runner.config.runner.setup_timeout,
        })
    }

    /// Clones into the empty folder `work`, and returns the commit that it is at. `base` is the commit to go back
    /// to for a session that has run before: its ref may have moved since.
    pub async fn clone_into(
        mut self,
        work: &Path,
        git_ref: Option<&str>,
        base: Option<&str>,
    ) -> Result<String> {
        self.jail.read.extend(self.local.clone());
        self.work_in(work);
        self.git(&[
            "clone",
            "--quiet",
            "--no-checkout",
            "--template=",
            "--",
            &self.url,
            ".",
        ])
        .await?;
        ensure!(
            !self.git(&["for-each-ref", "--count=1"]).await?.is_empty(),
            "the repository has no commits; push one first"
        );
        let default_branch = self.git(&["symbolic-ref", "--short", "HEAD"]).await.ok();
        let wanted = git_ref.or(default_branch.as_deref()).unwrap_or("HEAD");
        let branch_tip = self
            .commit_of(&format!("refs/remotes/origin/{wanted}"))
            .await
            .ok();
        let commit = match base.or(branch_tip.as_deref()) {
            Some(commit) => self.find(commit).await,
            None => self.find(wanted).await,
        };
        let commit =
            commit.with_context(|| format!("the repository has no {}", base.unwrap_or(wanted)))?;

        self.git(&["checkout", "--quiet", "--force", "--detach", &commit])
            .await?;
        // Any other local branch would count as the session's own work.
        if let Some(branch) = &default_branch {
            self.git(&["update-ref", "-d", &format!("refs/heads/{branch}")])
                .await?;
        }
        if branch_tip.is_some() {
            self.git(&["checkout", "--quiet", "-b", wanted]).await?;
        }
        Ok(commit)
    }

    /// Pushes `commit`, whose history is in `pack`, from a new repository in the empty folder `scratch`.
    pub async fn push(
        mut self,
        scratch: &Path,
        mut pack: std::fs::File,
        commit: &str,
        branch: &str,
    ) -> Result<()> {
        ensure!(
            commit.len() >= 40 && commit.bytes().all(|byte| byte.is_ascii_hexdigit()),
            "git gave no commit"
        );
        self.local
            .clone()
            .iter()
            .for_each(|repository| self.jail.allow_writing(repository));
        self.work_in(scratch);
        self.git(&["init", "--quiet", "--bare", "--template="])
            .await?;
        pack.rewind()?;
        let mut process = self.spawn(&["index-pack", "--stdin"])?;
        let mut stdin = process.child.stdin.take().context("git has no input")?;
        let feed =
            async move { tokio::io::copy(&mut tokio::fs::File::from_std(pack), &mut stdin).await };
        tokio::join!(self.finish("index-pack", process), feed).0?;
        self.git(&[
            "push",
            "--quiet",
            "--",
            &self.url,
            &format!("{commit}:refs/heads/{branch}"),
        ])
        .await
        .map(drop)
    }

    fn work_in(&mut self, folder: &Path) {
        self.jail.allow_writing(folder);
        self.jail.cwd = folder.into();
    }

    /// A clone has only branches and tags, so a pull request's ref or a stray commit is fetched.
    async fn find(&self, name: &str) -> Result<String> {
        if let Ok(commit) = self.commit_of(name).await {
            return Ok(commit);
        }
        self.git(&["fetch", "--quiet", "--", "origin", name])
            .await?;
        self.commit_of("FETCH_HEAD").await
    }

    async fn commit_of(&self, name: &str) -> Result<String> {
        self.git(&[
            "rev-parse",
            "--verify",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ])
        .await
    }

    async fn git(&self, args: &[&str]) -> Result<String> {
        self.finish(args[0], self.spawn(args)?).await
    }

    fn spawn(&self, args: &[&str]) -> Result<Process> {
        self.jail.spawn(
            ["git"]
                .iter()
                .chain(args)
                .map(|arg| (*arg).into())
                .collect(),
        )
    }

    async fn finish(&self, command: &str, process: Process) -> Result<String> {
        let ended = process.capture(4_000, self.timeout).await;
        match ended.code {
            Some(0) => Ok(String::from_utf8_lossy(&ended.stdout).trim().into()),
            Some(_) => bail!(
                "git {command}: {}",
                self.masker
                    .text(String::from_utf8_lossy(&ended.stderr).trim())
            ),
            None => bail!(
                "git {command} took more than {:?} (runner.setup_timeout)",
                self.timeout
            ),
        }
    }
}
