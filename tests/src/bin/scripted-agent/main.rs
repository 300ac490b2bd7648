//! An ACP agent that does what its prompt says, one step to a line, well-behaved or not. `steps.rs`
//! has the steps.
//!
//! Flags change how it opens a session: `--load-only`, `--forgetful`, `--needs-auth`,
//! `--spoiled-by-load`, `--dies-loading`, `--dies-once-loaded`, `--fails-to-start`, `--stubborn`.
//! With `--capable` it takes steers, images and a system prompt, and lists its models, modes and
//! commands, the last after a pause with `--late-commands`. If `JOURNAL` is a Unix socket, it is
//! sent every message that arrives.

mod steps;

use std::{
    fs,
    io::{self, BufWriter, Read, Stdout, Write},
    os::unix::net::UnixStream,
    path::PathBuf,
    sync::mpsc::{self, Receiver},
};

use anyhow::Result;
use daybook_tests::monotonic_nanos;
use serde_json::{Value, json};

struct Agent {
    incoming: Receiver<Value>,
    out: BufWriter<Stdout>,
    session: String,
    mcp_servers: Value,
    signed_in: bool,
    loaded: bool,
}

type Reply = Result<Value, RpcError>;

struct RpcError {
    code: i64,
    message: &'static str,
}

fn refuse(code: i64, message: &'static str) -> Reply {
    Err(RpcError { code, message })
}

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
        let id = &request["id"];
        if let Some(method) = request["method"].as_str()
            && (id.is_number() || id.is_string())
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

/// Passes each message from stdin to the journal, and then to `sender`.
fn listen(sender: &mpsc::Sender<Value>) -> Result<()> {
    let mut journal = match std::env::var("JOURNAL") {
        Ok(socket) => Some(UnixStream::connect(socket)?),
        Err(_) => None,
    };
    let mut record = |line: &str| -> Result<()> {
        if let Some(journal) = &mut journal {
            journal.write_all(format!("{line}\n").as_bytes())?;
            journal.read_exact(&mut [0])?;
        }
        Ok(())
    };
    for line in io::stdin().lines() {
        let line = line?;
        record(&line)?;
        sender.send(serde_json::from_str(&line)?)?;
    }
    record(r#"{"method":"EOF"}"#)
}

fn initialize_result() -> Value {
    let can_load = !flag("--forgetful");
    let can_resume = can_load && !flag("--load-only");
    let is_capable = flag("--capable");
    json!({
        "protocolVersion": 1,
        "_meta": {"steering": {"supported": is_capable}},
        "authMethods": [{"id": "key", "name": "Key"}],
        "agentCapabilities": {
            "loadSession": can_load,
            "promptCapabilities": {"image": is_capable, "embeddedContext": is_capable},
            "sessionCapabilities": {
                "close": {},
                "resume": can_resume.then(|| json!({})),
                "systemPrompt": is_capable.then(|| json!({})),
            },
        },
    })
}

impl Agent {
    fn serve(&mut self, method: &str, id: &Value, params: &Value) -> Result<()> {
        let reply = match method {
            "initialize" => Ok(initialize_result()),
            "authenticate" => {
                self.signed_in = true;
                Ok(json!({}))
            }
            "session/new" if flag("--needs-auth") && !self.signed_in => {
                refuse(-32000, "Authentication required")
            }
            "session/new" => Ok(self.open(format!("own-{}", monotonic_nanos()), params)),
            "session/load" | "session/resume" if flag("--dies-loading") => std::process::exit(4),
            "session/load" | "session/resume" => self.load(method, params)?,
            "session/prompt" if self.loaded && flag("--dies-once-loaded") => std::process::exit(5),
            "session/prompt" if self.loaded && flag("--spoiled-by-load") => {
                refuse(-32603, "the state is corrupt")
            }
            "session/prompt" => return self.turn(id, params),
            "_session/steering" => Ok(json!({"outcome": "promptRequired"})),
            "session/set_config_option" if params["value"] == "unheard-of" => {
                refuse(-32602, "Invalid value")
            }
            "session/close" | "session/set_config_option" | "session/set_mode" => Ok(json!({})),
            _ => refuse(-32601, "Method not found"),
        };
        self.reply(id, reply)?;
        if method == "session/new" && flag("--capable") {
            if flag("--late-commands") {
                self.out.flush()?;
                std::thread::sleep(std::time::Duration::from_millis(700));
            }
            let commands = [json!({"name": "compact", "description": "Forget the details"})];
            self.update(
                json!({"sessionUpdate": "available_commands_update", "availableCommands": commands}),
            )?;
        }
        Ok(())
    }

    fn open(&mut self, session: String, params: &Value) -> Value {
        self.session = session;
        self.mcp_servers = params["mcpServers"].clone();
        let mut model = json!({"id": "llm", "category": "model", "currentValue": "small"});
        if flag("--capable") {
            let models = ["small", "large"].map(|id| json!({"value": id, "name": id}));
            model["options"] = json!([{"group": "all", "name": "All", "options": models}]);
            let modes = ["work", "plan"].map(|id| json!({"id": id, "name": id}));
            let modes = json!({"currentModeId": "work", "availableModes": modes});
            return json!({"sessionId": self.session, "configOptions": [model], "modes": modes});
        }
        json!({"sessionId": self.session, "configOptions": [model]})
    }

    fn load(&mut self, method: &str, params: &Value) -> Result<Reply> {
        let session = params["sessionId"].as_str().unwrap_or_default();
        let opened = self.open(session.into(), params);
        let Ok(memory) = fs::read_to_string(self.memory()) else {
            return Ok(refuse(-32002, "no such session"));
        };
        if method == "session/load" {
            self.chunk("agent_message_chunk", &format!("replayed {memory}"))?;
        }
        self.loaded = true;
        Ok(Ok(opened))
    }

    /// The file that the steps `remember` and `recall` use.
    fn memory(&self) -> PathBuf {
        PathBuf::from(std::env::var("HOME").unwrap_or_default())
            .join(".scripted")
            .join(&self.session)
    }

    fn reply(&mut self, id: &Value, reply: Reply) -> Result<()> {
        self.send(&match reply {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err(RpcError { code, message }) => {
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
