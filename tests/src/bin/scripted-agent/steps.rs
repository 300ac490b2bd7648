//! The steps of a turn. Each is a verb and the rest of its line, which is decoded if it is a JSON
//! string. A line that is no step does nothing, so plain words make an empty turn.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    path::Path,
    process::{Command, Stdio},
    sync::mpsc::RecvTimeoutError,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use daybook_tests::stamp;
use serde_json::{Value, json};

use crate::{Agent, Reply, flag, refuse};

const MIB: usize = 1024 * 1024;

struct Turn<'a> {
    agent: &'a mut Agent,
    /// The prompt's id, until it is answered.
    prompt_id: Option<&'a Value>,
    result: Value,
    cancelled: bool,
}

impl Agent {
    pub fn turn(&mut self, id: &Value, params: &Value) -> Result<()> {
        let mut turn = Turn {
            agent: self,
            prompt_id: Some(id),
            result: json!({"stopReason": "end_turn"}),
            cancelled: false,
        };
        for line in script_of(params) {
            let (verb, rest) = line.split_once(' ').unwrap_or((line, ""));
            let rest: String = serde_json::from_str(rest).unwrap_or_else(|_| rest.to_owned());
            turn.step(verb, &rest)?;
            turn.agent.out.flush()?;
            if turn.cancelled {
                turn.result["stopReason"] = json!("cancelled");
                break;
            }
        }
        turn.finish()
    }
}

/// The lines of a prompt's text, without the blocks that Daybook adds, such as a transcript.
fn script_of(params: &Value) -> Vec<&str> {
    let Some(blocks) = params["prompt"].as_array() else {
        return Vec::new();
    };
    blocks
        .iter()
        .filter_map(|block| block["text"].as_str())
        .filter(|text| !text.starts_with("<daybook-"))
        .flat_map(str::lines)
        .collect()
}

/// The first words of a step's arguments, as numbers. One that is missing is 0.
fn numbers<const N: usize>(arguments: &str) -> [usize; N] {
    let mut numbers = [0; N];
    for (number, word) in numbers.iter_mut().zip(arguments.split(' ')) {
        *number = word.parse().unwrap_or(0);
    }
    numbers
}

