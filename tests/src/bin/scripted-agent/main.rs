//! An ACP agent that does what its prompt says, one step to a line, well-behaved or not. `steps.rs` has the steps.
//!
//! Flags change how it opens a session: `--load-only`, `--forgetful`, `--needs-auth`, `--spoiled-by-load`,
//! `--dies-loading`, `--dies-once-loaded`, `--fails-to-start`, `--stubborn`. If `JOURNAL` is a socket address, it is
//! sent every message that arrives.

mod steps;

use std::{
    fs,
    io::{self, BufWriter, Read, Stdout, Write},
    net::TcpStream,
    path::PathBuf,
    sync::mpsc::{self, Receiver},
};

use anyhow::Result;
use serde_json::{Value, json};

struct Agent {
    incoming: Receiver<Value>,
    out: BufWriter<Stdout>,
    session: String,
    mcp_servers: Value,
    signed_in: bool,
    loaded: bool,
}

type Reply = Result<Value, (i64, &'static str)>;

fn main() -> Result<()> {
    if flag("--fails-to-start") {
        eprintln!("no licence found");
        std::process::exit(3);
    }
    let (sender, incoming) = mpsc::channel();
    std::thread::spawn(move || listen(&sender));
    let out = BufWriter::with_capacity(64 * 1024, io::stdout());
    let mut agent = Agent {
        incoming,
        out,
        session: String::new(),
        mcp_servers: Value::Null,
        signed_in: false,
        loaded: false,
    };
    while let Ok(request) = agent.incoming.recv() {
        if let (Some(method), id @ (Value::Number(_) | Value::String(_))) =
            (request["method"].as_str(), &request["id"])
        {
            agent.serve(method, id, &request["params"])?;
            agent.out.flush()?;
        }
    }
    while flag("--stubborn") {
        std::thread::park();
    }
    Ok(())
}

fn listen(sender: &mpsc::Sender<Value>) -> Result<()> {
    let mut journal = std::env::var("JOURNAL")
        .ok()
        .map(TcpStream::connect)
        .transpose()?;
    let mut note = |line: &str| {
        journal.iter_mut().try_for_each(|journal| {
            journal.write_all(format!("{line}\n").as_bytes())?;
            journal.read_exact(&mut [0])
        })
    };
    for line in io::stdin().lines() {
        let line = line?;
        note(&line)?;
        sender.send(serde_json::from_str(&line)?)?;
    }
    Ok(note(r#"{"method":"EOF"}"#)?)
}

impl Agent {
    fn serve(&mut self, method: &str, id: &Value, params: &Value) -> Result<()> {
        let reply = match method {
            "initialize" => Ok(json!({
                "protocolVersion": 1,
                "authMethods": [{"id": "key", "name": "Key"}],
                "agentCapabilities": {
                    "loadSession": !flag("--forgetful"),
                    "sessionCapabilities": {"close": {}, "resume": (!flag("--forgetful") && !flag("--load-only")).then(|| json!({}))},
                },
            })),
            "authenticate" => {
                self.signed_in = true;
                Ok(json!({}))
            }
            "session/new" if flag("--needs-auth") && !self.signed_in => {
                Err((-32000, "Authentication required"))
            }
            "session/new" => {
                Ok(self.open(format!("own-{}", daybook_tests::monotonic_nanos()), params))
            }
            "session/load" | "session/resume" if flag("--dies-loading") => std::process::exit(4),
            "session/load" | "session/resume" => self.load(method, params)?,
            "session/prompt" if self.loaded && flag("--dies-once-loaded") => std::process::exit(5),
            "session/prompt" if self.loaded && flag("--spoiled-by-load") => {
                Err((-32603, "the state is corrupt"))
            }
            "session/prompt" => return self.turn(id, params),
            "session/close" | "session/set_config_option" | "session/set_mode" => Ok(json!({})),
            _ => Err((-32601, "Method not found")),
        };
        self.reply(id, reply)
    }

    fn open(&mut self, session: String, params: &Value) -> Value {
        (self.session, self.mcp_servers) = (session, params["mcpServers"].clone());
        json!({"sessionId": self.session, "configOptions": [{"id": "llm", "category": "model", "currentValue": "small"}]})
    }

    fn load(&mut self, method: &str, params: &Value) -> Result<Reply> {
        let opened = self.open(
            params["sessionId"].as_str().unwrap_or_default().into(),
            params,
        );
        let Ok(memory) = fs::read_to_string(self.memory()) else {
            return Ok(Err((-32002, "no such session")));
        };
        if method == "session/load" {
            self.chunk("agent_message_chunk", &format!("replayed {memory}"))?;
        }
        self.loaded = true;
        Ok(Ok(opened))
    }

    fn memory(&self) -> PathBuf {
        PathBuf::from(std::env::var("HOME").unwrap_or_default())
            .join(".scripted")
            .join(&self.session)
    }

    fn reply(&mut self, id: &Value, reply: Reply) -> Result<()> {
        self.send(&match reply {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err((code, message)) => {
                json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
            }
        })
    }

    fn send(&mut self, message: &Value) -> Result<()> {
        Ok(writeln!(self.out, "{message}")?)
    }

    /// `update` is JSON text, which need not be JSON that a parser would write.
    fn update(&mut self, update: impl std::fmt::Display) -> Result<()> {
        let Self { out, session, .. } = self;
        let opening = r#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"#;
        Ok(writeln!(
            out,
            r#"{opening}"{session}","update":{update}}}}}"#
        )?)
    }

    fn chunk(&mut self, kind: &str, text: &str) -> Result<()> {
        let text = serde_json::to_string(text)?;
        self.update(format_args!(
            r#"{{"sessionUpdate":"{kind}","content":{{"type":"text","text":{text}}}}}"#
        ))
    }
}

fn flag(name: &str) -> bool {
    std::env::args().any(|arg| arg == name)
}
