//! Each time that a schedule falls due is one task.

use daybook_tests::prelude::*;

/// Its last time is long past and its next far off, whenever the test runs. So a test brings that
/// last time about, and no other comes by itself.
pub fn yearly(name: &str, text: &str) -> Value {
    let month = u128::from(daybook_telemetry::now().0.cast_unsigned()) / 2_629_746_000 % 12;
    let cron = format!("0 12 15 {} *", (month + 6) % 12 + 1);
    json!({"name": name, "cron": cron, "timeZone": "Asia/Tokyo", "role": "fixer", "text": text})
}

/// As if nothing had run since 2020.
pub async fn miss_years(stack: &Stack) {
    let sql = "update schedules set due_at = 1577836800000";
    stack.postgres.execute(sql).await;
}

async fn until_dealt_with(stack: &Stack) -> Vec<Value> {
    until("the schedules to move on", async || {
        let due = "schedules where due_at < extract(epoch from now()) * 1000";
        stack.postgres.count(due).await == 0
    })
    .await;
    stack.api.items("schedules:list", json!({})).await
}

async fn with_role() -> Stack {
    let stack = Stack::start().await;
    stack.api.ok("roles:put", json!({"name": "fixer"})).await;
    stack
}

#[tokio::test]
async fn of_the_times_that_an_outage_missed_the_latest_is_one_task_whoever_tries_however_often() {
    let mut stack = with_role().await;
    stack.add_gateway().await;
    let ada = stack.api.with_header("Daybook-On-Behalf-Of", "ada");
    let put = ada.ok("schedules:put", yearly("nightly", "fail")).await;

    stack.projectors[0].kill();
    miss_years(&stack).await;
    stack.add_projector();

    let listed = until_dealt_with(&stack).await.remove(0);
    assert_eq!(listed["nextAt"], put["nextAt"]);
    let days_between =
        (put["nextAt"].as_i64().unwrap() - listed["last"]["dueAt"].as_i64().unwrap()) / 86_400_000;
    assert!((365..=366).contains(&days_between), "{listed}");
    let id = &listed["last"]["taskId"];
    assert_mentions!(id, "nightly-20", "15T0300Z");
    let wait = json!({"id": id, "waitMs": 50_000});
    assert_has!(stack.api.ok("tasks:wait", wait).await, {"state": "failed", "owner": "ada"});

    // As after a crash between the task's commit and the schedule's.
    miss_years(&stack).await;
    until_dealt_with(&stack).await;
    let tasks = stack.api.items("tasks:list", json!({})).await;
    assert_has!(json!(tasks), [{"id": id, "state": "failed", "attempts": [{}]}]);
}

#[tokio::test]
async fn a_schedule_falls_due_by_the_clock() {
    let stack = with_role().await;
    let put = [
        "schedules",
        "put",
        "often",
        "--cron",
        "* * * * *",
        "-r",
        "fixer",
        "say hi",
    ];
    let next = stack.cli(&[&["--json"], &put[..]].concat()).await.json()["nextAt"].take();
    assert_eq!(next.as_i64().unwrap() % 60_000, 0);

    let left = daybook_domain::Millis(next.as_i64().unwrap()).since(daybook_telemetry::now());
    tokio::time::sleep(left).await;

    let last = until_dealt_with(&stack).await.remove(0)["last"].take();
    assert_eq!(last["dueAt"], next);
    let task = stack.api.ok("tasks:get", last["taskId"].clone()).await;
    assert!(task["createdAt"].as_i64() >= next.as_i64(), "{task}");
    let listed = stack.cli(&["schedules", "list"]).await.ok();
    assert_mentions!(listed, last["taskId"].as_str().unwrap());
}

#[tokio::test]
async fn a_time_that_can_have_no_task_says_why_and_holds_up_no_other() {
    let stack = with_role().await;
    let person = json!({"email": "ada@example.com", "scopes": ["read", "write", "admin"]});
    stack.api.ok("people:put", person).await;
    let ada = stack
        .api
        .with_header("Daybook-On-Behalf-Of", "ada@example.com");
    ada.ok("schedules:put", yearly("adas", "hi")).await;
    stack.api.ok("schedules:put", yearly("bots", "hi")).await;
    let disable = json!({"email": "ada@example.com", "disabled": true});
    stack.api.ok("people:put", disable).await;
    stack.api.ok("roles:delete", json!("fixer")).await;

    miss_years(&stack).await;

    let listed = until_dealt_with(&stack).await;
    assert_mentions!(listed[0]["last"]["fault"], "ada@example.com is disabled");
    assert_mentions!(listed[1]["last"]["fault"], "no such role");
    assert!(stack.api.items("tasks:list", json!({})).await.is_empty());
}

#[tokio::test]
async fn a_schedule_makes_no_task_once_its_owners_grant_has_lapsed() {
    let stack = with_role().await;
    let person = json!({"email": "ada@example.com", "scopes": ["read", "write", "admin"]});
    stack.api.ok("people:put", person).await;
    let ada = stack
        .api
        .with_header("Daybook-On-Behalf-Of", "ada@example.com");
    ada.ok("schedules:put", yearly("adas", "hi")).await;
    let lapse = r#"update people set body = (body::jsonb || '{"grantedUntil": 1}')::text"#;
    stack.postgres.execute(lapse).await;

    miss_years(&stack).await;

    let listed = until_dealt_with(&stack).await;
    assert_mentions!(listed[0]["last"]["fault"], "must sign in again");
    assert!(stack.api.items("tasks:list", json!({})).await.is_empty());
}

#[tokio::test]
async fn a_mistake_is_refused_with_its_field() {
    let stack = with_role().await;
    for (field, value, code) in [
        ("cron", "every night", 40001),
        ("cron", "0 0 30 2 *", 40001),
        ("timeZone", "Mars/Olympus", 40001),
        ("text", " ", 40001),
        ("role", "nobody", 40410),
    ] {
        let mut bad = yearly("bad", "hi");
        bad[field] = json!(value);
        let refusal = stack.api.call("schedules:put", bad).await.refused(code);
        assert_mentions!(refusal, field);
    }
    let deleted = stack.api.call("schedules:delete", json!("bad")).await;
    deleted.refused(40416);
}
