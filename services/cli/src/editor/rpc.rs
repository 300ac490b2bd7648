//! JSON-RPC to the editor on stdout: notifications, replies, and requests that await its answer.

use std::{
    collections::HashMap,
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicU64, Ordering},
    },
};

use agent_client_protocol_schema::v1::{CancelRequestNotification, PROTOCOL_LEVEL_METHOD_NAMES};
use daybook_acp::message::{self, INTERNAL_ERROR, METHOD_NOT_FOUND};
use daybook_domain::Json;
use serde::Serialize;
use tokio::sync::oneshot;

use crate::terminal;

/// Replies to one message of the editor's. It does nothing for a notification, which has no id.
#[derive(Clone, Default)]
pub struct Responder {
    /// The request's id as JSON, whatever its type.
    pub id: Option<String>,
}

/// Our requests that the editor has yet to answer.
#[derive(Default)]
pub struct Requests {
    next_id: AtomicU64,
    pending: Mutex<HashMap<u64, oneshot::Sender<Json>>>,
}

pub struct SentRequest {
    pub id: u64,
    /// It closes without a result if the editor answers with an error, or the request is cancelled.
    pub result: oneshot::Receiver<Json>,
}

pub fn notify(method: &str, params: &impl Serialize) {
    terminal::out(&message::notification(method, params));
}

impl Responder {
    pub fn reply(self, result: &impl Serialize) {
        if let Some(id) = self.id {
            terminal::out(&message::reply(&id, result));
        }
    }

    pub fn answer(self, result: anyhow::Result<impl Serialize>) {
        match result {
            Ok(result) => self.reply(&result),
            Err(error) => self.fail(&error),
        }
    }

    pub fn fail(self, error: &anyhow::Error) {
        self.send_error(INTERNAL_ERROR, &format!("{error:#}"));
    }

    pub fn method_not_found(self) {
        self.send_error(METHOD_NOT_FOUND, "Method not found");
    }

    fn send_error(self, code: i64, text: &str) {
        if let Some(id) = self.id {
            terminal::out(&message::error_reply(&id, code, text));
        }
    }
}

impl Requests {
    pub fn send(&self, method: &str, params: &impl Serialize) -> SentRequest {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, result) = oneshot::channel();
        self.pending().insert(id, sender);
        terminal::out(&message::request(id, method, params));
        SentRequest { id, result }
    }

    /// Does nothing if the editor has answered already.
    pub fn cancel(&self, id: u64) {
        if self.pending().remove(&id).is_some() {
            let cancel = CancelRequestNotification::new(id.cast_signed());
            notify(PROTOCOL_LEVEL_METHOD_NAMES.cancel_request, &cancel);
        }
    }

    /// Takes the editor's reply. One that is an error has no result.
    pub fn complete(&self, id: u64, result: Option<Json>) {
        if let Some(sender) = self.pending().remove(&id)
            && let Some(result) = result
        {
            sender.send(result).ok();
        }
    }

    fn pending(&self) -> MutexGuard<'_, HashMap<u64, oneshot::Sender<Json>>> {
        self.pending.lock().expect("nothing panics under this lock")
    }
}
