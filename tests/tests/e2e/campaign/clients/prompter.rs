//! A client that works in one session after another. It prompts, steers, cancels, stops, rewinds
//! and forks, raises the cap when that is reached, and follows the stream.

use std::collections::HashSet;

use daybook_tests::prelude::*;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::{Accepted, Change, Clients, LONGEST_OUTAGE, PAUSE, ToldOfSession};
use crate::campaign::{
    cluster::ADAPTER,
    provider::USD_PER_CALL,
    script::{Script, new_tag},
};

const ROUNDS_PER_SESSION: u32 = 8;
const CAP_IS_REACHED: u64 = 42902;

/// One session's client.
struct Prompter<'a> {
    clients: &'a Clients,
    random: &'a mut StdRng,
    session: Session,
    viewer: Viewer,
    max_usd: f64,
    ended: HashSet<u64>,
    /// The turns that can be gone back to.
    saved: Vec<u64>,
}

pub async fn work(clients: &Clients, seed: u64, number: u64) {
    let mut random = StdRng::seed_from_u64(seed ^ number << 32);
    let gateway = &clients.gateways[number as usize % 2];
    let mut fork = None;
    while !clients.stopping.get() {
        let view = match fork.take() {
            Some(view) => view,
            None => create(clients, some_usd(&mut random)).await,
        };
        let session = gateway.session(view["id"].as_str().unwrap());
        let mut prompter = Prompter {
            clients,
            random: &mut random,
            viewer: session.viewer(0).with_timeout(LONGEST_OUTAGE),
            session,
            max_usd: view["maxUsd"].as_f64().unwrap(),
            ended: HashSet::new(),
            saved: Vec::from_iter(view["forkedFrom"]["turn_id"].as_u64()),
        };
        fork = prompter.work().await;
    }
}

async fn create(clients: &Clients, max_usd: f64) -> Value {
    let new = json!({"adapter": ADAPTER, "maxUsd": max_usd});
    let view = clients.call("/api/v2/sessions:create", new).await.data();
    let id = view["id"].as_str().unwrap().into();
    let mut told = clients.told.borrow_mut();
    told.sessions.insert(id, ToldOfSession::default());
    view
}

/// Enough for a few turns. An odd number of calls ends in the middle of one.
fn some_usd(random: &mut StdRng) -> f64 {
    USD_PER_CALL * f64::from(random.random_range(3..16))
}

impl Prompter<'_> {
    /// Returns the fork to go on in, if it has made one.
    async fn work(&mut self) -> Option<Value> {
        for _ in 0..ROUNDS_PER_SESSION {
            if self.clients.stopping.get() {
                break;
            }
            self.play_round().await;
            if let Some(&turn) = self.saved.choose(self.random) {
                match self.random.random_range(0..10) {
                    0 => return Some(self.fork(turn).await),
                    1 | 2 => self.rewind(turn).await,
                    _ => {}
                }
            }
        }
        None
    }

    /// Leaves the session idle.
    async fn play_round(&mut self) {
        let mut turns = Vec::new();
        for _ in 0..self.random.random_range(1..=2) {
            turns.push(self.submit("queue").await);
        }
        let steers = self.random.random_ratio(1, 3);
        if steers {
            self.pause().await;
            turns.push(self.submit("steer").await);
        }
        let interruptions = ["prompts:cancel", "session:stop"];
        if let Some(action) = interruptions.get(self.random.random_range(..10_usize)) {
            self.pause().await;
            self.call(action, json!({})).await.data();
        }
        while !turns.iter().all(|turn| self.ended.contains(turn)) {
            self.view_next_end().await;
        }
        // A steer that came too late is one more turn.
        while steers && self.call("session:read", json!({})).await.data()["status"] != "idle" {
            self.view_next_end().await;
        }
    }

    /// Returns the turn.
    async fn submit(&mut self, if_busy: &str) -> u64 {
        let script = Script {
            tag: new_tag(),
            asks: self.random.random_ratio(1, 4),
            takes_late_steers: self.random.random_ratio(1, 2),
            burst_gate: self.clients.burst_gate.borrow().clone(),
        };
        let mut prompt = Session::input(&script.text());
        prompt["ifBusy"] = if_busy.into();
        let path = self.session.path("prompts:submit");
        let turn = loop {
            // The key stays, since an earlier try may still be on its way.
            let answer = self.clients.call_under(&script.tag, &path, &prompt).await;
            if answer.code() != CAP_IS_REACHED {
                break answer.data()["turn_id"].as_u64().unwrap();
            }
            self.raise_cap().await;
        };
        let read = self.call("turns:get", json!({"turn_id": turn})).await;
        let session = self.session.id.clone();
        let mut told = self.clients.told.borrow_mut();
        if read.code() != 0 {
            let stale = format!("turn {turn} of {session}: {}", read.body);
            told.stale_reads.push(stale);
        }
        told.prompts.insert(script.tag, Accepted { session, turn });
        turn
    }

    async fn raise_cap(&mut self) {
        self.max_usd += some_usd(self.random);
        let cap = json!({"maxUsd": self.max_usd});
        self.call("session:configure", cap).await.data();
        let change = Change::of_cap(&self.session.id, self.max_usd);
        self.clients.told.borrow_mut().changes.push(change);
    }

    async fn rewind(&self, turn: u64) {
        let to = json!({"turn_id": turn});
        self.call("session:rewind", to).await.data();
        self.note(|told| told.rewinds.push(turn));
    }

    async fn fork(&self, turn: u64) -> Value {
        let at = json!({"turn_id": turn});
        let view = self.call("session:fork", at).await.data();
        let fork = ToldOfSession {
            forked_from: Some(json!({"sessionId": self.session.id, "turn_id": turn})),
            ..ToldOfSession::default()
        };
        let id = view["id"].as_str().unwrap().into();
        self.clients.told.borrow_mut().sessions.insert(id, fork);
        view
    }

    async fn view_next_end(&mut self) {
        let seen = self.viewer.until("turn.ended").await;
        let ended = seen.last();
        let turn = ended["turn_id"].as_u64().unwrap();
        self.ended.insert(turn);
        // One that has spoken has reached its agent, whatever became of it.
        let has_spoken = ended["finalText"]
            .as_str()
            .is_some_and(|text| !text.is_empty());
        if ended["saved"] == true && has_spoken {
            self.saved.push(turn);
        }
        self.note(|told| told.viewed.extend(seen.lines));
    }

    /// For up to the length of a turn.
    async fn pause(&mut self) {
        tokio::time::sleep(PAUSE * self.random.random_range(0..5)).await;
    }

    async fn call(&self, action: &str, arg: Value) -> Answer {
        self.clients.call(&self.session.path(action), arg).await
    }

    fn note(&self, change: impl FnOnce(&mut ToldOfSession)) {
        let mut told = self.clients.told.borrow_mut();
        change(told.sessions.get_mut(&self.session.id).unwrap());
    }
}
