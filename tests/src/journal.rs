//! Collects every message that scripted agents receive. They send it over loopback, which every sandbox leaves open.
//! An agent waits for a byte in reply before it acts, so whatever it has acted on is here.

use std::{
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener},
    sync::{Arc, Mutex},
};

use serde_json::Value;

pub struct Journal {
    pub address: SocketAddr,
    heard: Arc<Mutex<Vec<Value>>>,
}

impl Journal {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let journal = Self {
            address: listener.local_addr().unwrap(),
            heard: Arc::default(),
        };
        let heard = journal.heard.clone();
        std::thread::spawn(move || {
            for agent in listener.incoming().flatten() {
                let heard = heard.clone();
                std::thread::spawn(move || {
                    for line in BufReader::new(&agent).lines().map_while(Result::ok) {
                        heard.lock().unwrap().extend(serde_json::from_str(&line));
                        (&agent).write_all(b".").ok();
                    }
                });
            }
        });
        journal
    }

    /// In the order of arrival. The end of an agent's input shows as the method `EOF`.
    pub fn methods(&self) -> Vec<String> {
        self.heard
            .lock()
            .unwrap()
            .iter()
            .filter_map(|message| message["method"].as_str().map(String::from))
            .collect()
    }

    pub fn params(&self, method: &str) -> Vec<Value> {
        let heard = self.heard.lock().unwrap();
        heard
            .iter()
            .filter(|message| message["method"] == method)
            .map(|message| message["params"].clone())
            .collect()
    }

    /// The text of each prompt, its blocks one to a line.
    pub fn prompts(&self) -> Vec<String> {
        let text =
            |params: Value| daybook_domain::text_of(&daybook_domain::Json::of(&params["prompt"]));
        self.params("session/prompt")
            .into_iter()
            .map(text)
            .collect()
    }

    /// As [`Self::prompts`], once there are at least `count`.
    pub async fn await_prompts(&self, count: usize) -> Vec<String> {
        crate::eventually("prompts to arrive", async || {
            Some(self.prompts()).filter(|prompts| prompts.len() >= count)
        })
        .await
    }
}
