//! Collects every message that scripted agents receive. They send it to a Unix socket in a
//! folder that their adapter can read. An agent waits for a byte in reply before it acts, so
//! whatever it has acted on is here.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    sync::{Arc, Mutex},
};

use daybook_domain::{Json, text_of};
use serde_json::Value;

pub struct Journal {
    messages: Arc<Mutex<Vec<Value>>>,
}

impl Journal {
    pub fn start(socket: &Path) -> Self {
        let listener = UnixListener::bind(socket).unwrap();
        let journal = Self {
            messages: Arc::default(),
        };
        let messages = journal.messages.clone();
        std::thread::spawn(move || {
            for agent in listener.incoming().flatten() {
                let messages = messages.clone();
                std::thread::spawn(move || record(&agent, &messages));
            }
        });
        journal
    }

    /// In the order of arrival. The end of an agent's input shows as the method `EOF`.
    pub fn methods(&self) -> Vec<String> {
        let messages = self.messages.lock().unwrap();
        messages
            .iter()
            .filter_map(|message| message["method"].as_str().map(String::from))
            .collect()
    }

    pub fn params(&self, method: &str) -> Vec<Value> {
        let messages = self.messages.lock().unwrap();
        messages
            .iter()
            .filter(|message| message["method"] == method)
            .map(|message| message["params"].clone())
            .collect()
    }

    /// The answers to agents' own requests.
    pub fn results(&self) -> Vec<Value> {
        let messages = self.messages.lock().unwrap();
        messages
            .iter()
            .filter_map(|message| message.get("result").cloned())
            .collect()
    }

    /// Whether any message has this text.
    pub fn mention(&self, text: &str) -> bool {
        let messages = self.messages.lock().unwrap();
        messages
            .iter()
            .any(|message| message.to_string().contains(text))
    }

    /// The text of each prompt, its blocks one to a line.
    pub fn prompts(&self) -> Vec<String> {
        self.params("session/prompt")
            .iter()
            .map(|params| text_of(&Json::of(&params["prompt"])))
            .collect()
    }

    /// As [`Self::prompts`], once there are at least `count`.
    pub async fn await_prompts(&self, count: usize) -> Vec<String> {
        crate::eventually("prompts to arrive", async || {
            let prompts = self.prompts();
            (prompts.len() >= count).then_some(prompts)
        })
        .await
    }
}

fn record(mut agent: &UnixStream, messages: &Mutex<Vec<Value>>) {
    for line in BufReader::new(agent).lines().map_while(Result::ok) {
        if let Ok(message) = serde_json::from_str(&line) {
            messages.lock().unwrap().push(message);
        }
        agent.write_all(b".").ok();
    }
}
