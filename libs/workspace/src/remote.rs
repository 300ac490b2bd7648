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
/// Git has no exit code for this. Which words it uses depends on the server and the protocol.
const NO_SUCH_REF: [&str; 4] = [
    "couldn't find remote ref",
    "no such remote ref",
    "not our ref",
    "unadvertised object",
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
        remote.set_env("LC_ALL", "C");

        let mut config = vec![
            ("safe.directory".to_owned(), "*"),
            // Checkpoints read the ids in git's logs.
            ("init.defaultRefFormat".to_owned(), "files"),
        ];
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

    /// Makes a bare clone in the new folder `repository`, and returns the commit to begin at. That
    /// is `base` if it is given, unless the upstream no longer has it.
    pub(crate) async fn clone_bare(
        &mut self,
        repository: &Path,
        git_ref: Option<&str>,
        base: Option<&str>,
    ) -> Result<String> {
        std::fs::create_dir(repository)?;
        self.jail.read.extend(self.local.clone());
        self.work_in(repository);
        self.git(&[
            "clone",
            "--quiet",
            "--bare",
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
        // A session that has begun goes on from whatever is left.
        let mut names = Vec::from_iter(base);
        names.push(git_ref.unwrap_or("HEAD"));
        names.extend(base.map(|_| "HEAD"));
        for name in &names {
            if let Some(commit) = self.find(name).await? {
                return Ok(commit);
            }
        }
        bail!("the repository has no {}", names[0])
    }

    /// Checks `commit` out in the empty folder `work`, with the objects of `repository`.
    pub(crate) async fn check_out(
        mut self,
        repository: &Path,
        work: &Path,
        git_ref: Option<&str>,
        commit: &str,
    ) -> Result<()> {
        self.work_in(work);
        self.set_env("GIT_ALLOW_PROTOCOL", "file");
        let repository = repository.to_string_lossy();
        self.git(&[
            "clone",
            "--quiet",
            "--shared",
            "--no-checkout",
            "--template=",
            "--",
            &repository,
            ".",
        ])
        .await?;
        self.git(&["config", "remote.origin.url", &self.url])
            .await?;
        let default_branch = self.git(&["symbolic-ref", "--short", "HEAD"]).await.ok();
        self.git(&["checkout", "--quiet", "--force", "--detach", commit])
            .await?;
        // Any other local branch, and any commit in a log, would count as the session's own work.
        if let Some(branch) = &default_branch {
            self.git(&["update-ref", "-d", &format!("refs/heads/{branch}")])
                .await?;
        }
        std::fs::remove_dir_all(work.join(".git/logs")).ok();
        if let Some(branch) = git_ref.or(default_branch.as_deref())
            && self
                .commit_of(&format!("refs/remotes/origin/{branch}"))
                .await
                .is_ok()
        {
            self.git(&["checkout", "--quiet", "-b", branch]).await?;
        }
        Ok(())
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
    /// `None` only if the upstream says that it has no such thing.
    async fn find(&self, name: &str) -> Result<Option<String>> {
        for known in [&format!("refs/heads/{name}"), name] {
            if let Ok(commit) = self.commit_of(known).await {
                return Ok(Some(commit));
            }
        }
        match self.git(&["fetch", "--quiet", "--", "origin", name]).await {
            Ok(_) => Ok(Some(self.commit_of("FETCH_HEAD").await?)),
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
