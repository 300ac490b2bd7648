//! Works out how a run may reach its workspace's git remote, and fetches the credential.

use anyhow::{Context, Result, anyhow};
use daybook_domain::GitSource;
use daybook_workspace::{Remote, RemoteAccess};
use url::Url;

use super::context::RunContext;

pub async fn open(run: &RunContext, source: &GitSource) -> Result<Remote> {
    let jail = run.new_jail()?;
    // SSH's short form, `git@host:path`, is no URL, and has no use for a credential.
    let url = Url::parse(&source.url).ok();

    let access = if let Some(url) = &url
        && url.scheme() == "file"
        && let Ok(path) = url.to_file_path()
    {
        let resolved = run.resolve_local_path(&path);
        RemoteAccess::Local(resolved.map_err(|why| anyhow!("{} {why}", source.url))?)
    } else if run.is_local_user() && source.credential.is_none() {
        RemoteAccess::AsUser
    } else {
        RemoteAccess::Http
    };

    let mut credential = None;
    if url.is_some()
        && let Some(name) = &source.credential
    {
        let mut secrets = run.store.secrets(vec![name.to_string()]).await?;
        let secret = secrets.remove(name.as_str());
        credential = Some(secret.with_context(|| format!("the secret {name} does not exist"))?);
    }
    let timeout = run.config().setup_timeout;
    Remote::new(jail, &source.url, access, credential.as_deref(), timeout)
}
