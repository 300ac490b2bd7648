//! The approvals that a run asks for itself, beside those of its agent.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use daybook_domain::{Ask, Decision, Grant, Report, RequestNo};
use tokio::sync::Notify;

use crate::{registry::RunHandle, sync::lock, uplink::Outbox};

/// The agent's requests are numbered from 1, and never get this far.
const FIRST_REQUEST: RequestNo = RequestNo(1 << 32);
const MOST_OPEN: usize = 8;

pub struct Approvals {
    handle: Arc<RunHandle>,
    outbox: Outbox,
    state: Mutex<State>,
    settled: Notify,
}

#[derive(Default)]
struct State {
    granted: HashSet<Grant>,
    /// In this turn, so that a program that tries again does not ask again.
    declined: HashSet<Grant>,
    open: HashMap<Grant, RequestNo>,
    last_request: RequestNo,
    /// Each new request must list all that still await their answers.
    agents_open: Vec<RequestNo>,
}

impl Approvals {
    pub fn new(handle: Arc<RunHandle>, outbox: Outbox, granted: &[Grant]) -> Self {
        let state = State {
            granted: granted.iter().cloned().collect(),
            last_request: FIRST_REQUEST,
            ..State::default()
        };
        Self {
            handle,
            outbox,
            state: Mutex::new(state),
            settled: Notify::new(),
        }
    }

    pub fn is_granted(&self, grant: &Grant) -> bool {
        lock(&self.state).granted.contains(grant)
    }

    /// Returns whether it is approved. The request stays open if the caller gives up.
    pub async fn ask(&self, ask: Ask) -> bool {
        let Some(grant) = ask.grant.clone() else {
            return false;
        };
        let mut directives = self.handle.directive.subscribe();
        self.open(&grant, ask);
        loop {
            let settled = self.settled.notified();
            self.take_answers();
            if !lock(&self.state).open.contains_key(&grant) {
                return self.is_granted(&grant);
            }
            tokio::select! {
                () = settled => {}
                _ = directives.changed() => {}
            }
        }
    }

    pub fn open_requests(&self) -> Vec<RequestNo> {
        lock(&self.state).open.values().copied().collect()
    }

    pub fn note_agents_requests(&self, open: impl Iterator<Item = RequestNo>) {
        lock(&self.state).agents_open = open.collect();
    }

    /// From the newest directive.
    pub fn take_answers(&self) {
        let newest = self.handle.directive.borrow();
        let Some(message) = &*newest else { return };
        let mut state = lock(&self.state);
        for (grant, request) in state.open.clone() {
            let Some(answer) = message.directive.answers.get(&request) else {
                continue;
            };
            state.open.remove(&grant);
            match answer.decision {
                Decision::Approved => state.granted.insert(grant),
                Decision::Rejected | Decision::Cancelled => state.declined.insert(grant),
            };
            self.settled.notify_waiters();
        }
    }

    /// The end of a turn closes every request, and its directive shows no answer to them.
    pub fn end_turn(&self) {
        let mut state = lock(&self.state);
        state.declined.clear();
        state.agents_open.clear();
        for (_, request) in state.open.drain() {
            // It may have been reported just after that end.
            self.outbox.push(Report::Withdrawn(request));
        }
        self.settled.notify_waiters();
    }

    fn open(&self, grant: &Grant, ask: Ask) {
        let mut state = lock(&self.state);
        let is_known = state.granted.contains(grant)
            || state.declined.contains(grant)
            || state.open.contains_key(grant);
        if is_known || state.open.len() == MOST_OPEN {
            return;
        }
        let request = state.last_request.next();
        state.last_request = request;
        let outstanding = state
            .open
            .values()
            .chain(&state.agents_open)
            .copied()
            .collect();
        state.open.insert(grant.clone(), request);
        self.outbox.push(Report::Asked {
            request,
            outstanding,
            ask,
        });
    }
}
