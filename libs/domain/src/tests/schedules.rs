use chrono::DateTime;
use proptest::prelude::*;

use super::*;

fn schedule(cron: &str, time_zone: &str) -> Schedule {
    Schedule {
        name: ScheduleName::known("nightly"),
        cron: cron.into(),
        time_zone: time_zone.into(),
        role: RoleName::known("fixer"),
        text: "fix it".into(),
    }
}

fn at(time: &str) -> Millis {
    Millis(
        DateTime::parse_from_rfc3339(time)
            .unwrap()
            .timestamp_millis(),
    )
}

/// The ids of the next tasks.
fn next_tasks(cron: &str, after: &str, count: usize) -> Vec<String> {
    let schedule = schedule(cron, "Europe/Berlin");
    let timetable = schedule.timetable().unwrap();
    let times = std::iter::successors(Some(at(after)), |time| timetable.next_after(*time));
    let ids = times.skip(1).map(|time| schedule.task_id(time).to_string());
    ids.take(count).collect()
}

#[test]
fn a_time_that_summer_time_skips_runs_right_after_the_gap() {
    assert_eq!(
        next_tasks("30 2 * * *", "2027-03-27T00:00:00Z", 3),
        [
            "nightly-20270327T0130Z",
            "nightly-20270328T0100Z",
            "nightly-20270329T0030Z"
        ]
    );
}

#[test]
fn a_time_that_comes_twice_runs_once_and_an_interval_runs_through_both_hours() {
    assert_eq!(
        next_tasks("30 2,14 * * *", "2027-10-30T23:00:00Z", 2),
        ["nightly-20271031T0030Z", "nightly-20271031T1330Z"]
    );
    assert_eq!(
        next_tasks("30 * * * *", "2027-10-31T00:00:00Z", 2),
        ["nightly-20271031T0030Z", "nightly-20271031T0130Z"]
    );
}

#[test]
fn a_mistake_names_its_field() {
    for (cron, zone, field) in [
        ("* * * *", "UTC", "cron"),
        ("* * * * * *", "UTC", "cron"),
        ("61 * * * *", "UTC", "cron"),
        ("", "UTC", "cron"),
        ("@daily", "Berlin", "timeZone"),
    ] {
        let error = schedule(cron, zone).timetable().err().unwrap();
        assert_eq!(error.field, field, "{cron}");
    }
    let never = schedule("0 0 30 2 *", "UTC").timetable().unwrap();
    assert_eq!(never.next_after(Millis(0)), None);
}

proptest! {
    #![proptest_config(seeded())]

    /// Gateways look at different moments, and must all find the same times.
    #[test]
    fn the_times_are_the_same_from_wherever_one_looks(
        cron in prop::sample::select(vec![
            "30 2 * * *", "0,30 1-3 * * *", "*/20 * * * *", "0 */2 * * *", "@daily", "45 1 * * *",
        ]),
        (zone, change) in prop::sample::select(vec![
            ("Europe/Berlin", "2027-03-28T01:00:00Z"),
            ("Europe/Berlin", "2027-10-31T01:00:00Z"),
            ("America/New_York", "2027-11-07T06:00:00Z"),
            ("America/Santiago", "2027-09-05T04:00:00Z"),
            ("Australia/Lord_Howe", "2027-04-03T15:00:00Z"),
        ]),
        offset in -7_200_000_i64..7_200_000,
    ) {
        let timetable = schedule(cron, zone).timetable().unwrap();
        let now = Millis(at(change).0 + offset);
        let mut latest = Millis(now.0 - 3 * 86_400_000);
        let mut next = timetable.next_after(latest).unwrap();
        while next <= now {
            latest = next;
            next = timetable.next_after(latest).unwrap();
        }

        prop_assert_eq!(timetable.latest_by(now), Some(latest));
        prop_assert_eq!(timetable.next_after(now), Some(next));
    }
}
