//! `demo`: an ACP agent with no model behind it. It streams, plans, asks for approval and lists the files, so that
//! all of Daybook can be tried without a key.

use std::{
    io::{self, Write},
    sync::mpsc::{self, Receiver},
    time::Duration,
};

use anyhow::Result;
use daybook_acp::message::{self, METHOD_NOT_FOUND};
use daybook_domain::limit;
use serde_json::{Value, json};

const WORD_TIME: Duration = Duration::from_millis(12);
const SESSION: &str = "demo";

struct Demo {
    messages: Receiver<Value>,
    cancelled: bool,
    turns: u64,
}

pub fn serve() -> Result<()> {
    let (sender, messages) = mpsc::sync_channel(16);
    std::thread::spawn(move || {
        let lines = io::stdin().lines().map_while(|line| line.ok());
        lines
            .filter_map(|line| serde_json::from_str(&line).ok())
            .try_for_each(|message| sender.send(message))
    });
    let mut demo = Demo {
        messages,
        cancelled: false,
        turns: 0,
    };
    while let Ok(request) = demo.messages.recv() {
        let result = match request["method"]
            .as_str()
            .filter(|_| !request["id"].is_null())
        {
            None => continue,
            Some("initialize") => Ok(json!({"protocolVersion": 1, "agentCapabilities": {}})),
            Some("session/new") => Ok(json!({"sessionId": SESSION})),
            Some("session/prompt") => {
                Ok(json!({"stopReason": demo.turn(&request["params"]["prompt"])?}))
            }
            Some(_) => Err((METHOD_NOT_FOUND, "the demo has no models or modes")),
        };
        send(&message::reply(&request["id"].to_string(), result))?;
    }
    Ok(())
}

impl Demo {
    /// Returns the stop reason.
    fn turn(&mut self, prompt: &Value) -> Result<&'static str> {
        (self.cancelled, self.turns) = (false, self.turns + 1);
        let texts = prompt
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|block| block["text"].as_str());
        let asked = texts
            .filter(|text| !text.starts_with("<daybook-"))
            .collect::<Vec<_>>()
            .join(" ");
        let plan = |status| json!({"sessionUpdate": "plan", "entries": [{"content": "List the files", "priority": "medium", "status": status}]});

        self.say(&format!(
            "I am Daybook's demo agent, with no model behind me. You said: \"{}\"\n\n",
            limit::first_chars(&asked, 200)
        ))?;
        if !self.cancelled {
            update(plan("in_progress"))?;
            let closing = match self.list_files()? {
                Some(count) => format!("There are {count} entries here."),
                None => "I was not allowed to list the files.".into(),
            };
            update(plan("completed"))?;
            self.say(&format!(
                "{closing} Every word of this demo is now an event in Postgres and on NATS.\n"
            ))?;
        }
        Ok(if self.cancelled {
            "cancelled"
        } else {
            "end_turn"
        })
    }

    /// Asks first. Returns how many there are, if it was allowed.
    fn list_files(&mut self) -> Result<Option<usize>> {
        let id = format!("ls-{}", self.turns);
        let call = json!({"sessionUpdate": "tool_call", "toolCallId": id, "title": "ls", "kind": "execute", "rawInput": {"command": "ls"}});
        update(call.clone())?;
        let options = json!([
            {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
            {"optionId": "reject", "name": "Reject", "kind": "reject_once"},
        ]);
        let ask = json!({"sessionId": SESSION, "toolCall": call, "options": options});
        send(&message::request(
            self.turns,
            "session/request_permission",
            &ask,
        ))?;
        let reply = loop {
            let message = self.messages.recv()?;
            self.cancelled |= message["method"] == "session/cancel";
            if message["method"].is_null() {
                break message;
            }
        };
        if reply["result"]["outcome"]["optionId"] != "allow" {
            update(
                json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "status": "failed"}),
            )?;
            return Ok(None);
        }
        let mut names: Vec<_> = std::fs::read_dir(".")?
            .flatten()
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .collect();
        names.sort();
        let content =
            json!([{"type": "content", "content": {"type": "text", "text": names.join("\n")}}]);
        update(
            json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "status": "completed", "content": content}),
        )?;
        Ok(Some(names.len()))
    }

    fn say(&mut self, text: &str) -> Result<()> {
        for word in text.split_inclusive(' ') {
            self.cancelled |= self
                .messages
                .recv_timeout(WORD_TIME)
                .is_ok_and(|message| message["method"] == "session/cancel");
            if self.cancelled {
                break;
            }
            update(
                json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": word}}),
            )?;
        }
        Ok(())
    }
}

fn update(update: Value) -> io::Result<()> {
    send(&message::notification(
        "session/update",
        &json!({"sessionId": SESSION, "update": update}),
    ))
}

fn send(line: &str) -> io::Result<()> {
    io::stdout().write_all(line.as_bytes())
}
