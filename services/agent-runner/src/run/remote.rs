//! Works out how a run may reach its workspace's git remotes, and which get the credential.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result, anyhow, ensure};
use daybook_domain::{CloneSettings, Files, NetworkPolicy, Target};
use daybook_sandbox::{Jail, PROXY_VARIABLES, inherited};
use daybook_workspace::{BaseRequest, Checkout, Credential, Remote, RemoteAccess, Remotes};
use url::Url;

use super::{context::RunContext, egress::Egress};

pub struct RunRemotes {
    run: Arc<RunContext>,
    pub settings: CloneSettings,
    credential: Option<Credential>,
    /// `None` if the run's network is open, or its repository is on the runner's loopback.
    guard: Option<Guard>,
}

struct Guard {
    jail: Jail,
    egress: Egress,
}

impl RunRemotes {
    pub async fn load(run: &Arc<RunContext>) -> Result<Self> {
        let Files::Clone(settings) = &run.settings().files else {
            anyhow::bail!("the session has no git workspace")
        };
        let mut credential = None;
        if let Some(name) = &settings.git.credential {
            let secrets = run.store.secrets(vec![name.to_string()]).await?;
            let secret = secrets.get(name.as_str());
            let secret = secret.with_context(|| format!("the secret {name} does not exist"))?;
            credential = Some(Credential::parse(secret));
        }
        let mut guard = None;
        // git-lfs never uses a proxy for loopback.
        let is_on_loopback = Target::of_url(&settings.git.url).is_some_and(|own| own.is_loopback());
        if !run.assignment.open_network && !is_on_loopback {
            let mut jail = run.new_jail()?;
            let egress = Egress::for_git(run, &mut jail, &settings.git.url).await?;
            guard = Some(Guard { jail, egress });
        }
        Ok(Self {
            guard,
            run: run.clone(),
            settings: (**settings).clone(),
            credential,
        })
    }

    /// `None` if git is not guarded.
    pub async fn policy(&self) -> Result<Option<NetworkPolicy>> {
        let Some(guard) = &self.guard else {
            return Ok(None);
        };
        Ok(Some(Arc::unwrap_or_clone(
            guard.egress.gate.policy().await?,
        )))
    }

    pub fn base_request<'a>(&'a self, began_at: Option<&'a str>) -> BaseRequest<'a> {
        BaseRequest {
            tenant: &self.run.handle.session.tenant,
            settings: &self.settings,
            began_at,
            remotes: self,
        }
    }

    /// The folders that git needs in order to read the repository at `path`.
    fn local_folders(&self, url: &str, path: &std::path::Path) -> Result<Vec<PathBuf>> {
        let allow = |path| {
            self.run
                .resolve_local_path(path)
                .map_err(|why| anyhow!("{url} {why}"))
        };
        let mut folders = vec![allow(path)?];
        // A linked worktree or a submodule has its repository elsewhere.
        if let Some(shared) = Checkout::around(&folders[0]).map(|checkout| checkout.repository)
            && folders[0].join(".git").is_file()
            && !shared.starts_with(&folders[0])
        {
            folders.push(
                self.run
                    .resolve_local_path(&shared)
                    .map_err(|why| anyhow!("the repository of {url} {why}"))?,
            );
        }
        Ok(folders)
    }
}

impl Remotes for RunRemotes {
    fn open(&self, url: &str) -> Result<Remote> {
        // SSH's short form, `git@host:path`, is no URL.
        let parsed = Url::parse(url).ok();
        let own = Url::parse(&self.settings.git.url).ok();
        ensure!(!url.starts_with(['-', '/']), "{url} is not a git URL");
        let is_own_host = parsed
            .as_ref()
            .zip(own.as_ref())
            .is_some_and(|(url, own)| url.origin() == own.origin());
        let credential = self.credential.clone().filter(|_| is_own_host);

        let access = if let Some(parsed) = &parsed
            && parsed.scheme() == "file"
            && let Ok(path) = parsed.to_file_path()
        {
            // Or any repository's `.gitmodules` could draw in those of this machine.
            let is_local = own.is_some_and(|own| own.scheme() == "file");
            ensure!(is_local, "{url} is on the runner, and its parent is not");
            RemoteAccess::Local(self.local_folders(url, &path)?)
        } else if self.run.is_local_user() && credential.is_none() {
            RemoteAccess::AsUser
        } else {
            RemoteAccess::Http
        };
        let jail = if let (RemoteAccess::Http, Some(guard)) = (&access, &self.guard) {
            guard.jail.clone()
        } else {
            let mut jail = self.run.new_jail()?;
            jail.env.extend(inherited(&PROXY_VARIABLES));
            jail
        };
        let timeout = self.run.config().setup_timeout;
        Remote::new(jail, url, access, credential, timeout)
    }
}