impl Turn<'_> {
    fn step(&mut self, verb: &str, rest: &str) -> Result<()> {
        let [number] = numbers(rest);
        match verb {
            // Text.
            "say" => self.say(rest)?,
            "think" => self.agent.chunk("agent_thought_chunk", rest)?,
            "count" => self.count(rest)?,
            "stamps" => self.stamps(rest)?,
            "stamps-for" => self.stamps_for(rest)?,
            "recite" => self.recite(rest)?,
            "big-text" => self.say(&"é".repeat(number / 2))?,

            // Other updates.
            "tool" => self.call_tool(rest)?,
            "tool-stamps" => self.tool_stamps(rest)?,
            "big-update" => self.big_update(number)?,
            "update" => self.agent.update(rest)?,
            "cost" => self.report_cost(rest.parse()?)?,
            "tokens" => {
                let [input, output] = numbers(rest);
                self.result["usage"] = json!({"inputTokens": input, "outputTokens": output});
            }
            "cached" => self.result["usage"]["cachedReadTokens"] = json!(rest.parse::<u64>()?),

            // Output that is not ACP.
            "raw" => self.agent.out.write_all(rest.as_bytes())?,
            "bytes" => {
                let bytes: Vec<u8> = serde_json::from_str(rest)?;
                self.agent.out.write_all(&bytes)?;
            }
            "endless" => loop {
                self.agent.out.write_all(&vec![b'x'; MIB])?;
            },
            "stderr" => eprintln!("{rest}"),
            "flood-stderr" => {
                for _ in 0..number {
                    io::stderr().write_all(&vec![b'e'; MIB])?;
                }
            }

            // Requests to the host.
            "ask" => self.ask_permission(rest)?,
            "ask-for" => self.ask_for(json!(0), &serde_json::from_str(rest)?)?,
            "question" => self.ask_question()?,
            "drain" => {
                let reply = self.request(json!(0), "craft/drainMidTurnQueue", json!({}))?;
                if !flag("--quiet") {
                    self.say(&reply["result"]["messages"].to_string())?;
                }
            }
            "request" => {
                let reply = self.request(json!(0), rest, json!({}))?;
                self.say(&reply["error"]["code"].to_string())?;
            }
            "declare" => self.declare_goal(rest)?,

            // Waiting.
            "sleep" => self.pause(Duration::from_millis(number as u64)),
            "wait" => self.wait_for_gate(rest)?,
            "steered" => self.wait_for_steer()?,
            "hang" => self.pause(Duration::from_hours(1)),
            "ignore-cancel" => std::thread::sleep(Duration::from_hours(1)),

            // Files.
            "sh" => self.run_shell(rest)?,
            "remember" => self.remember(rest)?,
            "recall" => self.say(&fs::read_to_string(self.agent.memory()).unwrap_or_default())?,

            // Endings.
            "stop" => self.result["stopReason"] = json!(rest),
            "reply" => self.finish()?,
            "fail" => self.answer_prompt(refuse(-32603, "the model is down"))?,
            "fail-401" => self.answer_prompt(refuse(-32603, "Internal error: 401 bad key"))?,
            "exit" => std::process::exit(number as i32),
            _ => {}
        }
        Ok(())
    }

    fn say(&mut self, text: &str) -> Result<()> {
        self.agent.chunk("agent_message_chunk", text)
    }

    /// `count N PER_SECOND`: says "0 1 2 ...", a number to a chunk.
    fn count(&mut self, arguments: &str) -> Result<()> {
        let [count, per_second] = numbers(arguments);
        self.paced(count, per_second, |turn, n| turn.say(&format!("{n} ")))
    }

    /// `stamps N PER_SECOND BYTES`: says chunks that hold their number and the monotonic clock.
    fn stamps(&mut self, arguments: &str) -> Result<()> {
        let [count, per_second, bytes] = numbers(arguments);
        self.paced(count, per_second, |turn, n| turn.say(&stamp(n, bytes)))
    }

    /// `stamps-for MILLIS BYTES`: says stamps at full speed, for that long.
    fn stamps_for(&mut self, arguments: &str) -> Result<()> {
        let [millis, bytes] = numbers(arguments);
        let end = Instant::now() + Duration::from_millis(millis as u64);
        let mut n = 0;
        while Instant::now() < end {
            self.say(&stamp(n, bytes))?;
            n += 1;
        }
        Ok(())
    }

    /// `recite BYTES PER_SECOND TEXT`: says the text, in chunks of that size.
    fn recite(&mut self, arguments: &str) -> Result<()> {
        let [bytes, per_second] = numbers(arguments);
        let text = arguments.splitn(3, ' ').last().unwrap_or_default();
        let chunks: Vec<_> = text.as_bytes().chunks(bytes).collect();
        self.paced(chunks.len(), per_second, |turn, n| {
            turn.say(&String::from_utf8_lossy(chunks[n]))
        })
    }

    /// `tool NAME`: opens a tool call, and never finishes it.
    fn call_tool(&mut self, name: &str) -> Result<()> {
        let call = json!({"sessionUpdate": "tool_call", "toolCallId": name, "title": name});
        self.agent.update(call)
    }

    /// `tool-stamps N PER_SECOND BYTES`: as `stamps`, in the titles of tool updates.
    fn tool_stamps(&mut self, arguments: &str) -> Result<()> {
        let [count, per_second, bytes] = numbers(arguments);
        self.paced(count, per_second, |turn, n| {
            let title = stamp(n, bytes);
            turn.agent.update(format_args!(
                r#"{{"sessionUpdate":"tool_call_update","toolCallId":"t","title":"{title}"}}"#
            ))
        })
    }

    /// `big-update BYTES`: opens a tool call whose output has that size.
    fn big_update(&mut self, bytes: usize) -> Result<()> {
        let output = "x".repeat(bytes);
        self.agent.update(format_args!(
            r#"{{"sessionUpdate":"tool_call","toolCallId":"big","rawOutput":"{output}"}}"#
        ))
    }

    /// `cost DOLLARS`: reports the session's cost so far.
    fn report_cost(&mut self, dollars: f64) -> Result<()> {
        self.agent.update(json!({
            "sessionUpdate": "usage_update",
            "used": 1,
            "size": 9,
            "cost": {"amount": dollars, "currency": "USD"},
        }))
    }

    /// `ask KIND ID`: asks to run a tool of that kind, under that JSON-RPC id, and says the option
    /// that was chosen.
    fn ask_permission(&mut self, arguments: &str) -> Result<()> {
        let (kind, id) = arguments.split_once(' ').unwrap_or((arguments, "0"));
        let call = json!({
            "toolCallId": format!("call-{kind}"),
            "title": format!("{kind} something"),
            "kind": kind,
            "rawInput": {"command": "make it"},
        });
        self.ask_for(serde_json::from_str(id)?, &call)
    }

    /// `ask-for JSON`: the same, for that tool call.
    fn ask_for(&mut self, id: Value, call: &Value) -> Result<()> {
        let params = json!({
            "sessionId": self.agent.session,
            "toolCall": call,
            "options": [
                {"optionId": "allow-always", "name": "allow always", "kind": "allow_always"},
                {"optionId": "allow-once", "name": "allow once", "kind": "allow_once"},
                {"optionId": "reject-always", "name": "reject always", "kind": "reject_always"},
                {"optionId": "reject-once", "name": "reject once", "kind": "reject_once"},
            ],
        });
        let reply = self.request(id, "session/request_permission", params)?;
        // With `--quiet`, what it says is left to later steps.
        if flag("--quiet") {
            return Ok(());
        }
        let chosen = reply["result"]["outcome"]["optionId"].as_str();
        self.say(&format!("[{}]", chosen.unwrap_or("cancelled")))
    }

    /// `question`: asks for a colour, and says the answer as JSON.
    fn ask_question(&mut self) -> Result<()> {
        let form = json!({
            "sessionId": self.agent.session,
            "mode": "form",
            "message": "Which colour?",
            "requestedSchema": {
                "type": "object",
                "properties": {
                    "colour": {"type": "string", "title": "Colour", "enum": ["red", "blue"]},
                },
                "required": ["colour"],
            },
        });
        let reply = self.request(json!(0), "elicitation/create", form)?;
        self.say(&reply["result"].to_string())
    }

    /// `declare STATUS`: calls the goal tool as a real agent would, through the MCP server that it
    /// was given.
    fn declare_goal(&mut self, status: &str) -> Result<()> {
        let servers = self.agent.mcp_servers.as_array();
        let server = servers
            .context("no MCP servers")?
            .iter()
            .find(|server| server["name"] == "daybook")
            .context("no goal server")?;
        let args: Vec<String> = serde_json::from_value(server["args"].clone())?;
        let mut child = Command::new(server["command"].as_str().context("no command")?)
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut stdin = child.stdin.take().context("no stdin")?;
        let mut replies = BufReader::new(child.stdout.take().context("no stdout")?).lines();

        let initialize = json!({
            "jsonrpc": "2.0",
            "id": 1,
            "method": "initialize",
            "params": {
                "protocolVersion": "2025-06-18",
                "capabilities": {},
                "clientInfo": {"name": "scripted", "version": "1"},
            },
        });
        let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        let call = json!({
            "jsonrpc": "2.0",
            "id": 2,
            "method": "tools/call",
            "params": {
                "name": "declare_goal",
                "arguments": {"status": status, "reason": "as scripted"},
            },
        });
        writeln!(stdin, "{initialize}")?;
        replies.next();
        writeln!(stdin, "{initialized}")?;
        writeln!(stdin, "{call}")?;
        replies.next();
        drop(stdin);
        child.wait()?;
        Ok(())
    }

    /// `wait NAME`: waits until a file of this name is in the folder that `GATES` names.
    fn wait_for_gate(&mut self, name: &str) -> Result<()> {
        let gate = Path::new(&std::env::var("GATES")?).join(name);
        while !self.cancelled && !gate.exists() {
            self.pause(Duration::from_millis(10));
        }
        Ok(())
    }

    /// `steered`: waits for a steer, by a request or a second prompt, and takes its steps.
    fn wait_for_steer(&mut self) -> Result<()> {
        let steer = self.agent.incoming.recv()?;
        let answer = json!({"outcome": "injected", "stopReason": "end_turn"});
        for line in script_of(&steer["params"]) {
            let (verb, rest) = line.split_once(' ').unwrap_or((line, ""));
            self.step(verb, rest)?;
        }
        self.agent.reply(&steer["id"], Ok(answer))
    }

    /// `sh SCRIPT`: says what the script prints, stdout first.
    fn run_shell(&mut self, script: &str) -> Result<()> {
        let output = Command::new("sh")
            .args(["-c", script])
            .stdin(Stdio::null())
            .output()?;
        let printed = [output.stdout, output.stderr].concat();
        self.say(&String::from_utf8_lossy(&printed))
    }

    /// `remember TEXT`: adds to the agent's own state, which `recall` says.
    fn remember(&mut self, text: &str) -> Result<()> {
        let memory = self.agent.memory();
        fs::create_dir_all(memory.parent().context("the memory has no folder")?)?;
        let mut file = fs::File::options().create(true).append(true).open(memory)?;
        Ok(file.write_all(text.as_bytes())?)
    }

    fn finish(&mut self) -> Result<()> {
        let result = self.result.take();
        self.answer_prompt(Ok(result))
    }

    /// Does nothing if an earlier step has answered it.
    fn answer_prompt(&mut self, reply: Reply) -> Result<()> {
        match self.prompt_id.take() {
            Some(id) => self.agent.reply(id, reply),
            None => Ok(()),
        }
    }

    /// Calls `emit` for each number below `count`. A rate of 0 means full speed.
    fn paced(
        &mut self,
        count: usize,
        per_second: usize,
        emit: impl Fn(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        let start = Instant::now();
        for n in 0..count {
            if per_second > 0 {
                let due = Duration::from_secs_f64(n as f64 / per_second as f64);
                self.pause(due.saturating_sub(start.elapsed()));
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

    /// A steer during a pause is too late. Any other message is taken for a cancel, and so is the
    /// end of input.
    fn pause(&mut self, time: Duration) {
        match self.agent.incoming.recv_timeout(time) {
            Ok(steer) if steer["method"] == "_session/steering" => {
                let answer = json!({"outcome": "promptRequired"});
                self.cancelled |= self.agent.reply(&steer["id"], Ok(answer)).is_err();
            }
            Ok(_) | Err(RecvTimeoutError::Disconnected) => self.cancelled = true,
            Err(RecvTimeoutError::Timeout) => {}
        }
    }

    /// Sends a request to the host, and waits for its reply.
    fn request(&mut self, id: Value, method: &str, params: Value) -> Result<Value> {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        self.agent.send(&request)?;
        self.agent.out.flush()?;
        loop {
            let message = self.agent.incoming.recv()?;
            if message["method"] == "session/cancel" {
                self.cancelled = true;
            }
            if message["id"] == id && message["method"].is_null() {
                return Ok(message);
            }
        }
    }
}
