//! Registering, reading and forgetting workspaces.

use std::path::{Path, PathBuf};

use daybook_api::{
    Action, ApiError, Code, NewWorkspace, Page, Paging, WorkspaceArg, WorkspaceChange,
    WorkspaceList, WorkspaceView,
    action::{
        CreateOrTouchWorkspace, DeleteWorkspace, GetWorkspace, ListWorkspaces, UpdateWorkspace,
    },
};
use daybook_bus::random_id;
use daybook_domain::{
    CloneSettings, DEFAULT, Files, GitSource, Json, Label, PoolId, Rules, Scope, Workspace,
    WorkspaceId, to_json,
};
use daybook_telemetry::now;
use serde_json::{Map, Value, json};
use url::Url;

use super::{
    audit::Subject,
    call::{Call, Handle},
    checks::{check_ref, check_text},
    paging::{page_size, read_cursor},
    rules, workspace_settings,
};
use crate::failure::{Result, require};

impl Handle for CreateOrTouchWorkspace {
    async fn handle(call: &Call, arg: WorkspaceArg) -> Result<WorkspaceView> {
        let new = match arg {
            WorkspaceArg::Root(root) => NewWorkspace {
                root: Some(root),
                ..NewWorkspace::default()
            },
            WorkspaceArg::Full(new) => *new,
        };
        call.once(async |call| Ok(create_or_touch(&call, new, "root").await?.into()))
            .await
    }
}

impl Handle for GetWorkspace {
    async fn handle(call: &Call, id: WorkspaceId) -> Result<WorkspaceView> {
        Ok(find(call, &id).await?.into())
    }
}

impl Handle for ListWorkspaces {
    async fn handle(call: &Call, paging: Paging) -> Result<WorkspaceList> {
        let limit = page_size(paging.limit)?;
        let after = read_cursor(paging.cursor.as_deref())?.unwrap_or(0);
        let rows = call
            .store()
            .workspaces(call.tenant(), after, limit + 1)
            .await?;
        let page = Page::of(rows, limit, |workspace| workspace.lane.to_string());
        Ok(WorkspaceList {
            page: page.map(WorkspaceView::from),
            active_id: last_used_workspace(call).await?,
        })
    }
}

impl Handle for UpdateWorkspace {
    /// Only the names of the fields, since `setup` and `env` may hold a key.
    fn subject((id, change): &(WorkspaceId, WorkspaceChange)) -> Subject {
        let mut fields: Map<String, Value> = Json::of(change).read().unwrap_or_default();
        fields.retain(|_, value| !value.is_null());
        let names: Vec<_> = fields.keys().collect();
        Subject::named(id).with_details(&json!({"fields": names}))
    }
    async fn handle(
        call: &Call,
        (id, change): (WorkspaceId, WorkspaceChange),
    ) -> Result<WorkspaceView> {
        workspace_settings::check(call, &change).await?;
        let update = async |call: Call| {
            let apply = |known: &mut Workspace| workspace_settings::apply(&call, change, known);
            let changed = call
                .store()
                .change_workspace(call.tenant(), &id, apply)
                .await?;
            Ok(changed.ok_or_else(unknown)?.into())
        };
        call.once(update).await
    }
}

impl Handle for DeleteWorkspace {
    fn subject(id: &WorkspaceId) -> Subject {
        Subject::named(id)
    }
    async fn handle(call: &Call, id: WorkspaceId) -> Result<()> {
        let delete = async |call: Call| {
            // Its place could be registered again, without them.
            rules::check_change(&call, &find(&call, &id).await?.rules, &Rules::default())?;
            let deleted = call.store().delete_workspace(call.tenant(), &id).await?;
            require(deleted.is_some(), unknown)
        };
        call.once(delete).await
    }
}

pub async fn last_used_workspace(call: &Call) -> Result<Option<WorkspaceId>> {
    let workspace = call.store().last_used_workspace(call.tenant()).await?;
    Ok(workspace.map(|workspace| workspace.id))
}

pub(super) async fn find(call: &Call, id: &WorkspaceId) -> Result<Workspace> {
    let workspace = call.store().workspace(call.tenant(), id).await?;
    Ok(workspace.ok_or_else(unknown)?)
}

