//! Clients that prompt, retry, cancel, approve, submit tasks and follow streams, and note all that
//! they are told.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    time::Duration,
};

use daybook_tests::prelude::*;
use futures::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng};

const PROMPTERS: u64 = 8;
const ROUNDS_PER_SESSION: u32 = 8;
/// How many numbers a turn counts, after it has shown what its agent remembers and what its file
/// holds.
pub const COUNT: usize = 40;
const BURST: &str = "tool-stamps 60 0 4000\nsleep 600\n";
/// Shorter than the gateway's own timeout, so that a repeat can race its original.
const ONE_TRY: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(200);
/// One wave of faults can undo the recovery from the last.
const LONGEST_OUTAGE: Duration = Duration::from_mins(3);

pub struct Clients {
    pub gateways: Vec<Api>,
    pub told: RefCell<Told>,
    pub stopping: Cell<bool>,
    /// While it is set, each turn waits for this gate and then bursts.
    pub burst_gate: RefCell<Option<String>>,
}

#[derive(Default)]
pub struct Told {
    /// By the tag in its text: each accepted prompt's session and turn.
    pub prompts: BTreeMap<String, (String, u64)>,
    /// By session: the events that its viewer got.
    pub viewed: BTreeMap<String, Vec<String>>,
    /// Each session and interaction whose approval was accepted.
    pub approvals: Vec<(String, Value)>,
    /// By tag: each task once it had ended.
    pub tasks: BTreeMap<String, Value>,
    /// Reads that missed the write before them.
    pub stale_reads: Vec<String>,
}

impl Clients {
    /// Returns once it is told to stop, and all that was begun has ended.
    pub async fn work(&self, seed: u64) {
        let prompters = join_all(
            (0..PROMPTERS)
                .map(|number| self.prompt(number, StdRng::seed_from_u64(seed ^ number << 32))),
        );
        tokio::select! {
            _ = async { tokio::join!(prompters, self.submit_tasks(), self.submit_tasks()) } => {}
            () = self.approve() => {}
        }
    }

    async fn prompt(&self, number: u64, mut random: StdRng) {
        while !self.stopping.get() {
            let id = self
                .call("/api/v2/sessions:create", json!({"adapter": "quiet"}))
                .await
                .data()["id"]
                .take();
            let session = self.gateways[number as usize % 2].session(id.as_str().unwrap());
            let mut viewer = session.viewer(0).with_timeout(LONGEST_OUTAGE);
            self.told
                .borrow_mut()
                .viewed
                .insert(session.id.clone(), Vec::new());
            for _ in (0..ROUNDS_PER_SESSION).take_while(|_| !self.stopping.get()) {
                let turns = random.random_range(1..=2);
                for _ in 0..turns {
                    self.submit(&session, random.random_ratio(1, 4)).await;
                }
                if let Some(action) =
                    ["prompts:cancel", "session:stop"].get(random.random_range(..10_usize))
                {
                    tokio::time::sleep(PAUSE * random.random_range(0..4)).await;
                    self.call(&session.path(action), json!({})).await.data();
                }
                for _ in 0..turns {
                    let seen = viewer.until("turn.ended").await.lines;
                    self.told
                        .borrow_mut()
                        .viewed
                        .get_mut(&session.id)
                        .unwrap()
                        .extend(seen);
                }
            }
        }
    }

    async fn submit(&self, session: &Session, asks: bool) {
        let tag = new_tag();
        let ask = if asks { "ask edit" } else { "" };
        let burst = match &*self.burst_gate.borrow() {
            Some(gate) => format!("wait {gate}\n{}", BURST.repeat(3)),
            None => String::new(),
        };
        let script = format!(
            "{tag}\nremember {tag}\nrecall\n\
             sh echo {tag} >> notes; echo '|' $(cat notes) '|'\n\
             {burst}\n{ask}\ncount {COUNT} 50"
        );
        let turn = self
            .call(&session.path("prompts:submit"), Session::input(&script))
            .await
            .data()["turn_id"]
            .take();
        let read = self
            .call(&session.path("turns:get"), json!({"turn_id": turn}))
            .await;
        let mut told = self.told.borrow_mut();
        if read.code() != 0 {
            let stale = format!("turn {turn} of {}: {}", session.id, read.body);
            told.stale_reads.push(stale);
        }
        told.prompts
            .insert(tag, (session.id.clone(), turn.as_u64().unwrap()));
    }

    async fn approve(&self) {
        loop {
            let pending = self
                .call("/api/v2/interactions:listPending", json!({}))
                .await
                .data();
            for asked in pending["items"].as_array().unwrap() {
                let session = self.gateways[0].session(asked["sessionId"].as_str().unwrap());
                let approval = json!({"id": asked["id"], "decision": "approved"});
                let answer = self
                    .call(&session.path("interactions:respond"), approval)
                    .await;
                if answer.code() == 0 {
                    self.told
                        .borrow_mut()
                        .approvals
                        .push((session.id, asked["id"].clone()));
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn submit_tasks(&self) {
        while !self.stopping.get() {
            let tag = new_tag();
            let task = json!({"role": "worker", "text": format!("{tag}\ncount {COUNT} 50")});
            let id = self.call("/api/v2/tasks:submit", task).await.data()["id"].take();
            let began = std::time::Instant::now();
            let ended = loop {
                let task = self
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
            self.told.borrow_mut().tasks.insert(tag, ended);
        }
    }

    /// Repeats the request under one key, at either gateway, until it gets a real answer.
    async fn call(&self, path: &str, arg: Value) -> Answer {
        let key = new_tag();
        let began = std::time::Instant::now();
        loop {
            let gateway =
                self.gateways[rand::random_range(0..2)].with_header("idempotency-key", &key);
            match tokio::time::timeout(ONE_TRY, gateway.try_post(path, &arg)).await {
                Ok(Ok(answer)) if answer.status != 503 => return answer,
                last => assert!(
                    began.elapsed() < LONGEST_OUTAGE,
                    "{path} is never answered: {last:?}"
                ),
            }
            tokio::time::sleep(PAUSE).await;
        }
    }
}

fn new_tag() -> String {
    format!("tag{:016x}", rand::random::<u64>())
}
