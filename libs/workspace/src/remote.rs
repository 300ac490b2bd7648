//! Cloning from a git remote and pushing to it. These are the only processes that see its
//! credential. They run in a sandbox of their own, on a repository that the session's own sandbox
//! has never touched.

use std::{
    io::Seek,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use daybook_domain::SandboxKind;
use daybook_mask::SecretFinder;
use daybook_sandbox::{Jail, PROXY_VARIABLES, Process, inherited};
use url::Url;

/// What the user's own git needs to find its keys and helpers.
const USER_VARIABLES: [&str; 5] = [
    "HOME",
    "SSH_AUTH_SOCK",
    "GIT_SSH_COMMAND",
    "XDG_CONFIG_HOME",
    "DBUS_SESSION_BUS_ADDRESS",
];
const CREDENTIAL_HELPER: &str = concat!(
    r"!f() { printf 'username=%s\npassword=%s\n' ",
    r#""$DAYBOOK_GIT_USER" "$DAYBOOK_GIT_PASSWORD"; }; f"#,
);

pub struct Remote {
    jail: Jail,
    url: String,
    /// For a `file://` URL.
    local: Option<PathBuf>,
    /// Keeps the password out of git's errors.
    password: Option<SecretFinder>,
    timeout: Duration,
}

/// How git may reach a remote.
pub enum RemoteAccess {
    /// Over HTTP or HTTPS, from inside the jail.
    Http,
    /// Unconfined, with the SSH keys and credential helpers of this machine's user.
    AsUser,
    /// At this path of the machine, with its links resolved, in place of the URL's own.
    Local(PathBuf),
}

impl Remote {
    /// `jail` has nothing writable yet. `credential` is a token, or `user:password`. `timeout` is
    /// for each git command.
    pub fn new(
        mut jail: Jail,
        url: &str,
        access: RemoteAccess,
        credential: Option<&str>,
        timeout: Duration,
    ) -> Result<Self> {
        jail.env.extend(inherited(&PROXY_VARIABLES));
        let mut remote = Self {
            jail,
            url: url.into(),
            local: None,
            password: None,
            timeout,
        };
        let protocols = match access {
            RemoteAccess::Http => "https:http",
            RemoteAccess::AsUser => {
                remote.jail.kind = SandboxKind::None;
                remote.jail.env.extend(inherited(&USER_VARIABLES));
                "https:http:ssh"
            }
            RemoteAccess::Local(path) => {
                remote.url = Url::from_file_path(&path)
                    .map_err(|()| anyhow!("{url} is not a folder"))?
                    .into();
                remote.local = Some(path);
                "file"
            }
        };
        remote.set_env("GIT_ALLOW_PROTOCOL", protocols);
        remote.set_env("GIT_TERMINAL_PROMPT", "0");

        let mut config = vec![("safe.directory".to_owned(), "*")];
        if let Some(credential) = credential.map(str::trim)
            && let Ok(url) = Url::parse(url)
        {
            let (user, password) = credential
                .split_once(':')
                .unwrap_or(("x-access-token", credential));
            remote.password = SecretFinder::new([password.into()]);
            remote.set_env("DAYBOOK_GIT_USER", user);
            remote.set_env("DAYBOOK_GIT_PASSWORD", password);
            // Only for this host, so that a redirect cannot collect it.
            let origin = url.origin().ascii_serialization();
            config.push(("credential.helper".into(), ""));
            config.push((format!("credential.{origin}.helper"), CREDENTIAL_HELPER));
        }
        remote.set_env("GIT_CONFIG_COUNT", &config.len().to_string());
        for (number, (key, value)) in config.iter().enumerate() {
            remote.set_env(&format!("GIT_CONFIG_KEY_{number}"), key);
            remote.set_env(&format!("GIT_CONFIG_VALUE_{number}"), value);
        }
        Ok(remote)
    }

    /// Clones into the empty folder `work`, and returns the commit that it is at: `base`, if given.
    pub(crate) async fn clone_into(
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

    /// Pushes `commit`, whose history is in `pack`, from a new repository in the empty folder
    /// `scratch`.
    pub(crate) async fn push(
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
        if let Some(repository) = &self.local {
            self.jail.allow_writing(repository);
        }
        self.work_in(scratch);
        self.git(&["init", "--quiet", "--bare", "--template="])
            .await?;
        pack.rewind()?;
        let mut process = self.spawn(&["index-pack", "--stdin"])?;
        let mut stdin = process.child.stdin.take().context("git has no input")?;
        let feed =
            async move { tokio::io::copy(&mut tokio::fs::File::from_std(pack), &mut stdin).await };
        let (indexed, _fed) = tokio::join!(self.finish("index-pack", process), feed);
        indexed?;
        self.git(&[
            "push",
            "--quiet",
            "--",
            &self.url,
            &format!("{commit}:refs/heads/{branch}"),
        ])
        .await?;
        Ok(())
    }

    fn set_env(&mut self, name: &str, value: &str) {
        self.jail.env.insert(name.into(), value.into());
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
        let mut command = vec!["git".to_owned()];
        command.extend(args.iter().map(ToString::to_string));
        self.jail.spawn(command)
    }

    async fn finish(&self, command: &str, process: Process) -> Result<String> {
        let ended = process.capture(4_000, self.timeout).await;
        match ended.code {
            Some(0) => Ok(String::from_utf8_lossy(&ended.stdout).trim().into()),
            Some(_) => {
                let stderr = String::from_utf8_lossy(&ended.stderr);
                match &self.password {
                    Some(password) => bail!("git {command}: {}", password.mask(stderr.trim())),
                    None => bail!("git {command}: {}", stderr.trim()),
                }
            }
            None => bail!(
                "git {command} took more than {:?} (runner.setup_timeout)",
                self.timeout
            ),
        }
    }
}
