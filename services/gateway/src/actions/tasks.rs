//! Roles and tasks.

use std::{sync::Arc, time::Duration};

use daybook_api::{
    ApiError, Code, NewSession, NewTask, Page, Paging, TaskFilter, TaskView, TaskWait,
    action::{
        CancelTask, DeleteRole, GetRole, GetTask, ListRoles, ListTasks, PurgeTask, PutRole,
        RetryTask, SubmitTask, WaitForTask,
    },
};
use daybook_bus::{Change, random_id};
use daybook_domain::{
    LogName, Refusal, Role, RoleName, SessionId, Settings, TaskCommand, TaskId, TaskWork, limit,
};
use daybook_store::{TaskQuery, TaskRow};

use super::{
    after_id, check_size, check_text, create, life, page_size, position, wait_for, workspaces,
};
use crate::{
    call::{Call, Handle},
    failure::{Result, require},
};

impl Handle for PutRole {
    async fn handle(call: &Call, role: Role) -> Result<Role> {
        create::check_policy(call, role.permissions)?;
        role.model
            .iter()
            .try_for_each(|model| check_text("model", model))?;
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
        if let Some(id) = &role.workspace_id {
            call.store()
                .workspace(call.tenant(), id)
                .await?
                .ok_or_else(workspaces::unknown)?;
        }
        call.once(async {
            Ok(call
                .store()
                .put_role(call.tenant(), &role)
                .await
                .map(|()| role.clone())?)
        })
        .await
    }
}

impl Handle for GetRole {
    async fn handle(call: &Call, name: RoleName) -> Result<Role> {
        Ok(call
            .store()
            .role(call.tenant(), &name)
            .await?
            .ok_or_else(unknown_role)?)
    }
}

impl Handle for ListRoles {
    async fn handle(call: &Call, paging: Paging) -> Result<Page<Role>> {
        let limit = page_size(paging.limit)?;
        let roles = call
            .store()
            .roles(call.tenant(), &after_id(paging.cursor)?, limit + 1)
            .await?;
        Ok(Page::of(roles, limit, |role| role.name.to_string()))
    }
}

impl Handle for DeleteRole {
    async fn handle(call: &Call, name: RoleName) -> Result<()> {
        call.once(async {
            require(
                call.store().delete_role(call.tenant(), &name).await?,
                unknown_role,
            )
        })
        .await
    }
}

impl Handle for SubmitTask {
    async fn handle(call: &Call, NewTask { id, role, text }: NewTask) -> Result<TaskView> {
        require(!text.trim().is_empty(), || {
            Code::Invalid.at("text", "must not be empty")
        })?;
        check_size("text", &text, limit::TASK_BYTES)?;
        let id = id.unwrap_or_else(|| TaskId::known(random_id("task")));
        change(
            call,
            &id,
            TaskCommand::Submit(work(call, &id, role, text).await?),
        )
        .await
    }
}

impl Handle for RetryTask {
    async fn handle(call: &Call, id: TaskId) -> Result<TaskView> {
        let last = find(call, &id).await?.task.work;
        change(
            call,
            &id,
            TaskCommand::Retry(work(call, &id, last.role.clone(), last.text.clone()).await?),
        )
        .await
    }
}

impl Handle for GetTask {
    async fn handle(call: &Call, id: TaskId) -> Result<TaskView> {
        find(call, &id).await.map(view)
    }
}

impl Handle for WaitForTask {
    async fn handle(call: &Call, TaskWait { id, wait_ms }: TaskWait) -> Result<TaskView> {
        once_ended(call, &id, wait_for(Some(wait_ms))).await
    }
}

impl Handle for ListTasks {
    async fn handle(call: &Call, filter: TaskFilter) -> Result<Page<TaskView>> {
        let (limit, before) = (
            page_size(filter.limit)?,
            position(filter.cursor.as_deref())?,
        );
        let query = TaskQuery {
            role: filter.role.as_ref(),
            state: filter.state,
            before,
        };
        let rows = call.store().tasks(call.tenant(), query, limit + 1).await?;
        Ok(Page::of(rows, limit, |row| {
            format!("{}.{}", row.task.updated_at.0, row.log.key.0)
        })
        .map(view))
    }
}

impl Handle for CancelTask {
    async fn handle(call: &Call, id: TaskId) -> Result<TaskView> {
        change(call, &id, TaskCommand::Cancel).await?;
        once_ended(call, &id, life::TIMEOUT).await
    }
}

impl Handle for PurgeTask {
    /// The task goes last, so that a purge which is cut short can still find its sessions.
    async fn handle(call: &Call, id: TaskId) -> Result<()> {
        purge_attempts(&call.unkeyed(), &id, None).await?;
        erase(call, &id).await
    }
}

pub(super) async fn purge_attempts(
    call: &Call,
    id: &TaskId,
    except: Option<&SessionId>,
) -> Result<()> {
    let sessions = async {
        for attempt in change(call, id, TaskCommand::Cancel).await?.attempts {
            if Some(&attempt.session_id) != except {
                life::unless_gone(life::purge(&call.on(&attempt.session_id)).await)?;
            }
        }
        Ok(())
    };
    life::unless_gone(sessions.await)
}

/// Purges the task's own log.
pub(super) async fn erase(call: &Call, id: &TaskId) -> Result<()> {
    call.change(Change::Task(id.clone(), TaskCommand::Purge))
        .await?;
    life::until_erased(
        call,
        call.store()
            .task(call.tenant(), id)
            .await?
            .ok_or(Refusal::NoTask)?
            .log
            .key,
    )
    .await
}

/// Copies the role as it is now. Its policy was approved when it was put, so a submitter needs no scope for that.
async fn work(call: &Call, id: &TaskId, role: RoleName, text: String) -> Result<Arc<TaskWork>> {
    let Role {
        name,
        adapter,
        workspace_id,
        model,
        instructions,
        permissions,
        max_sessions,
        max_attempts,
    } = GetRole::handle(call, role).await?;
    let new = NewSession {
        adapter,
        workspace_id,
        model,
        instructions,
        ..NewSession::default()
    };
    let settings = Settings {
        permissions,
        task_id: Some(id.clone()),
        ..create::settings(call, new).await?
    };
    create::check_offered(call, &settings).await?;
    let owner = call.caller.actor.clone();
    Ok(Arc::new(TaskWork {
        role: name,
        text,
        owner,
        max_attempts,
        max_sessions,
        settings: Arc::new(settings),
    }))
}

async fn change(call: &Call, id: &TaskId, command: TaskCommand) -> Result<TaskView> {
    let (id, _) = call.change(Change::Task(id.clone(), command)).await?;
    find(call, &TaskId::known(id)).await.map(view)
}

async fn once_ended(call: &Call, id: &TaskId, wait: Duration) -> Result<TaskView> {
    let follower = call
        .gateway
        .feeds
        .follow(LogName::Task(call.tenant().clone(), id.clone()))
        .await?;
    let ended =
        || async { Ok(Some(find(call, id).await?).filter(|row| !row.task.state.is_open())) };
    match follower.until(call, wait, ended).await? {
        Some(row) => Ok(view(row)),
        None => find(call, id).await.map(view),
    }
}

async fn find(call: &Call, id: &TaskId) -> Result<TaskRow> {
    Ok(call
        .store()
        .task(call.tenant(), id)
        .await?
        .filter(|row| !row.task.purged)
        .ok_or(Refusal::NoTask)?)
}

fn view(row: TaskRow) -> TaskView {
    TaskView::new(row.id, row.task)
}

fn unknown_role() -> ApiError {
    Code::NoRole.because("no such role")
}
