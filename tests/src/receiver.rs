//! An endpoint for webhooks, which keeps what it is sent and answers as a test says.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode, header},
};
use serde_json::Value;
use tokio::{net::TcpListener, task::JoinHandle};

use crate::{Events, eventually};

pub struct Receiver {
    /// As a tenant's `network.allow` has it.
    pub address: String,
    pub url: String,
    shared: Arc<Shared>,
    server: JoinHandle<()>,
}

#[derive(Clone, Debug)]
pub struct Posted {
    pub headers: HeaderMap,
    pub body: String,
    /// What it was answered with. 0 for never.
    pub status: u16,
}

type Judge = Box<dyn Fn(&str) -> u16 + Send>;

struct Shared {
    posts: Mutex<Vec<Posted>>,
    judge: Mutex<Judge>,
}

impl Receiver {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let shared = Arc::new(Shared {
            posts: Mutex::default(),
            judge: Mutex::new(Box::new(|_| 204)),
        });
        let router = Router::new().fallback(receive).with_state(shared.clone());
        Self {
            url: format!("http://{address}/hook"),
            address,
            shared,
            server: tokio::spawn(async { axum::serve(listener, router).await.unwrap() }),
        }
    }

    /// `judge` gives the status for a body, or 0 for no answer. A redirect leads back here.
    pub fn answer(&self, judge: impl Fn(&str) -> u16 + Send + 'static) {
        *self.shared.judge.lock().unwrap() = Box::new(judge);
    }

    pub fn posts(&self) -> Vec<Posted> {
        self.shared.posts.lock().unwrap().clone()
    }

    pub async fn until_posts(&self, count: usize) -> Vec<Posted> {
        let enough = async || Some(self.posts()).filter(|posts| posts.len() >= count);
        eventually(&format!("{count} posts"), enough).await
    }

    /// Those of one log that it has accepted, as they came.
    pub fn events_of(&self, log: &str) -> Events {
        let mut events = Events::default();
        let id = format!(r#""id":"{log}:"#);
        for post in self.posts() {
            if (200..300).contains(&post.status) && post.body.contains(&id) {
                events.add(&post.body);
            }
        }
        events
    }
}

impl Posted {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn receive(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, [(header::HeaderName, &'static str); 1]) {
    let status = shared.judge.lock().unwrap()(&body);
    shared.posts.lock().unwrap().push(Posted {
        headers,
        body,
        status,
    });
    match StatusCode::from_u16(status) {
        Ok(status) => (status, [(header::LOCATION, "/elsewhere")]),
        Err(_) => std::future::pending().await,
    }
}
