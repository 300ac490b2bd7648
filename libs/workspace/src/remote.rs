//! Runs git against a remote. These are the only processes that see its credential. They have a
//! sandbox of their own, and a repository that no session's sandbox has touched.

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use daybook_domain::{SandboxKind, limit};
use daybook_mask::SecretFinder;
use daybook_sandbox::{Jail, Process, inherited};
use tokio::io::{AsyncRead, AsyncWriteExt};
use url::Url;

use crate::git_config::LFS_FILTER;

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
const SETTINGS: [(&str, &str); 6] = [
    ("safe.directory", "*"),
    // Refs are read and copied as files.
    ("init.defaultRefFormat", "files"),
    // Nothing outlives a command in its sandbox.
    ("gc.autoDetach", "false"),
    ("maintenance.autoDetach", "false"),
    // Each session gets a link to each file of a mirror.
    ("fetch.unpackLimit", "1"),
    ("core.hooksPath", "/dev/null"),
];
const OUTPUT_BYTES: usize = 16 * 1024 * 1024;

/// Opens a workspace's remote and those of its submodules.
pub trait Remotes: Sync {
    fn open(&self, url: &str) -> Result<Remote>;
}

#[derive(Clone)]
pub struct Remote {
    jail: Jail,
    pub(crate) url: String,
    /// For a `file://` URL: its folder, and any other in which its repository lies.
    local: Vec<PathBuf>,
    credential: Option<Credential>,
    timeout: Duration,
}

#[derive(Clone)]
pub struct Credential {
    pub user: String,
    pub password: String,
}

/// How git may reach a remote.
pub enum RemoteAccess {
    /// Over HTTP or HTTPS, from inside the jail.
    Http,
    /// Unconfined, with the SSH keys and credential helpers of this machine's user.
    AsUser,
    /// At the first of these paths of the machine, in place of the URL's own. Their links are
    /// resolved.
    Local(Vec<PathBuf>),
}

impl Credential {
    /// `secret` is a token, or `user:password`.
    pub fn parse(secret: &str) -> Self {
        let secret = secret.trim();
        let (user, password) = secret.split_once(':').unwrap_or(("x-access-token", secret));
        Self {
            user: user.into(),
            password: password.into(),
        }
    }
}

