//! The steps of a turn. Each is a verb and the rest of its line, which is decoded if it is a JSON string. A line
//! that is no step does nothing, so plain words make an empty turn.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::Agent;

const MIB: usize = 1024 * 1024;

struct Turn<'a> {
    agent: &'a mut Agent,
    /// The prompt's id, until it is answered.
    prompt: Option<&'a Value>,
    result: Value,
    cancelled: bool,
}

impl Agent {
    pub fn turn(&mut self, id: &Value, params: &Value) -> Result<()> {
        let texts = params["prompt"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|block| block["text"].as_str());
        let mut turn = Turn {
            agent: self,
            prompt: Some(id),
            result: json!({"stopReason": "end_turn"}),
            cancelled: false,
        };
        for line in texts
            .filter(|text| !text.starts_with("<daybook-"))
            .flat_map(str::lines)
        {
            let (verb, rest) = line.split_once(' ').unwrap_or((line, ""));
            turn.step(
                verb,
                &serde_json::from_str(rest).unwrap_or_else(|_| rest.to_owned()),
            )?;
            turn.agent.out.flush()?;
            if turn.cancelled {
                turn.result["stopReason"] = json!("cancelled");
                break;
            }
        }
        turn.reply()
    }
}

impl Turn<'_> {
    fn step(&mut self, verb: &str, rest: &str) -> Result<()> {
        let number = |place: usize| {
            rest.split(' ')
                .nth(place)
                .and_then(|word| word.parse::<usize>().ok())
                .unwrap_or(0)
        };
        match verb {
            "say" => self.say(rest)?,
            "think" => self.agent.chunk("agent_thought_chunk", rest)?,
            // `count N PER_SECOND`: "0 1 2 ...", a chunk each. With no rate, flat out.
            "count" => self.paced(number(0), number(1), |turn, n| turn.say(&format!("{n} ")))?,
            // `stamps N PER_SECOND BYTES`: chunks that hold their number and the monotonic clock.
            "stamps" => self.paced(number(0), number(1), |turn, n| turn.say(&daybook_tests::stamp(n, number(2))))?,
            // `stamps-for MILLIS BYTES`: flat out, for that long.
"stamps-for" => {
    let end = Instant::now() + Duration::from_millis(number(0) as u64);
    (0..).take_while(|_| Instant::now() < end).try_for_each(|n| self.say(&daybook_tests::stamp(n, number(1))))?;
}
"tool-stamps" => self.paced(number(0), number(1), |turn, n| {
                let title = daybook_tests::stamp(n, number(2));
                turn.agent.update(format_args!(r#"{{"sessionUpdate":"tool_call_update","toolCallId":"t","title":"{title}"}}"#))
            })?,
            // `recite BYTES PER_SECOND TEXT`: the text, in chunks of that size.
"recite" => {
    let chunks: Vec<_> = rest.splitn(3, ' ').last().unwrap_or_default().as_bytes().chunks(number(0)).collect();
    self.paced(chunks.len(), number(1), |turn, n| turn.say(&String::from_utf8_lossy(chunks[n])))?;
}
"tool" => self.agent.update(json!({"sessionUpdate": "tool_call", "toolCallId": rest, "title": rest}))?,
            "update" => self.agent.update(rest)?,
            "big-text" => self.say(&"é".repeat(number(0) / 2))?,
            "big-update" => {
                let output = "x".repeat(number(0));
                self.agent.update(format_args!(r#"{{"sessionUpdate":"tool_call","toolCallId":"big","rawOutput":"{output}"}}"#))?;
            }
            "raw" => self.agent.out.write_all(rest.as_bytes())?,
            "bytes" => self.agent.out.write_all(&serde_json::from_str::<Vec<u8>>(rest)?)?,
            "endless" => loop {
                self.agent.out.write_all(&vec![b'x'; MIB])?;
            },
            "stderr" => eprintln!("{rest}"),
            "flood-stderr" => (0..number(0)).try_for_each(|_| std::io::stderr().write_all(&vec![b'e'; MIB]))?,
            // `ask KIND ID`: asks to run a tool of that kind, under that JSON-RPC id, and says the option chosen.
            "ask" => self.ask(rest)?,
            "question" => {
                let colour = json!({"type": "string", "title": "Colour", "enum": ["red", "blue"]});
                let schema = json!({"type": "object", "properties": {"colour": colour}, "required": ["colour"]});
                let form = json!({"sessionId": self.agent.session, "mode": "form", "message": "Which colour?", "requestedSchema": schema});
                let reply = self.request(json!(0), "elicitation/create", form)?;
                self.say(&reply["result"].to_string())?;
            }
            "request" => {
                let reply = self.request(json!(0), rest, json!({}))?;
                self.say(&reply["error"]["code"].to_string())?;
            }
            "sleep" => self.pause(Duration::from_millis(number(0) as u64)),
            // Until a file of this name is in the folder that `GATES` names.
            "wait" => {
                let gate = Path::new(&std::env::var("GATES")?).join(rest);
                while !self.cancelled && !gate.exists() {
                    self.pause(Duration::from_millis(10));
                }
            }
            "hang" => self.pause(Duration::from_hours(1)),
            "ignore-cancel" => std::thread::sleep(Duration::from_hours(1)),
            "sh" => {
                let ran = Command::new("sh").args(["-c", rest]).stdin(Stdio::null()).output()?;
                self.say(&String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()))?;
            }
            "remember" => {
                let memory = self.agent.memory();
                fs::create_dir_all(memory.parent().context("the memory has no folder")?)?;
                write!(fs::File::options().create(true).append(true).open(memory)?, "{rest}")?;
            }
            "recall" => self.say(&fs::read_to_string(self.agent.memory()).unwrap_or_default())?,
            "declare" => self.declare(rest)?,
            "tokens" => self.result["usage"] = json!({"inputTokens": number(0), "outputTokens": number(1)}),
            "cost" => self.agent.update(json!({"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": {"amount": rest.parse::<f64>()?, "currency": "USD"}}))?,
            "stop" => self.result["stopReason"] = json!(rest),
            "reply" => self.reply()?,
            "fail" => self.prompt.take().into_iter().try_for_each(|id| self.agent.reply(id, Err((-32603, "the model is down"))))?,
            "exit" => std::process::exit(number(0) as i32),
            _ => {}
        }
        Ok(())
    }

    fn say(&mut self, text: &str) -> Result<()> {
        self.agent.chunk("agent_message_chunk", text)
    }

    fn reply(&mut self) -> Result<()> {
        self.prompt
            .take()
            .into_iter()
            .try_for_each(|id| self.agent.reply(id, Ok(self.result.take())))
    }

    fn paced(
        &mut self,
        count: usize,
        per_second: usize,
        emit: impl Fn(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        let start = Instant::now();
        for n in 0..count {
            if per_second > 0 {
                self.pause(
                    Duration::from_secs_f64(n as f64 / per_second as f64)
                        .saturating_sub(start.elapsed()),
                );
            }
            if self.cancelled {
                break;
            }
            emit(self, n)?;
            if per_second > 0 {
                self.agent.out.flush()?;
            }
        }
        Ok(())
    }

    /// Ends early at a cancel, or at the end of input.
    fn pause(&mut self, time: Duration) {
        self.cancelled |= self.agent.incoming.recv_timeout(time)
            != Err(std::sync::mpsc::RecvTimeoutError::Timeout);
    }

    fn ask(&mut self, rest: &str) -> Result<()> {
        let (kind, id) = rest.split_once(' ').unwrap_or((rest, "0"));
        let call = json!({"toolCallId": format!("call-{kind}"), "title": format!("{kind} something"), "kind": kind, "rawInput": {"command": "make it"}});
        let options = ["allow_always", "allow_once", "reject_always", "reject_once"]
            .map(|kind| json!({"optionId": kind.replace('_', "-"), "name": kind.replace('_', " "), "kind": kind}));
        let ask = json!({"sessionId": self.agent.session, "toolCall": call, "options": options});
        let outcome =
            &self.request(serde_json::from_str(id)?, "session/request_permission", ask)?["result"]
                ["outcome"];
        // With `--quiet`, what it says is left to later steps.
        if crate::flag("--quiet") {
            return Ok(());
        }
        self.say(&format!(
            "[{}]",
            outcome["optionId"].as_str().unwrap_or("cancelled")
        ))
    }

    fn request(&mut self, id: Value, method: &str, params: Value) -> Result<Value> {
        self.agent
            .send(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))?;
        self.agent.out.flush()?;
        loop {
            let message = self.agent.incoming.recv()?;
            self.cancelled |= message["method"] == "session/cancel";
            if message["id"] == id && message["method"].is_null() {
                return Ok(message);
            }
        }
    }

    /// Calls the goal tool as a real agent would: through the MCP server that it was given.
    fn declare(&mut self, status: &str) -> Result<()> {
        let servers = self
            .agent
            .mcp_servers
            .as_array()
            .context("no MCP servers")?;
        let server = servers
            .iter()
            .find(|server| server["name"] == "daybook")
            .context("no goal server")?;
        let mut child = Command::new(server["command"].as_str().context("no command")?)
            .args(serde_json::from_value::<Vec<String>>(
                server["args"].clone(),
            )?)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (mut stdin, stdout) = child
            .stdin
            .take()
            .zip(child.stdout.take())
            .context("no pipes")?;
        let mut replies = BufReader::new(stdout).lines();
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "scripted", "version": "1"}});
        writeln!(
            stdin,
            "{}",
            json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})
        )?;
        replies.next();
        writeln!(
            stdin,
            "{}",
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"})
        )?;
        let call = json!({"name": "declare_goal", "arguments": {"status": status, "reason": "as scripted"}});
        writeln!(
            stdin,
            "{}",
            json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call})
        )?;
        replies.next();
        drop(stdin);
        Ok(child.wait().map(drop)?)
    }
}
