//! Submits the tasks of schedules that are due. Every gateway does, with no lock: a time's task has
//! one id, and a schedule moves on only once that task is committed.

use std::{sync::Arc, time::Duration};

use daybook_api::Code;
use daybook_bus::Change;
use daybook_domain::{Fault, Millis, ScheduleRun, Scope, TaskCommand, TaskId};
use daybook_store::ScheduleRow;
use daybook_telemetry::now;
use futures::{StreamExt, stream};

use super::{call::Call, tasks};
use crate::{
    Gateway,
    auth::Caller,
    failure::{Failure, Result, require},
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const SCHEDULES_PER_PASS: usize = 500;
/// Far fewer than the gateway's connections to Postgres.
const AT_ONCE: usize = 4;

/// Returns when the gateway shuts down.
pub async fn serve(gateway: &Arc<Gateway>) {
    let passes = async {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            if let Err(failure) = pass(gateway).await {
                tracing::debug!(cause = failure.cause(), "schedules are put off");
            }
        }
    };
    gateway.shutdown.run_until_cancelled(passes).await;
}

async fn pass(gateway: &Arc<Gateway>) -> Result<()> {
    let due = gateway.store.due_schedules(now(), SCHEDULES_PER_PASS);
    let run = async |row: ScheduleRow| {
        if let Err(failure) = run(gateway, &row).await {
            let (tenant, name) = (&row.tenant, &row.schedule.name);
            tracing::warn!(%tenant, %name, cause = failure.cause(), "a schedule is put off");
        }
    };
    let due = stream::iter(due.await?);
    due.for_each_concurrent(AT_ONCE, run).await;
    Ok(())
}

/// Of the times that have come, only the latest gets a task.
async fn run(gateway: &Arc<Gateway>, row: &ScheduleRow) -> Result<()> {
    let timetable = row.schedule.timetable().map_err(Failure::internal)?;
    let now = now();
    let due_at = timetable.latest_by(now).max(row.due_at).unwrap_or(now);
    let next = timetable.next_after(now);
    let id = row.schedule.task_id(due_at);
    let mut run = ScheduleRun {
        due_at,
        task_id: None,
        fault: None,
    };
    match submit(gateway, row, &id, next.unwrap_or(Millis(i64::MAX))).await {
        Ok(()) => run.task_id = Some(id),
        Err(Failure::Public(error)) if error.code != Code::Unavailable => {
            run.fault = Some(Fault::new("schedule", error.msg));
        }
        Err(failure) => return Err(failure),
    }
    Ok(gateway.store.advance_schedule(row, &run, next).await?)
}

async fn submit(
    gateway: &Arc<Gateway>,
    row: &ScheduleRow,
    id: &TaskId,
    until: Millis,
) -> Result<()> {
    let store = &gateway.store;
    if let Some(person) = &row.owner.person
        && let Some(person) = store.person(&row.tenant, person).await?
    {
        let email = &person.email;
        require(!person.disabled, || {
            Code::Forbidden.because(format!("{email} is disabled; put the schedule again"))
        })?;
        let mut scopes = vec![Scope::Write];
        if person.granted_until.is_some() {
            person.limit(&mut scopes);
        }
        require(!person.has_lapsed(now()) && !scopes.is_empty(), || {
            let why = format!("{email} is no longer granted `write`, or must sign in again");
            Code::Forbidden.because(why)
        })?;
    }
    let tenant = store.tenant(&row.tenant).await?;
    let caller = Caller {
        tenant: tenant.ok_or_else(|| Failure::internal("a schedule has no tenant"))?,
        actor: row.owner.actor.clone(),
        principal: row.owner.principal.clone(),
        made_by: None,
        scopes: Vec::new(),
        expires_at: None,
        proof: String::new(),
        hash: String::new(),
        token: None,
    };
    let call = Call::new(gateway.clone(), caller);
    let schedule = &row.schedule;
    let work = tasks::work(
        &call,
        id,
        schedule.role.clone(),
        schedule.text.clone(),
        None,
    )
    .await?;
    let submit = TaskCommand::SubmitOnce { work, until };
    call.change(Change::Task(id.clone(), submit)).await?;
    Ok(())
}
