//! A schedule: a task for each time that a cron expression falls due.

use chrono::DateTime;
use chrono_tz::Tz;
use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Fault, Millis, RoleName, ScheduleName, TaskId, limit};

/// It leaves room for the time in a task's id.
const NAME_CHARS: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Schedule {
    pub name: ScheduleName,
    /// Minute, hour, day of the month, month and day of the week, or a name such as `@daily`.
    pub cron: String,
    /// Such as `Europe/Berlin`.
    #[serde(default = "Schedule::utc")]
    pub time_zone: String,
    pub role: RoleName,
    /// Of each task.
    pub text: String,
}

/// The times at which a schedule falls due.
pub struct Timetable {
    cron: Cron,
    zone: Tz,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{why}")]
pub struct InvalidSchedule {
    pub field: &'static str,
    pub why: String,
}

impl Schedule {
    pub fn timetable(&self) -> Result<Timetable, InvalidSchedule> {
        let invalid = |field, why| InvalidSchedule { field, why };
        if self.name.as_str().len() > NAME_CHARS {
            return Err(invalid("name", format!("is over {NAME_CHARS} characters")));
        }
        if self.cron.len() > limit::PREVIEW_CHARS {
            return Err(invalid("cron", "is too long".into()));
        }
        let Ok(zone) = self.time_zone.parse() else {
            let why = "is no time zone; write it as in Europe/Berlin, or UTC";
            return Err(invalid("timeZone", why.into()));
        };
        // As in Vixie cron, each time of day that is spelled out runs once, whatever the clocks do.
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        match parser.parse(self.cron.trim()) {
            Ok(cron) => Ok(Timetable { cron, zone }),
            Err(error) => Err(invalid(
                "cron",
                format!("must have five fields, as in `30 2 * * MON-FRI`: {error}"),
            )),
        }
    }

    /// The same for every gateway, so that a time is one task however many submit it.
    pub fn task_id(&self, due: Millis) -> TaskId {
        let time = DateTime::from_timestamp_millis(due.0).unwrap_or_default();
        let time = time
            .to_string()
            .replace(['-', ':'], "")
            .replacen(' ', "T", 1);
        TaskId::known(format!("{}-{}Z", self.name, &time[..13]))
    }

    fn utc() -> String {
        "UTC".into()
    }
}

impl Timetable {
    /// `None` if it never falls due again, as on 30 February.
    pub fn next_after(&self, time: Millis) -> Option<Millis> {
        let next = self.cron.find_next_occurrence(&self.local(time)?, false);
        Some(Millis(next.ok()?.timestamp_millis()))
    }

    /// The last time that has fallen due by `now`.
    pub fn latest_by(&self, now: Millis) -> Option<Millis> {
        let latest = self.cron.find_previous_occurrence(&self.local(now)?, true);
        Some(Millis(latest.ok()?.timestamp_millis()))
    }

    fn local(&self, time: Millis) -> Option<DateTime<Tz>> {
        let whole_second = DateTime::from_timestamp(time.0.div_euclid(1_000), 0)?;
        Some(whole_second.with_timezone(&self.zone))
    }
}

/// What came of the last time that a schedule fell due.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleRun {
    pub due_at: Millis,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<TaskId>,
    /// Why there is no task, as when its role is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
}
