//! Gets a run its clone: from the runner's cache if `setup` has been run on the same files, and
//! else by checking it out and running `setup`.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use daybook_domain::{Report, SandboxKind, ShellRan, Skipped, limit};
use daybook_proxy::GitRoutes;
use daybook_sandbox::{Jail, helper_command};
use daybook_workspace::{Fetched, Folder, GitConfig, Origin, Recipe, Remotes, Workspace};
use tokio::time::timeout;

use super::{context::RunContext, egress::Egress, jobs, keys, keys::SetupEnv, remote::RunRemotes};
use crate::exclusive;

/// For the user's credential helper, which may wait for a person.
const HELPER_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Cloner<'a> {
    pub run: &'a Arc<RunContext>,
    pub folder: &'a Folder,
    pub egress: &'a Egress,
}

impl Cloner<'_> {
    /// For a folder that an earlier run of the session left, which began at the commit `base`.
    pub async fn reuse(
        &self,
        workspace: &mut Workspace,
        config: GitConfig,
        base: &str,
    ) -> Result<()> {
        let remotes = RunRemotes::load(self.run).await?;
        let origin = match workspace.origin() {
            Some(origin) => origin,
            None => self.fetch(&remotes, Some(base)).await?.origin,
        };
        self.connect(workspace, config, &origin, &remotes).await
    }

    /// For an empty folder. Returns what the clone lacks.
    pub async fn fill(&self, workspace: &mut Workspace, config: GitConfig) -> Result<Vec<Skipped>> {
        let remotes = RunRemotes::load(self.run).await?;
        let settings = &remotes.settings;
        let began_at = self.run.saved_notes().base;
        let fetched = self.fetch(&remotes, began_at.as_deref()).await?;
        self.connect(workspace, config, &fetched.origin, &remotes)
            .await?;
        let env = keys::setup_env(self.run, settings).await?;

        let cache = &self.run.host.cache;
        let recipe = self.recipe(workspace, &remotes, &env);
        let jail = self.jail_for_copies().await?;
        if let Some(recipe) = &recipe
            && let Some(before) = cache
                .take_prepared(recipe, &fetched, self.folder, &jail)
                .await
        {
            if workspace.check_out(Some(before)).await.is_ok() {
                return Ok(fetched.lacking);
            }
            // What `setup` changed is in the way of this commit.
            self.folder.empty_inside()?;
        }

        workspace.check_out(None).await?;
        if let Some(command) = &settings.setup {
            let refs = workspace.refs().await;
            self.run_setup(workspace, command, env).await?;
            // A copy gets the remote's refs, so it would lack the branches and commits of `setup`.
            if workspace.refs().await != refs {
                return Ok(fetched.lacking);
            }
        }
        if let Some(recipe) = recipe.filter(|_| !self.run.host.folders.is_short_of_space())
            && let Err(error) = cache
                .keep_prepared(&recipe, &fetched, self.folder, &jail)
                .await
        {
            let reason =
                format!("the clone was not cached, so the next will be as slow: {error:#}");
            self.run
                .outbox
                .push(self.run.masker.fault("cache", &reason));
        }
        Ok(fetched.lacking)
    }

    async fn fetch(&self, remotes: &RunRemotes, began_at: Option<&str>) -> Result<Fetched> {
        let request = remotes.base_request(began_at);
        Box::pin(self.run.host.cache.fetch_base(self.folder, request)).await
    }

    /// Has git in the sandbox fetch through the proxy, which has the credential.
    async fn connect(
        &self,
        workspace: &mut Workspace,
        mut config: GitConfig,
        origin: &Origin,
        remotes: &RunRemotes,
    ) -> Result<()> {
        workspace.use_clone(origin);
        let mut routes = GitRoutes::new(self.egress.proxy.port(), remotes.policy().await?);
        for repository in &origin.repositories {
            let url = &repository.url;
            let mut credential = None;
            if url.starts_with("http") {
                let remote = remotes.open(url)?;
                credential = timeout(HELPER_TIMEOUT, remote.credential())
                    .await
                    .ok()
                    .flatten();
            }
            let credential = credential
                .as_ref()
                .map(|own| (own.user.as_str(), own.password.as_str()));
            if let Some(route) = routes.add(url, credential) {
                let listed = repository.submodule.iter().map(|own| &own.listed_url);
                for url in listed
                    .filter(|listed| !listed.starts_with('.'))
                    .chain([url])
                {
                    let start = url.trim_end_matches('/').trim_end_matches(".git");
                    config.set(&format!("url.{route}.insteadOf"), start);
                }
            } else if repository.submodule.is_none() {
                let copy = workspace.share_upstream()?;
                let mut helper = helper_command("upstream");
                helper.extend([
                    routes.refresh_url(),
                    "%s".into(),
                    copy.to_string_lossy().into(),
                ]);
                let helper: Vec<_> = helper.iter().map(|arg| arg.replace(' ', "% ")).collect();
                config.set("protocol.ext.allow", "user");
                config.set(&format!("url.ext::{}.insteadOf", helper.join(" ")), url);
                self.egress.gate.serve_upstream_in(copy);
            } else {
                // The sandbox cannot reach this submodule, which would fail the whole pull.
                config.set("fetch.recurseSubmodules", "false");
            }
        }
        self.egress.proxy.set_git_routes(routes);
        Ok(workspace.set_git_config(&config)?)
    }

    /// `None` if the result is not to be cached.
    fn recipe(
        &self,
        workspace: &Workspace,
        remotes: &RunRemotes,
        env: &SetupEnv,
    ) -> Option<Recipe> {
        let settings = &remotes.settings;
        let is_path_shared =
            workspace.jail().kind == SandboxKind::Bubblewrap || self.folder.is_staged();
        // A virtual environment, for one, names its own place.
        let is_reusable = is_path_shared && settings.cache_setup != Some(false);
        if self.run.config().max_cache_bytes == 0 || (settings.setup.is_some() && !is_reusable) {
            return None;
        }
        let root = workspace.root().to_string_lossy().into_owned();
        Some(Recipe {
            tenant: self.run.handle.session.tenant.clone(),
            workspace: self.run.settings().workspace_id.clone(),
            setup: settings.setup.clone(),
            env: env.variables.clone(),
            root: settings.setup.as_ref().map(|_| root),
        })
    }

    /// It outlasts the run. A filter that `setup` has configured must not reach the network from
    /// it.
    async fn jail_for_copies(&self) -> Result<Jail> {
        let mut jail = self.run.new_jail()?;
        jail.lease = None;
        if !self.run.assignment.open_network {
            jail.guard_network(Arc::new(|_| {})).await?;
        }
        Ok(jail)
    }

    async fn run_setup(&self, workspace: &Workspace, command: &str, env: SetupEnv) -> Result<()> {
        let run = self.run;
        let setup = workspace.shell(command, env.variables)?;
        let output = jobs::output_of(setup, &run.masker, run.config().setup_timeout).await;
        let failed = output.is_error;
        let stderr_end = limit::last_chars(output.stderr.trim(), limit::PREVIEW_CHARS).to_owned();
        run.outbox.push(Report::ShellRan(ShellRan {
            job_id: None,
            command: command.into(),
            output,
        }));
        if failed {
            bail!("the workspace's setup failed: {stderr_end}");
        }
        workspace.clear_tmp()?;
        if run.config().exclusive {
            exclusive::wipe_files()?;
        }
        if !env.secrets.is_empty()
            && let Some(file) = workspace.find_secret(env.secrets).await?
        {
            bail!(
                "the workspace's setup left a secret of its env in {file}, where the agent could \
                 read it; have it remove that file, or refer to the variable by its name"
            );
        }
        Ok(())
    }
}
