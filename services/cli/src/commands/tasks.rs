//! `daybook task`: hands work to a role, and waits for it.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use daybook_api::{
    NewTask, TaskFilter, TaskWait,
    action::{CancelTask, GetTask, ListTasks, PurgeTask, RetryTask, SubmitTask, WaitForTask},
};
use daybook_domain::{RoleName, TaskId, TaskState, name_of};

use super::sessions;
use crate::{
    args::{PageArgs, wire_name},
    remote::Remote,
    stdin, terminal,
};

#[derive(Subcommand)]
pub enum Tasks {
    /// Queue a task for a role
    Submit(Submit),
    /// List tasks, last updated first
    List {
        #[arg(long, short)]
        role: Option<RoleName>,
        /// queued, running, done, failed or cancelled
        #[arg(long, value_parser = wire_name::<TaskState>)]
        state: Option<TaskState>,
        /// Words that must all be in its id, its text or the last line of its reply
        #[arg(long, short)]
        query: Option<String>,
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

#[derive(Args)]
pub struct Submit {
    /// What to do; `-` reads it from stdin
    #[arg(required = true)]
    text: Vec<String>,
    #[arg(long, short)]
    role: RoleName,
    /// A known id changes nothing, unless that task failed
    #[arg(long)]
    id: Option<TaskId>,
    /// The branch, tag or commit to start from
    #[arg(long = "ref")]
    git_ref: Option<String>,
    /// Wait for its end, print the last line of the reply, and exit 0 only if it is done
    #[arg(long, short)]
    wait: bool,
}

impl Tasks {
    pub async fn run(self, remote: &Remote) -> Result<ExitCode> {
        match self {
            Self::Submit(submit) => return submit.run(remote).await,
            Self::Wait { id } => return wait_for_end(remote, id).await,
            Self::List {
                role,
                state,
                query,
                page,
            } => {
                let filter = TaskFilter {
                    role,
                    state,
                    query,
                    cursor: page.cursor,
                    limit: page.limit,
                };
                let columns = ["id", "role", "state", "updatedAt", "title", "head"];
                remote.list::<ListTasks>(&filter, &columns).await?;
            }
            Self::Show { id } => remote.show::<GetTask>(&id).await?,
            Self::Retry { id } => remote.show::<RetryTask>(&id).await?,
            Self::Cancel { id } => remote.show::<CancelTask>(&id).await?,
            Self::Purge { id } => {
                sessions::show_purged(remote, &remote.client.call::<PurgeTask>(&id).await?);
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Submit {
    async fn run(self, remote: &Remote) -> Result<ExitCode> {
        let new = NewTask {
            git_ref: self.git_ref,
            id: self.id,
            role: self.role,
            text: stdin::words_or_stdin(&self.text)?,
        };
        let task = remote.client.call::<SubmitTask>(&new).await?;
        if task.is_repeat {
            terminal::notice(&format!(
                "The task {} exists and is {}, so nothing was queued. New work needs a new id.",
                task.id,
                name_of(&task.state)
            ));
        }
        if self.wait {
            terminal::note(&format!("task {}", task.id));
            return wait_for_end(remote, task.id).await;
        }
        remote.print(&task, || terminal::line(&task.id));
        Ok(ExitCode::SUCCESS)
    }
}

async fn wait_for_end(remote: &Remote, id: TaskId) -> Result<ExitCode> {
    let client = remote.following_client();
    let wait = TaskWait {
        id,
        wait_ms: 30_000,
    };
    let task = loop {
        let task = client.call::<WaitForTask>(&wait).await?;
        if !task.state.is_open() {
            break task;
        }
    };
    remote.print(&task, || {
        for fault in &task.faults {
            terminal::note(&format!("fault ({}): {}", fault.kind, fault.reason));
        }
        terminal::note(&format!("task {}", name_of(&task.state)));
        if let Some(head) = &task.head {
            terminal::line(terminal::plain(head));
        }
    });
    if task.state == TaskState::Done {
        Ok(ExitCode::SUCCESS)
    } else {
        Ok(ExitCode::FAILURE)
    }
}
