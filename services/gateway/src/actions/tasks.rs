//! Roles and tasks.

use std::{sync::Arc, time::Duration};

use daybook_api::{
    ApiError, Code, NewSession, NewTask, Page, Paging, Purged, TaskFilter, TaskView, TaskWait,
    action::{
        CancelTask, DeleteRole, GetRole, GetTask, ListRoles, ListTasks, PurgeTask, PutRole,
        RetryTask, SubmitTask, WaitForTask,
    },
};
use daybook_bus::{Change, random_id};
use daybook_domain::{
    Accepted, Files, LogName, Refusal, Role, RoleName, Rules, Settings, TaskCommand, TaskId,
    TaskWork, limit,
};
use daybook_store::{TaskQuery, TaskRow};

use super::{
    audit::Subject,
    call::{Call, Handle},
    checks::{check_network, check_optional_text, check_size, check_usd},
    create, lifecycle,
    paging::{after_id, page_size, read_position, write_position},
    pull_requests, rules,
    waiting::wait_time,
    workspaces,
};
use crate::failure::{Result, require};

impl Handle for PutRole {
    fn subject(role: &Role) -> Subject {
        let limits = Role {
            instructions: None,
            ..role.clone()
        };
        Subject::named(&role.name).with_details(&limits)
    }

    async fn handle(call: &Call, role: Role) -> Result<Role> {
        create::check_policy(call, role.permissions)?;
        check_optional_text("model", role.model.as_deref())?;
        check_network(call, role.network.as_ref())?;
        check_usd("maxUsd", role.max_usd)?;
        check_size(
            "instructions",
            &role.instructions,
            limit::SETTINGS_BYTES / 2,
        )?;
        require(role.max_sessions > 0, || {
            Code::Invalid.at("maxSessions", "must be at least 1")
        })?;
        require(
            (1..=limit::ATTEMPTS).contains(&(role.max_attempts as usize)),
            || {
                Code::Invalid.at(
                    "maxAttempts",
                    format!("must be from 1 to {}", limit::ATTEMPTS),
                )
            },
        )?;
        let files = match &role.workspace_id {
            Some(id) => workspaces::find(call, id).await?.files,
            None => Files::Private,
        };
        if let Some(options) = &role.pull_request {
            pull_requests::check_options("pullRequest.", options)?;
            let unfit = |why| Code::Invalid.at("pullRequest", why);
            files.forge_access().map_err(unfit)?;
        }
        let put = async |call: Call| {
            check_rules(&call, &role.name, &role.rules).await?;
            call.store().put_role(call.tenant(), &role).await?;
            Ok(role)
        };
        call.once(put).await
    }
}

impl Handle for GetRole {
    async fn handle(call: &Call, name: RoleName) -> Result<Role> {
        let role = call.store().role(call.tenant(), &name).await?;
        Ok(role.ok_or_else(unknown_role)?)
    }
}

impl Handle for ListRoles {
    async fn handle(call: &Call, paging: Paging) -> Result<Page<Role>> {
        let limit = page_size(paging.limit)?;
        let after = after_id(paging.cursor.as_deref())?;
        let roles = call.store().roles(call.tenant(), after, limit + 1).await?;
        Ok(Page::of(roles, limit, |role| role.name.to_string()))
    }
}

impl Handle for DeleteRole {
    fn subject(name: &RoleName) -> Subject {
        Subject::named(name)
    }
    async fn handle(call: &Call, name: RoleName) -> Result<()> {
        let delete = async |call: Call| {
            check_rules(&call, &name, &Rules::default()).await?;
            let existed = call.store().delete_role(call.tenant(), &name).await?;
            require(existed, unknown_role)
        };
        call.once(delete).await
    }
}

impl Handle for SubmitTask {
    async fn handle(call: &Call, new: NewTask) -> Result<TaskView> {
        let NewTask {
            id,
            role,
            text,
            git_ref,
        } = new;
        check_task_text(&text)?;
        let id = id.unwrap_or_else(|| TaskId::known(random_id("task")));
        let work = work(call, &id, role, text, git_ref).await?;
        change(call, id, TaskCommand::Submit(work)).await
    }
}

impl Handle for RetryTask {
    async fn handle(call: &Call, id: TaskId) -> Result<TaskView> {
        let last = Arc::unwrap_or_clone(find(call, &id).await?.task.work);
        let work = work(call, &id, last.role, last.text, last.git_ref).await?;
        change(call, id, TaskCommand::Retry(work)).await
    }
}

impl Handle for GetTask {
    async fn handle(call: &Call, id: TaskId) -> Result<TaskView> {
        Ok(view(find(call, &id).await?))
    }
}

