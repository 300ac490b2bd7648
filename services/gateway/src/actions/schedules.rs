//! Putting, listing and deleting schedules.

use daybook_api::{
    Code, Page, Paging, ScheduleView,
    action::{DeleteSchedule, GetRole, ListSchedules, PutSchedule},
};
use daybook_domain::{Schedule, ScheduleName, limit};
use daybook_store::{ScheduleOwner, ScheduleRow};
use daybook_telemetry::now;
use serde_json::json;

use super::{
    audit::Subject,
    call::{Call, Handle},
    paging::{after_id, page_size},
    tasks::check_task_text,
};
use crate::failure::{Result, require};

impl Handle for PutSchedule {
    fn subject(new: &Schedule) -> Subject {
        let details = json!({"cron": new.cron, "timeZone": new.time_zone, "role": new.role});
        Subject::named(&new.name).with_details(&details)
    }

    async fn handle(call: &Call, schedule: Schedule) -> Result<ScheduleView> {
        check_task_text(&schedule.text)?;
        let timetable = schedule.timetable();
        let timetable = timetable.map_err(|error| Code::Invalid.at(error.field, error))?;
        let next = timetable.next_after(now());
        require(next.is_some(), || {
            Code::Invalid.at("cron", "never falls due")
        })?;
        GetRole::handle(call, schedule.role.clone()).await?;
        let put = async |call: Call| {
            let store = call.store();
            let (old, others) = store.lock_schedule(call.tenant(), &schedule.name).await?;
            require(others < limit::SCHEDULES as u64, || {
                Code::QueueFull.because(format!("the tenant has {} schedules", limit::SCHEDULES))
            })?;
            // Putting it again must not cost a time that has just come.
            let with_same_times = old.as_ref().filter(|old| {
                old.schedule.cron == schedule.cron && old.schedule.time_zone == schedule.time_zone
            });
            let row = ScheduleRow {
                tenant: call.tenant().clone(),
                owner: ScheduleOwner {
                    actor: call.caller.actor.clone(),
                    principal: call.caller.principal.clone(),
                    person: call.caller.maker().cloned(),
                },
                due_at: with_same_times.and_then(|old| old.due_at).or(next),
                last_run: old.and_then(|old| old.last_run),
                schedule,
            };
            store.put_schedule(&row).await?;
            Ok(view(row))
        };
        call.once(put).await
    }
}

impl Handle for ListSchedules {
    async fn handle(call: &Call, paging: Paging) -> Result<Page<ScheduleView>> {
        let limit = page_size(paging.limit)?;
        let after = after_id(paging.cursor.as_deref())?;
        let store = call.store();
        let rows = store.schedules(call.tenant(), after, limit + 1).await?;
        Ok(Page::of(rows, limit, |row| row.schedule.name.to_string()).map(view))
    }
}

impl Handle for DeleteSchedule {
    fn subject(name: &ScheduleName) -> Subject {
        Subject::named(name)
    }

    async fn handle(call: &Call, name: ScheduleName) -> Result<()> {
        let delete = async |call: Call| {
            let existed = call.store().delete_schedule(call.tenant(), &name).await?;
            require(existed, || Code::NoSchedule.because("no such schedule"))
        };
        call.once(delete).await
    }
}

fn view(row: ScheduleRow) -> ScheduleView {
    let schedule = row.schedule;
    ScheduleView {
        name: schedule.name,
        cron: schedule.cron,
        time_zone: schedule.time_zone,
        role: schedule.role,
        text: schedule.text,
        owner: row.owner.actor.name().into(),
        next_at: row.due_at,
        last: row.last_run,
    }
}
