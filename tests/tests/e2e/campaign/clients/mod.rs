//! Clients that work through every fault, and note all that they are told.

mod admin;
mod approver;
mod prompter;
mod tasks;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    time::Duration,
};

use daybook_tests::prelude::*;
use futures::future::join_all;

pub use self::admin::{AUDITED_ROLE, Change};
use super::script::new_tag;

const PROMPTERS: u64 = 8;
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
    /// By tag: each prompt and steer that was accepted.
    pub prompts: BTreeMap<String, Accepted>,
    /// By id: each session that was created or forked.
    pub sessions: BTreeMap<String, ToldOfSession>,
    /// Each session and interaction whose approval was accepted.
    pub approvals: Vec<(String, Value)>,
    /// By tag: each task once it had ended.
    pub tasks: BTreeMap<String, Value>,
    /// Each change of access or configuration that was accepted.
    pub changes: Vec<Change>,
    /// Reads that missed the write before them.
    pub stale_reads: Vec<String>,
}

pub struct Accepted {
    pub session: String,
    pub turn: u64,
}

#[derive(Default)]
pub struct ToldOfSession {
    /// The events that its viewer got.
    pub viewed: Vec<String>,
    /// As `session.forked` should have it.
    pub forked_from: Option<Value>,
    /// The turn that each rewind went back to.
    pub rewinds: Vec<u64>,
}

impl Clients {
    /// Returns once it is told to stop, and all that was begun has ended.
    pub async fn work(&self, seed: u64) {
        let prompters = join_all((0..PROMPTERS).map(|number| prompter::work(self, seed, number)));
        let workers = async {
            tokio::join!(
                prompters,
                tasks::work(self),
                tasks::work(self),
                admin::work(self)
            )
        };
        tokio::select! {
            _ = workers => {}
            () = approver::work(self) => {}
        }
    }

    async fn call(&self, path: &str, arg: Value) -> Answer {
        self.call_under(&new_tag(), path, &arg).await
    }

    /// Repeats the request under one key, until it gets a real answer.
    async fn call_under(&self, key: &str, path: &str, arg: &Value) -> Answer {
        let began = std::time::Instant::now();
        loop {
            match self.try_once(key, path, arg).await {
                Ok(answer) => return answer,
                Err(last) => assert!(
                    began.elapsed() < LONGEST_OUTAGE,
                    "{path} is never answered: {last}"
                ),
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// At either gateway. After an error, the request may or may not have had its effect.
    async fn try_once(&self, key: &str, path: &str, arg: &Value) -> Result<Answer, String> {
        let gateway = self.gateways[rand::random_range(0..2)].with_header("idempotency-key", key);
        match tokio::time::timeout(ONE_TRY, gateway.try_post(path, arg)).await {
            Ok(Ok(answer)) if answer.status != 503 => Ok(answer),
            failed => Err(format!("{failed:?}")),
        }
    }
}