impl Handle for WaitForTask {
    async fn handle(call: &Call, TaskWait { id, wait_ms }: TaskWait) -> Result<TaskView> {
        once_ended(call, &id, wait_time(Some(wait_ms))).await
    }
}

impl Handle for ListTasks {
    async fn handle(call: &Call, filter: TaskFilter) -> Result<Page<TaskView>> {
        let limit = page_size(filter.limit)?;
        let text = super::search::parse_query(filter.query.as_deref())?;
        let query = TaskQuery {
            text: text.as_ref(),
            role: filter.role.as_ref(),
            state: filter.state,
            before: read_position(filter.cursor.as_deref())?,
        };
        let rows = call.store().tasks(call.tenant(), query, limit + 1).await?;
        Ok(Page::of(rows, limit, |row| write_position(row.position())).map(view))
    }
}

impl Handle for CancelTask {
    async fn handle(call: &Call, id: TaskId) -> Result<TaskView> {
        call.change(Change::Task(id.clone(), TaskCommand::Cancel))
            .await?;
        once_ended(call, &id, lifecycle::STOP_TIMEOUT).await
    }
}

impl Handle for PurgeTask {
    fn subject(id: &TaskId) -> Subject {
        Subject::named(id)
    }
    async fn handle(call: &Call, id: TaskId) -> Result<Purged> {
        let purged = call.change(Change::Task(id, TaskCommand::Purge)).await?;
        lifecycle::until_erased(call, purged.accepted).await
    }
}

pub(super) fn check_task_text(text: &str) -> Result<()> {
    require(!text.trim().is_empty(), || {
        Code::Invalid.at("text", "must not be empty")
    })?;
    check_size("text", &text, limit::TASK_BYTES)
}

async fn check_rules(call: &Call, name: &RoleName, new: &Rules) -> Result<()> {
    let old = call.store().role(call.tenant(), name).await?;
    rules::check_change(call, &old.map(|role| role.rules).unwrap_or_default(), new)
}

/// Copies the role as it is now. Its policy was approved when it was put, so a submitter needs no
/// scope for that.
pub(super) async fn work(
    call: &Call,
    id: &TaskId,
    role: RoleName,
    text: String,
    git_ref: Option<String>,
) -> Result<Arc<TaskWork>> {
    let role = GetRole::handle(call, role).await?;
    let new = NewSession {
        adapter: role.adapter,
        workspace_id: role.workspace_id,
        git_ref: git_ref.clone(),
        model: role.model,
        instructions: role.instructions,
        ..NewSession::default()
    };
    let defaults = create::settings(call, new).await?;
    let settings = Settings {
        permissions: role.permissions,
        role_rules: role.rules,
        network: role.network.or(defaults.network),
        max_usd: role.max_usd,
        task_id: Some(id.clone()),
        pull_request: role.pull_request,
        ..defaults
    };
    create::check_offered(call, &settings).await?;
    Ok(Arc::new(TaskWork {
        role: role.name,
        text,
        git_ref,
        owner: call.caller.actor.clone(),
        principal: Some(call.caller.principal.clone()),
        max_attempts: role.max_attempts,
        max_sessions: role.max_sessions,
        settings: Arc::new(settings),
    }))
}

async fn change(call: &Call, id: TaskId, command: TaskCommand) -> Result<TaskView> {
    let applied = call.change(Change::Task(id, command)).await?;
    Ok(TaskView {
        is_repeat: matches!(applied.accepted, Accepted::Unchanged),
        ..view(find(call, &TaskId::known(applied.id)).await?)
    })
}

async fn once_ended(call: &Call, id: &TaskId, wait: Duration) -> Result<TaskView> {
    let follower = call
        .follow(LogName::Task(call.tenant().clone(), id.clone()))
        .await?;
    let if_ended = || async {
        let row = find(call, id).await?;
        Ok(Some(row).filter(|row| !row.task.state.is_open()))
    };
    match call.wait_until(follower, wait, if_ended).await? {
        Some(row) => Ok(view(row)),
        None => Ok(view(find(call, id).await?)),
    }
}

async fn find(call: &Call, id: &TaskId) -> Result<TaskRow> {
    match call.store().task(call.tenant(), id).await? {
        Some(row) if !row.task.purged => Ok(row),
        Some(_) | None => Err(Refusal::NoTask.into()),
    }
}

fn view(row: TaskRow) -> TaskView {
    TaskView::new(row.id, row.task)
}

fn unknown_role() -> ApiError {
    Code::NoRole.because("no such role")
}
