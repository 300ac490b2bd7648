//! A client that submits one task after another, and waits for each.

use daybook_tests::prelude::*;

use super::{Clients, LONGEST_OUTAGE};
use crate::campaign::script;

pub async fn work(clients: &Clients) {
    while !clients.stopping.get() {
        let tag = script::new_tag();
        let task = json!({"role": "worker", "text": script::of_task(&tag)});
        let id = clients.call("/api/v2/tasks:submit", task).await.data()["id"].take();
        let began = std::time::Instant::now();
        let ended = loop {
            let task = clients
                .call("/api/v2/tasks:wait", json!({"id": id, "waitMs": 2_000}))
                .await
                .data();
            if task["state"] != "queued" && task["state"] != "running" {
                break task;
            }
            assert!(
                began.elapsed() < 3 * LONGEST_OUTAGE,
                "P4: a task never ends: {task}"
            );
        };
        clients.told.borrow_mut().tasks.insert(tag, ended);
    }
}
