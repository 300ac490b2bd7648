//! `demo`: an ACP agent with no model behind it. It streams, plans, asks for approval and lists the
//! files, so that all of Daybook can be tried without a key.

use std::{
    collections::VecDeque,
    io::{self, Write},
    sync::mpsc::{self, Receiver, SyncSender},
    time::Duration,
};

use anyhow::Result;
use daybook_acp::{
    message::{self, METHOD_NOT_FOUND},
    parse_or_null,
};
use daybook_domain::{limit, text_block};
use serde_json::{Value, json};

const WORD_TIME: Duration = Duration::from_millis(12);
const SESSION: &str = "demo";

struct Demo {
    messages: Receiver<Value>,
    /// Those that came in the middle of a turn.
    waiting_prompts: VecDeque<Value>,
    cancelled: bool,
    turns: u64,
}

pub fn serve() -> Result<()> {
    let (sender, messages) = mpsc::sync_channel(16);
    std::thread::spawn(move || read_messages(&sender));
    let mut demo = Demo {
        messages,
        waiting_prompts: VecDeque::new(),
        cancelled: false,
        turns: 0,
    };
    while let Some(message) = demo.next_message() {
        if message["method"] == "session/prompt" {
            let result = json!({"stopReason": demo.turn(&message["params"]["prompt"])?});
            send(&message::reply(&message["id"].to_string(), &result))?;
        } else {
            answer(&message)?;
        }
    }
    Ok(())
}

/// Answers any request but a prompt.
fn answer(message: &Value) -> io::Result<()> {
    let Some(method) = message["method"].as_str() else {
        return Ok(());
    };
    if message["id"].is_null() {
        return Ok(());
    }
    let id = message["id"].to_string();
    send(&match method {
        "initialize" => {
            message::reply(&id, &json!({"protocolVersion": 1, "agentCapabilities": {}}))
        }
        "session/new" => message::reply(&id, &json!({"sessionId": SESSION})),
        _ => message::error_reply(&id, METHOD_NOT_FOUND, "the demo has no models or modes"),
    })
}

/// On its own thread, so that a cancel is seen in the middle of a turn.
fn read_messages(sender: &SyncSender<Value>) {
    for line in io::stdin().lines() {
        let Ok(line) = line else { return };
        if sender.send(parse_or_null(&line)).is_err() {
            return;
        }
    }
}

impl Demo {
    /// Returns the stop reason.
    fn turn(&mut self, prompt: &Value) -> Result<&'static str> {
        self.cancelled = false;
        self.turns += 1;
        self.say(&format!(
            "I am Daybook's demo agent, with no model behind me. You said: \"{}\"\n\n",
            limit::first_chars(&persons_text(prompt), 200)
        ))?;
        if !self.cancelled {
            update_plan("in_progress")?;
            let closing = match self.list_files()? {
                Some(count) => format!("There are {count} entries here."),
                None => "I was not allowed to list the files.".into(),
            };
            update_plan("completed")?;
            self.say(&format!(
                "{closing} Every word of this demo is now an event in Postgres and on NATS.\n"
            ))?;
        }
        if self.cancelled {
            Ok("cancelled")
        } else {
            Ok("end_turn")
        }
    }

    /// Asks first. Returns how many there are, if it was allowed.
    fn list_files(&mut self) -> Result<Option<usize>> {
        let id = format!("ls-{}", self.turns);
        let call = json!({
            "sessionUpdate": "tool_call",
            "toolCallId": id,
            "title": "ls",
            "kind": "execute",
            "rawInput": {"command": "ls"},
        });
        update(&call)?;
        if !self.ask_permission(&call)? {
            update(&json!({
                "sessionUpdate": "tool_call_update",
                "toolCallId": id,
                "status": "failed",
            }))?;
            return Ok(None);
        }
        let mut names = Vec::new();
        for entry in std::fs::read_dir(".")?.flatten() {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
        names.sort();
        update(&json!({
            "sessionUpdate": "tool_call_update",
            "toolCallId": id,
            "status": "completed",
            "content": [{"type": "content", "content": text_block(&names.join("\n"))}],
        }))?;
        Ok(Some(names.len()))
    }

    fn ask_permission(&mut self, call: &Value) -> Result<bool> {
        let params = json!({
            "sessionId": SESSION,
            "toolCall": call,
            "options": [
                {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
                {"optionId": "reject", "name": "Reject", "kind": "reject_once"},
            ],
        });
        send(&message::request(
            self.turns,
            "session/request_permission",
            &params,
        ))?;
        loop {
            let message = self.messages.recv()?;
            if message["method"].is_null() && message["id"] == self.turns {
                return Ok(message["result"]["outcome"]["optionId"] == "allow");
            }
            self.handle_in_turn(message)?;
        }
    }

    fn say(&mut self, text: &str) -> Result<()> {
        for word in text.split_inclusive(' ') {
            if let Ok(message) = self.messages.recv_timeout(WORD_TIME) {
                self.handle_in_turn(message)?;
            }
            if self.cancelled {
                break;
            }
            update(&json!({"sessionUpdate": "agent_message_chunk", "content": text_block(word)}))?;
        }
        Ok(())
    }

    fn next_message(&mut self) -> Option<Value> {
        let waiting = self.waiting_prompts.pop_front();
        waiting.or_else(|| self.messages.recv().ok())
    }

    fn handle_in_turn(&mut self, message: Value) -> io::Result<()> {
        match message["method"].as_str() {
            Some("session/cancel") => self.cancelled = true,
            Some("session/prompt") => self.waiting_prompts.push_back(message),
            _ => answer(&message)?,
        }
        Ok(())
    }
}

/// The prompt's text, without the blocks that Daybook adds to it.
fn persons_text(prompt: &Value) -> String {
    let Some(blocks) = prompt.as_array() else {
        return String::new();
    };
    let texts: Vec<_> = blocks
        .iter()
        .filter_map(|block| block["text"].as_str())
        .filter(|text| !text.starts_with("<daybook-"))
        .collect();
    texts.join(" ")
}

fn update_plan(status: &str) -> io::Result<()> {
    update(&json!({
        "sessionUpdate": "plan",
        "entries": [{"content": "List the files", "priority": "medium", "status": status}],
    }))
}

fn update(update: &Value) -> io::Result<()> {
    let params = json!({"sessionId": SESSION, "update": update});
    send(&message::notification("session/update", &params))
}

fn send(line: &str) -> io::Result<()> {
    io::stdout().write_all(line.as_bytes())
}
