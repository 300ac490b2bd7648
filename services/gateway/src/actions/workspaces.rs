//! Registering, reading and forgetting workspaces.

use std::path::{Path, PathBuf};

use daybook_api::{
    ApiError, Code, NewWorkspace, Page, Paging, WorkspaceArg, WorkspaceChange, WorkspaceList,
    WorkspaceView,
    action::{
        CreateOrTouchWorkspace, DeleteWorkspace, GetWorkspace, ListWorkspaces, UpdateWorkspace,
    },
};
use daybook_bus::random_id;
use daybook_domain::{
    DEFAULT, Files, GitSource, Label, PoolId, Scope, Workspace, WorkspaceId, to_json,
};
use daybook_telemetry::now;
use url::Url;

use super::{check_text, page_size, read_cursor};
use crate::{
    call::{Call, Handle},
    failure::{Result, require},
};

impl Handle for CreateOrTouchWorkspace {
    async fn handle(call: &Call, arg: WorkspaceArg) -> Result<WorkspaceView> {
        let new = match arg {
            WorkspaceArg::Root(root) => NewWorkspace {
                root: Some(root),
                ..NewWorkspace::default()
            },
            WorkspaceArg::Full(new) => new,
        };
        call.once(async { Ok(create_or_touch(call, new, "root").await?.into()) })
            .await
    }
}

impl Handle for GetWorkspace {
    async fn handle(call: &Call, id: WorkspaceId) -> Result<WorkspaceView> {
        Ok(call
            .store()
            .workspace(call.tenant(), &id)
            .await?
            .ok_or_else(unknown)?
            .into())
    }
}

impl Handle for ListWorkspaces {
    async fn handle(call: &Call, paging: Paging) -> Result<WorkspaceList> {
        let (limit, after) = (
            page_size(paging.limit)?,
            read_cursor(paging.cursor.as_deref())?.unwrap_or(0),
        );
        let rows = call
            .store()
            .workspaces(call.tenant(), after, limit + 1)
            .await?;
        Ok(WorkspaceList {
            page: Page::of(rows, limit, |workspace| workspace.lane.to_string())
                .map(WorkspaceView::from),
            active_id: call
                .store()
                .last_used_workspace(call.tenant())
                .await?
                .map(|workspace| workspace.id),
        })
    }
}

impl Handle for UpdateWorkspace {
    async fn handle(
        call: &Call,
        (id, change): (WorkspaceId, WorkspaceChange),
    ) -> Result<WorkspaceView> {
        call.once(async {
            Ok(call
                .store()
                .rename_workspace(call.tenant(), &id, &change.name)
                .await?
                .ok_or_else(unknown)?
                .into())
        })
        .await
    }
}

impl Handle for DeleteWorkspace {
    async fn handle(call: &Call, id: WorkspaceId) -> Result<()> {
        call.once(async {
            require(
                call.store()
                    .delete_workspace(call.tenant(), &id)
                    .await?
                    .is_some(),
                unknown,
            )
        })
        .await
    }
}

/// `root_path` is what the caller called the directory.
pub(super) async fn create_or_touch(
    call: &Call,
    new: NewWorkspace,
    root_path: &str,
) -> Result<Workspace> {
    let NewWorkspace {
        root,
        git,
        setup,
        name,
        pool,
    } = new;
    let pool = granted_pool(call, pool.as_ref())?;
    let (place, files) = match (root, git) {
        (Some(root), None) => {
            require(setup.is_none(), || {
                Code::Invalid.at("setup", "runs after a clone, so it needs a git workspace")
            })?;
            let real = local_folder(call, root_path, &root)?;
            require(!call.gateway.beside_runners || real.is_dir(), || {
                Code::Invalid.at(root_path, "is not a directory")
            })?;
            (
                Path::new(&root)
                    .components()
                    .collect::<PathBuf>()
                    .to_string_lossy()
                    .into_owned(),
                Files::Directory { root },
            )
        }
        (None, Some(git)) => {
            check_source(call, &git).await?;
            if let Some(command) = &setup {
                call.caller.require(Scope::Exec, "setup")?;
                check_text("setup", command)?;
            }
            (
                git.url.clone(),
                Files::Clone {
                    git,
                    setup: setup.clone(),
                },
            )
        }
        _ => {
            return Err(Code::Invalid
                .because("give exactly one of root and git")
                .into());
        }
    };
    let source = if let Files::Clone { git, .. } = &files {
        Some(git)
    } else {
        None
    };
    let identity = to_json(&(&pool, &place, source));
    let last_part = place
        .trim_end_matches('/')
        .rsplit(['/', ':'])
        .next()
        .unwrap_or_default();
    let sent = files.clone();
    let new = Workspace {
        id: WorkspaceId::known(random_id("ws")),
        lane: 0,
        name: Label::lossy(last_part.strip_suffix(".git").unwrap_or(last_part)),
        pool,
        files,
        used_at: now(),
    };
    let update = |known_name: &mut Label, known_files: &mut Files| {
        name.into_iter().for_each(|name| *known_name = name);
        match known_files {
            Files::Clone { setup: known, .. } => *known = setup.or(known.take()),
            Files::Directory { .. } | Files::Private => *known_files = sent,
        }
    };
    Ok(call
        .store()
        .create_or_touch_workspace(call.tenant(), &identity, new, update)
        .await?)
}

