//! `daybook schedules`: has a role given a task at set times.

use anyhow::Result;
use clap::{Args, Subcommand};
use daybook_api::action::{DeleteSchedule, ListSchedules, PutSchedule};
use daybook_domain::{RoleName, Schedule, ScheduleName};

use crate::{args::PageArgs, remote::Remote, stdin};

#[derive(Subcommand)]
pub enum Schedules {
    /// Create a schedule, or replace it
    Put(Put),
    /// List schedules, each with its next time and what came of its last
    List(PageArgs),
    /// Delete a schedule; its tasks go on
    Delete { name: ScheduleName },
}

#[derive(Args)]
pub struct Put {
    name: ScheduleName,
    /// What each task is to do; `-` reads it from stdin
    #[arg(required = true)]
    text: Vec<String>,
    /// Five fields, such as '30 2 * * MON-FRI'
    #[arg(long)]
    cron: String,
    /// Such as Europe/Berlin
    #[arg(long, default_value = "UTC", value_name = "ZONE")]
    time_zone: String,
    #[arg(long, short)]
    role: RoleName,
}

impl Schedules {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Put(put) => {
                let schedule = Schedule {
                    name: put.name,
                    cron: put.cron,
                    time_zone: put.time_zone,
                    role: put.role,
                    text: stdin::words_or_stdin(&put.text)?,
                };
                remote.show::<PutSchedule>(&schedule).await
            }
            Self::List(page) => {
                let columns = [
                    "name",
                    "cron",
                    "timeZone",
                    "role",
                    "nextAt",
                    "last/taskId",
                    "last/fault/reason?",
                ];
                remote.list::<ListSchedules>(&page.into(), &columns).await
            }
            Self::Delete { name } => remote.show::<DeleteSchedule>(&name).await,
        }
    }
}
