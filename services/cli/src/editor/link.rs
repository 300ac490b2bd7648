//! What is written to the editor, and the requests that it has yet to answer.

use std::{
    collections::HashMap,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use daybook_acp::message::{self, INTERNAL_ERROR};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::terminal;

#[derive(Default)]
pub struct Link {
    last_id: AtomicU64,
    open: Mutex<HashMap<u64, oneshot::Sender<Value>>>,
}

impl Link {
    /// Returns the request's id, and its result to come: null for an error.
    pub fn ask(&self, method: &str, params: &Value) -> (u64, oneshot::Receiver<Value>) {
        let (id, (sender, result)) = (
            self.last_id.fetch_add(1, Ordering::Relaxed),
            oneshot::channel(),
        );
        self.open().insert(id, sender);
        terminal::out(&message::request(id, method, params));
        (id, result)
    }

    pub fn withdraw(&self, id: u64) {
        if self.open().remove(&id).is_some() {
            notify("$/cancel_request", &json!({"requestId": id}));
        }
    }

    pub fn answered(&self, id: &str, result: Value) {
        if let Some(sender) = id.parse().ok().and_then(|id| self.open().remove(&id)) {
            sender.send(result).ok();
        }
    }

    fn open(&self) -> std::sync::MutexGuard<'_, HashMap<u64, oneshot::Sender<Value>>> {
        self.open.lock().expect("nothing panics under this lock")
    }
}

pub fn notify(method: &str, params: &impl serde::Serialize) {
    terminal::out(&message::notification(method, params));
}

/// A notification has no id, and gets no reply.
pub fn reply(id: Option<&str>, result: anyhow::Result<Value>) {
    match result {
        Ok(result) => id
            .iter()
            .for_each(|id| terminal::out(&message::reply(id, Ok(result.clone())))),
        Err(error) => refuse(id, INTERNAL_ERROR, &format!("{error:#}")),
    }
}

pub fn refuse(id: Option<&str>, code: i64, why: &str) {
    id.iter()
        .for_each(|id| terminal::out(&message::reply(id, Err((code, why)))));
}
