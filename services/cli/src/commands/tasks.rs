//! `daybook task` and `daybook roles`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use daybook_api::{
    NewTask, TaskFilter, TaskWait,
    action::{
        CancelTask, DeleteRole, GetRole, GetTask, ListRoles, ListTasks, PurgeTask, PutRole,
        RetryTask, SubmitTask, WaitForTask,
    },
};
use daybook_domain::{
    AdapterId, Permissions, Role, RoleName, TaskId, TaskState, WorkspaceId, name_of,
};

use crate::{
    follow,
    remote::{PageArgs, Remote, wire_name},
    stdin, terminal,
};

#[derive(Subcommand)]
pub enum Tasks {
    /// Queue a task for a role
    Submit {
        /// What to do; `-` reads it from stdin
        #[arg(required = true)]
        text: Vec<String>,
        #[arg(long, short)]
        role: RoleName,
        /// A known id changes nothing, unless that task failed
        #[arg(long)]
        id: Option<TaskId>,
        /// Wait for its end, print the last line of the reply, and exit 0 only if it is done
        #[arg(long, short)]
        wait: bool,
    },
    /// List tasks, last updated first
    List {
        #[arg(long, short)]
        role: Option<RoleName>,
        /// queued, running, done, failed or cancelled
        #[arg(long, value_parser = wire_name::<TaskState>)]
        state: Option<TaskState>,
        #[command(flatten)]
        page: PageArgs,
    },
    /// Show a task, with its attempts and faults
    Show { id: TaskId },
    /// Wait for a task to end, as `submit --wait` does
    Wait { id: TaskId },
    /// Queue a failed or cancelled task again
    Retry { id: TaskId },
    /// Cancel a task
    Cancel { id: TaskId },
    /// Erase a task and its attempts' sessions, for good
    Purge { id: TaskId },
}

#[derive(Subcommand)]
pub enum Roles {
    /// Create a role, or replace it
    Put {
        name: RoleName,
        #[arg(long, short)]
        adapter: Option<AdapterId>,
        /// [default: an empty private folder for each attempt]
        #[arg(long, value_name = "ID")]
        workspace: Option<WorkspaceId>,
        #[arg(long, short)]
        model: Option<String>,
        /// Given to the agent after each task's text
        #[arg(long)]
        instructions: Option<String>,
        /// ask, reject, allow-reads, allow-edits or allow-all
        #[arg(long, short, default_value = "reject", value_parser = wire_name::<Permissions>)]
        permissions: Permissions,
        /// How many of its tasks run at once
        #[arg(long, default_value_t = 1)]
        max_sessions: u32,
        /// How many attempts a task gets when its runs are lost
        #[arg(long, default_value_t = 1)]
        max_attempts: u32,
    },
    /// List roles
    List(PageArgs),
    /// Show a role
    Show { name: RoleName },
    /// Delete a role; its open tasks go on
    Delete { name: RoleName },
}

impl Tasks {
    pub async fn run(self, remote: &Remote) -> Result<ExitCode> {
        match self {
            Self::Submit {
                text,
                role,
                id,
                wait,
            } => {
                let task = remote
                    .client
                    .call::<SubmitTask>(&NewTask {
                        id,
                        role,
                        text: stdin::words_or_stdin(&text)?,
                    })
                    .await?;
                if wait {
                    terminal::note(&format!("task {}", task.id));
                    return see_through(remote, task.id).await;
                }
                remote.print_as(&task, || terminal::out(&format!("{}\n", task.id)));
            }
            Self::Wait { id } => return see_through(remote, id).await,
            Self::List {
                role,
                state,
                page: PageArgs { limit, cursor },
            } => {
                let columns = &["id", "role", "state", "updatedAt", "title", "head"];
                remote
                    .show::<ListTasks>(
                        &TaskFilter {
                            role,
                            state,
                            cursor,
                            limit,
                        },
                        columns,
                    )
                    .await?;
            }
            Self::Show { id } => remote.show::<GetTask>(&id, &[]).await?,
            Self::Retry { id } => remote.show::<RetryTask>(&id, &[]).await?,
            Self::Cancel { id } => remote.show::<CancelTask>(&id, &[]).await?,
            Self::Purge { id } => remote.show::<PurgeTask>(&id, &[]).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Roles {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Put {
                name,
                adapter,
                workspace: workspace_id,
                model,
                instructions,
                permissions,
                max_sessions,
                max_attempts,
            } => {
                let role = Role {
                    name,
                    adapter,
                    workspace_id,
                    model,
                    instructions,
                    permissions,
                    max_sessions,
                    max_attempts,
                };
                remote.show::<PutRole>(&role, &[]).await
            }
            Self::List(page) => {
                let columns = &[
                    "name",
                    "adapter",
                    "workspaceId",
                    "permissions",
                    "maxSessions",
                    "maxAttempts",
                ];
                remote.show::<ListRoles>(&page.into(), columns).await
            }
            Self::Show { name } => remote.show::<GetRole>(&name, &[]).await,
            Self::Delete { name } => remote.show::<DeleteRole>(&name, &[]).await,
        }
    }
}

async fn see_through(remote: &Remote, id: TaskId) -> Result<ExitCode> {
    let (client, wait) = (
        remote.client.clone().retry_timeout(follow::RETRY_TIMEOUT),
        TaskWait {
            id,
            wait_ms: 30_000,
        },
    );
    let task = loop {
        match client.call::<WaitForTask>(&wait).await? {
            task if task.state.is_open() => {}
            task => break task,
        }
    };
    remote.print_as(&task, || {
        task.faults
            .iter()
            .for_each(|fault| terminal::note(&format!("fault ({}): {}", fault.kind, fault.reason)));
        terminal::note(&format!("task {}", name_of(&task.state)));
        task.head
            .iter()
            .for_each(|head| terminal::out(&terminal::plain(&format!("{head}\n"))));
    });
    Ok(if task.state == TaskState::Done {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