impl Remote {
    /// `jail` has nothing writable yet. `timeout` is for each git command.
    pub fn new(
        jail: Jail,
        url: &str,
        access: RemoteAccess,
        credential: Option<Credential>,
        timeout: Duration,
    ) -> Result<Self> {
        let mut remote = Self {
            jail,
            url: url.into(),
            local: Vec::new(),
            credential,
            timeout,
        };
        let protocols = match access {
            RemoteAccess::Http => "https:http",
            RemoteAccess::AsUser => {
                remote.jail.kind = SandboxKind::None;
                remote.jail.env.extend(inherited(&USER_VARIABLES));
                "https:http:ssh"
            }
            RemoteAccess::Local(paths) => {
                remote.url = Url::from_file_path(&paths[0])
                    .map_err(|()| anyhow!("{url} is not a folder"))?
                    .into();
                remote.jail.read.extend_from_slice(&paths);
                remote.local = paths;
                "file"
            }
        };
        remote.set_env("GIT_ALLOW_PROTOCOL", protocols);
        remote.set_env("GIT_TERMINAL_PROMPT", "0");
        remote.set_env("GCM_INTERACTIVE", "never");
        remote.set_env("LC_ALL", "C");

        let settings = SETTINGS.iter().chain(&LFS_FILTER);
        let mut config: Vec<_> = settings
            .map(|(key, value)| ((*key).to_owned(), *value))
            .collect();
        if let Some(Credential { user, password }) = remote.credential.clone()
            && let Ok(url) = Url::parse(url)
        {
            remote.set_env("DAYBOOK_GIT_USER", &user);
            remote.set_env("DAYBOOK_GIT_PASSWORD", &password);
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

    /// The workspace's own, or else what the user's credential helper has for it.
    pub async fn credential(&self) -> Option<Credential> {
        if self.credential.is_some() || self.jail.kind != SandboxKind::None {
            return self.credential.clone();
        }
        let request = format!("url={}\n\n", self.url);
        let answer = self
            .feed(&["credential", "fill"], request.as_bytes())
            .await
            .ok()?;
        let field = |name| answer.lines().find_map(|line| line.strip_prefix(name));
        Some(Credential {
            user: field("username=")?.into(),
            password: field("password=")?.into(),
        })
    }

    /// The same remote, for commands that work in this folder.
    pub(crate) fn within(&self, folder: &Path) -> Self {
        let mut remote = self.clone();
        remote.jail.allow_writing(folder);
        remote.jail.cwd = folder.into();
        remote
    }

    pub(crate) fn allow_reading(&mut self, folder: &Path) {
        self.jail.read.push(folder.into());
    }

    pub(crate) fn allow_pushing(&mut self) {
        for folder in &self.local {
            self.jail.allow_writing(folder);
        }
    }

    pub(crate) fn local_path(&self) -> Option<&Path> {
        self.local.first().map(PathBuf::as_path)
    }

    pub(crate) fn set_env(&mut self, name: &str, value: &str) {
        self.jail.env.insert(name.into(), value.into());
    }

    /// The branch that the remote's HEAD names, and the commit that it is at.
    pub(crate) async fn head(&self) -> Result<Head> {
        let listed = self
            .git(&["ls-remote", "--symref", "--", &self.url, "HEAD"])
            .await?;
        let mut head = Head::default();
        for value in listed
            .lines()
            .filter_map(|line| line.strip_suffix("\tHEAD"))
        {
            match value.strip_prefix("ref: refs/heads/") {
                Some(branch) => head.branch = Some(branch.into()),
                None => head.commit = Some(value.into()),
            }
        }
        Ok(head)
    }

    pub(crate) async fn git(&self, args: &[&str]) -> Result<String> {
        self.finish(args[0], self.spawn(args)?).await
    }

    pub(crate) async fn feed_file(&self, args: &[&str], input: File) -> Result<String> {
        self.feed(args, tokio::fs::File::from_std(input)).await
    }

    async fn feed(&self, args: &[&str], mut input: impl AsyncRead + Unpin) -> Result<String> {
        let mut process = self.spawn(args)?;
        let mut stdin = process.child.stdin.take().context("git has no input")?;
        let feed = async move {
            tokio::io::copy(&mut input, &mut stdin).await?;
            stdin.flush().await
        };
        let (output, _fed) = tokio::join!(self.finish(args[0], process), feed);
        output
    }

    fn spawn(&self, args: &[&str]) -> Result<Process> {
        let mut command = vec!["git".to_owned()];
        command.extend(args.iter().map(ToString::to_string));
        self.jail.spawn(command)
    }

    async fn finish(&self, command: &str, process: Process) -> Result<String> {
        let ended = process.capture(OUTPUT_BYTES, self.timeout).await;
        match ended.code {
            Some(0) => Ok(String::from_utf8_lossy(&ended.stdout).trim().into()),
            Some(_) => {
                let mut stderr = String::from_utf8_lossy(&ended.stderr).into_owned();
                let password = self.credential.iter().map(|own| own.password.clone());
                if let Some(password) = SecretFinder::new(password) {
                    stderr = password.mask(&stderr).into_owned();
                }
                let end = limit::last_chars(stderr.trim(), 2 * limit::PREVIEW_CHARS);
                bail!("git {command}: {end}")
            }
            None => bail!(
                "git {command} took more than {:?} (runner.setup_timeout)",
                self.timeout
            ),
        }
    }
}

#[derive(Default)]
pub(crate) struct Head {
    pub branch: Option<String>,
    pub commit: Option<String>,
}
