//! What a run of this machine's user gets of their own: the checkout around its directory, their
//! git settings and their toolchains.

use std::path::{Path, PathBuf};

use anyhow::Result;
use daybook_domain::Files;
use daybook_sandbox::Jail;
use daybook_workspace::{Checkout, GitConfig, HOME, UsersGit, Workspace};
use url::Url;

use super::context::RunContext;
use crate::user::mise;

/// The versions that asdf and mise use where a project names none.
const TOOL_VERSIONS: &str = ".tool-versions";

pub struct Surroundings {
    home: PathBuf,
    directory: Option<PathBuf>,
    checkout: Option<Checkout>,
    git: UsersGit,
}

impl Surroundings {
    /// `None` for anybody else's run.
    pub async fn find(run: &RunContext) -> Result<Option<Self>> {
        let Some(home) = run.user_home() else {
            return Ok(None);
        };
        let directory = run.shared_directory();
        let remote = match &run.settings().files {
            Files::Clone(clone) => Some(clone.git.url.clone()),
            Files::Private | Files::Directory { .. } => None,
        };
        let find = move || {
            let cloned = remote.as_deref().and_then(local_path);
            let place = directory.as_deref().or(cloned.as_deref());
            Self {
                git: UsersGit::read(&home, place, remote.as_deref()),
                checkout: directory.as_deref().and_then(Checkout::around),
                home,
                directory,
            }
        };
        let mut found = tokio::task::spawn_blocking(find).await?;
        // A repository of dotfiles is around every project, and must not open the whole home.
        let home = found.home.canonicalize().unwrap_or_default();
        let may_open =
            |folder: &Path| !home.starts_with(folder) && run.resolve_local_path(folder).is_ok();
        found
            .checkout
            .take_if(|checkout| !may_open(&checkout.top) || !may_open(&checkout.repository));
        Ok(Some(found))
    }

    pub fn show_toolchains(&self, run: &RunContext, jail: &mut Jail) {
        let mut projects = Vec::from_iter(self.directory.as_deref());
        if let (Some(directory), Some(checkout)) = (&self.directory, &self.checkout) {
            projects = directory
                .ancestors()
                .filter(|folder| folder.starts_with(&checkout.top))
                .collect();
        }
        jail.show_users_toolchains(&self.home, &projects);
        jail.read.push(self.home.join(TOOL_VERSIONS));
        let outermost = projects.last().copied();
        if let Err(error) = mise::show_choices(jail, &self.home, outermost, run.host.folders.root())
        {
            let reason = format!("mise runs without your global versions: {error}");
            run.outbox.push(run.masker.fault("settings", &reason));
        }
    }

    pub fn set_up_git(&mut self, workspace: &mut Workspace, config: &mut GitConfig) {
        if let Some(checkout) = self.checkout.take() {
            workspace.use_checkout(checkout);
        }
        workspace.show_users_git(&self.git);
        config.add_users_own(&self.git);
    }

    /// Once the run's HOME is there to stay.
    pub fn copy_tool_versions(&self, workspace: &Workspace) {
        if let Ok(versions) = std::fs::read(self.home.join(TOOL_VERSIONS)) {
            // On a full disk, the run can still start and free some.
            workspace
                .dir()
                .write(&Path::new(HOME).join(TOOL_VERSIONS), &versions)
                .ok();
        }
    }
}

fn local_path(url: &str) -> Option<PathBuf> {
    let url = Url::parse(url).ok().filter(|url| url.scheme() == "file")?;
    url.to_file_path().ok()
}