/// `root_field` is where in its argument the caller gave the directory.
pub(super) async fn create_or_touch(
    call: &Call,
    new: NewWorkspace,
    root_field: &str,
) -> Result<Workspace> {
    let pool = granted_pool(call, new.pool.as_ref())?;
    let settings = new.settings();
    workspace_settings::check(call, &settings).await?;
    let (files, location) = match (&new.root, &new.git) {
        (Some(root), None) => {
            let real = local_folder(call, root_field, root)?;
            require(!call.gateway.is_dev || real.is_dir(), || {
                Code::Invalid.at(root_field, "is not a directory")
            })?;
            (Files::Directory { root: root.clone() }, normalized(root))
        }
        (None, Some(git)) => {
            check_source(call, git).await?;

            let clone = CloneSettings::new(git.clone());
            (Files::Clone(Box::new(clone)), git.url.clone())
        }
        _ => {
            return Err(Code::Invalid
                .because("give exactly one of root and git")
                .into());
        }
    };
    let identity = to_json(&(&pool, &location, &new.git));
    let workspace = Workspace {
        id: WorkspaceId::known(random_id("ws")),
        lane: 0,
        name: default_name(&location),
        pool,
        files,
        network: None,
        rules: Rules::default(),
        used_at: now(),
    };
    let new_id = workspace.id.clone();
    let register = async |store| {
        let call = call.with_store(store);
        let mut has_changed = false;
        let update = |known: &mut Workspace| {
            let before = known.clone();
            workspace_settings::check_replaces_nothing(&settings, known)?;
            workspace_settings::apply(&call, settings, known)?;
            has_changed = known.id == new_id || *known != before;
            Result::Ok(())
        };
        let store = call.store();
        let workspace =
            store.create_or_touch_workspace(call.tenant(), &identity, workspace, update);
        let workspace = workspace.await?;
        if has_changed {
            let action = CreateOrTouchWorkspace::INFO.name;
            call.audit(action, &Subject::named(&workspace.id)).await?;
        }
        Ok(workspace)
    };
    call.store().transaction(register).await
}

/// `wanted`, or the tenant's first pool.
pub(super) fn granted_pool(call: &Call, wanted: Option<&PoolId>) -> Result<PoolId> {
    let granted = &call.caller.tenant.pools;
    match wanted.or(granted.first()) {
        Some(pool) if granted.contains(pool) => Ok(pool.clone()),
        Some(_) | None => Err(Code::Forbidden
            .at("pool", "the tenant may not use this pool")
            .into()),
    }
}

pub(super) fn local_folder(call: &Call, path: &str, folder: &str) -> Result<PathBuf> {
    check_text(path, folder)?;
    let code = if folder.starts_with('/') {
        Code::Forbidden
    } else {
        Code::Invalid
    };
    let allowed = call.gateway.local_roots.allow(call.tenant(), folder);
    Ok(allowed.map_err(|why| code.at(path, why))?)
}

pub(super) fn unknown() -> ApiError {
    Code::NoWorkspace.because("no such workspace")
}

/// Without repeated or trailing slashes.
fn normalized(path: &str) -> String {
    let path: PathBuf = Path::new(path).components().collect();
    path.to_string_lossy().into_owned()
}

/// The last part of a path or a URL.
fn default_name(location: &str) -> Label {
    let last = location
        .trim_end_matches('/')
        .rsplit(['/', ':'])
        .next()
        .unwrap_or_default();
    Label::lossy(last.strip_suffix(".git").unwrap_or(last))
}

async fn check_source(call: &Call, git: &GitSource) -> Result<()> {
    check_text("git.url", &git.url)?;
    if let Some(name) = &git.git_ref {
        check_ref("git.ref", name)?;
    }
    check_url(call, &git.url)?;
    if let Some(name) = &git.credential {
        // The caller chooses the host that is sent the secret.
        call.caller.require(Scope::Admin, "git.credential")?;
        require(is_http(&git.url), || {
            Code::Invalid.at("git.credential", "needs an https:// URL")
        })?;
        let exists = call.store().has_secret(call.tenant(), name).await?;
        require(exists, || {
            Code::NoSecret.at("git.credential", "no such secret")
        })?;
    }
    Ok(())
}

fn check_url(call: &Call, text: &str) -> Result<()> {
    let invalid = |why: &str| Err(Code::Invalid.at("git.url", why).into());
    if text.starts_with('-') || text.contains(char::is_control) {
        return invalid("is not a git URL");
    }
    if let Ok(url) = Url::parse(text) {
        if url.password().is_some() || (is_http(text) && !url.username().is_empty()) {
            return invalid(
                "must not hold a credential, which would be in every event; store a secret, and \
                 name it in git.credential",
            );
        }
        if is_http(text) {
            return Ok(());
        }
        if url.scheme() == "file" {
            let Ok(path) = url.to_file_path() else {
                return invalid("must be file:///absolute/path");
            };
            local_folder(call, "git.url", &path.to_string_lossy())?;
            return Ok(());
        }
    }
    if !is_ssh(text) {
        return invalid("must begin with https://, http:// or file://");
    }
    if !call.gateway.is_dev || call.tenant().as_str() != DEFAULT {
        return invalid(
            "ssh works only under `daybook dev`, with your own keys; use https and git.credential",
        );
    }
    Ok(())
}

fn is_http(url: &str) -> bool {
    url.starts_with("https://") || url.starts_with("http://")
}

/// `ssh://`, or scp's form `user@host:path`.
fn is_ssh(url: &str) -> bool {
    let is_like_scp = url
        .split_once(':')
        .is_some_and(|(host, _)| host.contains('@') && !host.contains('/'));
    is_like_scp || url.starts_with("ssh://")
}
