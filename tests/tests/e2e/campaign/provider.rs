//! A provider of models on loopback, which keeps each call that it serves.

use std::sync::{Arc, Mutex};

use axum::{Router, extract::State, http::HeaderMap, response::IntoResponse};
use daybook_tests::prelude::*;
use tokio::{net::TcpListener, task::JoinHandle};

pub const REAL_KEY: &str = "the-real-key-of-the-campaign";
/// Sums of it are exact in binary.
pub const USD_PER_CALL: f64 = 0.25;
/// Output is free, so an answer can give its call's number as its output tokens.
pub const PRICES: &str = "[prices.small]\ninput = 250.0\noutput = 0.0";
const INPUT_TOKENS: u64 = 1_000;

pub struct Provider {
    pub address: String,
    calls: Arc<Mutex<Vec<ServedCall>>>,
    server: JoinHandle<()>,
}

#[derive(Clone)]
pub struct ServedCall {
    pub number: u64,
    /// That of the turn which made it.
    pub tag: String,
    pub key: String,
    /// What the agent could see: its environment, or the answer to its last call. It comes this
    /// way because the runner would mask a key in the agent's output.
    pub seen: String,
}

impl Provider {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let calls = Arc::default();
        let router = Router::new().fallback(serve).with_state(Arc::clone(&calls));
        Self {
            address: listener.local_addr().unwrap().to_string(),
            calls,
            server: tokio::spawn(async { axum::serve(listener, router).await.unwrap() }),
        }
    }

    pub fn calls(&self) -> Vec<ServedCall> {
        self.calls.lock().unwrap().clone()
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        self.server.abort();
    }
}

/// Like a careless server, it repeats the key in its answer.
async fn serve(
    State(calls): State<Arc<Mutex<Vec<ServedCall>>>>,
    headers: HeaderMap,
    _body: String,
) -> impl IntoResponse {
    let header = |name| match headers.get(name) {
        Some(value) => String::from_utf8_lossy(value.as_bytes()).into_owned(),
        None => String::new(),
    };
    let mut calls = calls.lock().unwrap();
    let number = calls.len() as u64 + 1;
    calls.push(ServedCall {
        number,
        tag: header("x-tag"),
        key: header("x-api-key"),
        seen: header("x-seen"),
    });
    let usage = json!({"input_tokens": INPUT_TOKENS, "output_tokens": number});
    let message = json!({"type": "message", "model": "small", "content": [], "usage": usage});
    let answer_headers = [
        ("content-type", "application/json".to_owned()),
        ("x-your-key", header("x-api-key")),
    ];
    (answer_headers, message.to_string())
}