/// `wanted`, or the tenant's first pool.
pub(super) fn granted_pool(call: &Call, wanted: Option<&PoolId>) -> Result<PoolId> {
    let granted = call
        .caller
        .tenant
        .pools
        .iter()
        .find(|pool| wanted.is_none_or(|wanted| wanted == *pool));
    Ok(granted
        .cloned()
        .ok_or_else(|| Code::Forbidden.at("pool", "the tenant may not use this pool"))?)
}

pub(super) fn local_folder(call: &Call, path: &str, folder: &str) -> Result<PathBuf> {
    check_text(path, folder)?;
    let code = if folder.starts_with('/') {
        Code::Forbidden
    } else {
        Code::Invalid
    };
    Ok(call
        .gateway
        .local_roots
        .allow(call.tenant(), folder)
        .map_err(|why| code.at(path, why))?)
}

/// A name that git cannot take for an option, a refspec or a revision expression.
pub(super) fn check_ref(path: &str, name: &str) -> Result<()> {
    let plain = name.len() <= 255
        && !name.starts_with(['-', '+', '.'])
        && !name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
        && !["..", "@{"].iter().any(|part| name.contains(part))
        && name
            .split('/')
            .all(|part| !part.is_empty() && !part.ends_with(".lock"));
    require(plain, || {
        Code::Invalid.at(path, "is not a valid name in git")
    })
}

pub(super) fn unknown() -> ApiError {
    Code::NoWorkspace.because("no such workspace")
}

async fn check_source(call: &Call, git: &GitSource) -> Result<()> {
    let invalid = |why: &str| Err(Code::Invalid.at("git.url", why).into());
    check_text("git.url", &git.url)?;
    git.git_ref
        .iter()
        .try_for_each(|name| check_ref("git.ref", name))?;
    let over_http = git.url.starts_with("https://") || git.url.starts_with("http://");
    let like_scp = git
        .url
        .split_once(':')
        .is_some_and(|(host, _)| host.contains('@') && !host.contains('/'));
    match Url::parse(&git.url) {
        _ if git.url.starts_with('-') || git.url.contains(char::is_control) => {
            return invalid("is not a git URL");
        }
        Ok(url) if url.password().is_some() || over_http && !url.username().is_empty() => {
            return invalid(
                "must not hold a credential, which would be in every event; store a secret, and name it in git.credential",
            );
        }
        Ok(url) if url.scheme() == "file" => match url.to_file_path() {
            Ok(path) => _ = local_folder(call, "git.url", &path.to_string_lossy())?,
            Err(()) => return invalid("must be file:///absolute/path"),
        },
        Ok(_) if over_http => {}
        _ if like_scp || git.url.starts_with("ssh://") => {
            if !call.gateway.beside_runners || call.tenant().as_str() != DEFAULT {
                return invalid(
                    "ssh works only under `daybook dev`, with your own keys; use https and git.credential",
                );
            }
        }
        _ => return invalid("must begin with https://, http:// or file://"),
    }
    if let Some(name) = &git.credential {
        // The caller chooses the host that is sent the secret.
        call.caller.require(Scope::Admin, "git.credential")?;
        require(over_http, || {
            Code::Invalid.at("git.credential", "needs an https:// URL")
        })?;
        require(call.store().has_secret(call.tenant(), name).await?, || {
            Code::NoSecret.at("git.credential", "no such secret")
        })?;
    }
    Ok(())
}
