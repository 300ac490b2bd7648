//! The hosts of the scripted agent, behind the same few calls: builds of Daybook, and the peer.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command, time::Duration};

use daybook_tests::prelude::*;
use futures::{StreamExt, future::join_all, stream};
use reqwest::Method;
use tempfile::TempDir;

use crate::listener::{Listener, Received};

/// `daybook dev` with its defaults, but for room for more runs.
pub struct Daybook {
    pub api: Api,
    pub runtime: Value,
    pub postgres: tokio_postgres::Client,
    pub dev: Dev,
}

pub enum Host<'a> {
    Daybook(&'a Daybook),
    Peer {
        api: Api,
        process: Box<Process>,
        _home: TempDir,
    },
}

pub struct Conversation<'a> {
    host: &'a Host<'a>,
    /// On the peer, `id` is the agent's own and `path` the process's.
    pub session: Session,
    path: String,
    listener: Listener,
}

impl Daybook {
    pub async fn start(program: &Path, commit_delay_ms: u64) -> Self {
        let home = Self::new_home();
        let config = home.path().join("daybook.toml");
        let agent = binary("scripted-agent");
        let text = format!(
            "default_adapter = 'scripted'\n\
             runner.max_runs = 2000\n\
             adapters.simulated.command = ['on-no-real-runner']\n\
             adapters.scripted.command = [{agent:?}]"
        );
        fs::write(&config, text).unwrap();
        let dev = Dev::start_program(program, home, &["--config", config.to_str().unwrap()]);
        Self::connect(dev, commit_delay_ms).await
    }

    /// Not in /tmp, which may be memory.
    pub fn new_home() -> TempDir {
        TempDir::new_in(binary("daybook").parent().unwrap()).unwrap()
    }

    pub async fn connect(dev: Dev, commit_delay_ms: u64) -> Self {
        let runtime = dev.runtime(&Value::Null).await;
        let postgres = connect_to_postgres(runtime["databaseUrl"].as_str().unwrap()).await;
        for statement in [
            &format!(
                "alter system set commit_delay = {}",
                1_000 * commit_delay_ms
            ),
            "alter system set commit_siblings = 0",
            "select pg_reload_conf()",
        ] {
            postgres.batch_execute(statement).await.unwrap();
        }
        Self {
            api: dev.api().await,
            runtime,
            postgres,
            dev,
        }
    }

    pub fn pid(&self, service: &str) -> u32 {
        self.runtime["pids"][service].as_u64().unwrap() as u32
    }

    pub fn services(&self) -> [u32; 3] {
        ["gateway", "projector", "runner"].map(|service| self.pid(service))
    }

    pub async fn number(&self, sql: &str) -> i64 {
        self.postgres.query_one(sql, &[]).await.unwrap().get(0)
    }

    pub async fn until_packed(&self) {
        self.until_empty("events").await;
    }

    /// And until it is indexed for search.
    pub async fn until_published(&self) {
        self.until_empty("outbox").await;
        // A baseline may be from before there was a backlog.
        if self.number("select count(to_regclass('backlog'))").await > 0 {
            self.until_empty("backlog").await;
        }
    }

    async fn until_empty(&self, table: &str) {
        let has_rows = format!("select count(*) from (select from {table} limit 1) any_row");
        while self.number(&has_rows).await > 0 {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    pub async fn listen(&self, session: &Session) -> Listener {
        let path = format!("/api/v2/session/{}/events", session.id);
        Listener::open(session.api.request(Method::GET, &path)).await
    }
}

impl Drop for Daybook {
    /// Its folder can only be removed once its servers have stopped writing to it.
    fn drop(&mut self) {
        self.dev.process.signal(Signal::INT);
        while !self.dev.process.has_exited() {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Host<'_> {
    /// It runs only agents of a closed list, so the scripted one takes Codex's place.
    pub async fn peer(program: &Path) -> Self {
        let home = TempDir::new().unwrap();
        let port = free_port().to_string();
        let programs = home.path().join(".local/share/sandbox-agent/bin");
        fs::create_dir_all(programs.join("agent_processes")).unwrap();
        for name in ["codex", "agent_processes/codex-acp"] {
            symlink(binary("scripted-agent"), programs.join(name)).unwrap();
        }
        let mut command = Command::new(program);
        command
            .args(["server", "--no-token", "--no-telemetry"])
            .args(["--host", "127.0.0.1", "--port", &port])
            .env_clear()
            .env("HOME", home.path())
            .env("RUST_LOG", "warn")
            .env("SANDBOX_AGENT_REQUIRE_PREINSTALL", "1")
            .env("SANDBOX_AGENT_LOG_HTTP", "0");
        let process = Box::new(Process::start(command, home.path().join("log")));
        let api = Api::new(&format!("http://127.0.0.1:{port}"), "none")
            .with_header("content-type", "application/json");
        until("the peer", async || {
            api.request(Method::GET, "/").send().await.is_ok()
        })
        .await;
        Self::Peer {
            api,
            process,
            _home: home,
        }
    }

    /// A session with a viewer. Daybook starts its agent at the first prompt.
    pub async fn open(&self) -> Conversation<'_> {
        match self {
            Self::Daybook(daybook) => self.open_in(daybook, &daybook.api).await,
            Self::Peer { api, .. } => {
                let path = format!("/v1/acp/s{}", rand::random::<u64>());
                let version = json!({"protocolVersion": 1});
                acp(api, &format!("{path}?agent=codex"), "initialize", version).await;
                let settings = json!({"cwd": "/", "mcpServers": []});
                let opened = acp(api, &path, "session/new", settings).await;
                let listener = Listener::open(api.request(Method::GET, &path)).await;
                Conversation {
                    host: self,
                    session: api.session(opened["sessionId"].as_str().unwrap()),
                    path,
                    listener,
                }
            }
        }
    }

    /// The peer has no tenants.
    pub async fn open_for_another_tenant(&self) -> Conversation<'_> {
        let Self::Daybook(daybook) = self else {
            return self.open().await;
        };
        let api = daybook.api.as_member("other", &["read", "write"]).await;
        self.open_in(daybook, &api).await
    }

    async fn open_in(&self, daybook: &Daybook, api: &Api) -> Conversation<'_> {
        let session = api.create(json!({})).await;
        Conversation {
            host: self,
            path: session.path("prompts:submit"),
            listener: daybook.listen(&session).await,
            session,
        }
    }

    /// Sessions whose agents are up.
    pub async fn warm(&self, count: usize) -> Vec<Conversation<'_>> {
        let warm = async |_| {
            let conversation = self.open().await;
            conversation.prompt("hello").await;
            conversation
        };
        stream::iter(0..count).map(warm).buffered(8).collect().await
    }

    /// Waits until Daybook has published and packed a run's events. That work would otherwise
    /// take the processor from the host that runs next.
    pub async fn settle(&self) {
        if let Self::Daybook(daybook) = self {
            daybook.until_published().await;
            daybook.until_packed().await;
        }
    }

    pub fn daybook(&self) -> Option<&Daybook> {
        match self {
            Self::Daybook(daybook) => Some(daybook),
            Self::Peer { .. } => None,
        }
    }

    /// The process that has started all its others.
    pub fn first_process(&self) -> u32 {
        match self {
            Self::Daybook(daybook) => daybook.dev.process.pid(),
            Self::Peer { process, .. } => process.pid(),
        }
    }

    pub fn processes(&self) -> Vec<u32> {
        match self {
            Self::Daybook(daybook) => daybook.services().into(),
            Self::Peer { process, .. } => vec![process.pid()],
        }
    }
}

impl Conversation<'_> {
    /// Returns when the turn has ended.
    pub async fn prompt(&self, script: &str) {
        prompt(self.host, &self.session, &self.path, script).await;
    }

    /// Runs a turn that makes `count` stamps. Daybook must deliver them all; the peer drops some
    /// when it is behind.
    pub async fn stream(&mut self, script: &str, count: usize) -> Received {
        let is_daybook = matches!(self.host, Host::Daybook(_));
        let timeout = if is_daybook {
            TIMEOUT
        } else {
            Duration::from_secs(10)
        };
        let turn = start(self.host, &self.session, &self.path, script);
        let ((), received) = tokio::join!(turn, self.listener.receive(count, timeout));
        assert!(
            !is_daybook || received.count == count,
            "Daybook delivered {} of {count} chunks",
            received.count
        );
        received
    }

    /// Runs a turn, and reads its stream without counting.
    pub async fn stream_uncounted(&mut self, script: &str) {
        let turn = async {
            start(self.host, &self.session, &self.path, script).await;
            until_idle(self.host, &self.session).await;
        };
        tokio::select! { () = turn => {} () = self.listener.discard() => {} }
    }

    /// Reads what earlier turns left in the stream.
    pub async fn catch_up(&mut self) {
        until_idle(self.host, &self.session).await;
        self.listener.receive(1, Duration::from_millis(50)).await;
    }
}

/// Indexes into `hosts`, each `runs` times. Every pass over them begins with the next host.
pub fn run_order(hosts: &[Host<'_>], runs: usize) -> Vec<usize> {
    let mut pass: Vec<usize> = (0..hosts.len()).collect();
    let mut order = Vec::new();
    for _ in 0..runs {
        order.extend(&pass);
        pass.rotate_left(1);
    }
    order
}

/// Runs a turn in every conversation at once. `script` is given the conversation's index.
pub async fn stream_all(
    all: &mut [Conversation<'_>],
    count: usize,
    script: impl Fn(usize) -> String,
) -> Received {
    let script = &script;
    let each = all
        .iter_mut()
        .enumerate()
        .map(async |(place, one)| one.stream(&script(place), count).await);
    // Unlike `join_all` on a short list, this wakes only the stream that has something.
    let received: Vec<_> = each
        .collect::<stream::FuturesUnordered<_>>()
        .collect()
        .await;
    join_all(all.iter_mut().map(Conversation::catch_up)).await;
    received.into_iter().sum()
}

/// For a turn whose text comes by SSE. If Daybook were asked to wait for it, it would send that
/// text again.
async fn start(host: &Host<'_>, session: &Session, path: &str, script: &str) {
    match host {
        Host::Daybook(_) => {
            session.submit(script).await;
        }
        Host::Peer { .. } => prompt(host, session, path, script).await,
    }
}

async fn until_idle(host: &Host<'_>, session: &Session) {
    if let Host::Daybook(_) = host {
        until("the turn to end", async || {
            session.just("session:status").await == "idle"
        })
        .await;
    }
}

async fn prompt(host: &Host<'_>, session: &Session, path: &str, script: &str) {
    let input = json!([{"type": "text", "text": script}]);
    match host {
        Host::Daybook(_) => {
            let turn = session
                .api
                .post(path, json!({"input": input, "waitMs": 55_000}))
                .await
                .data();
            assert_eq!(turn["outcome"], "done", "{}", turn["error"]);
        }
        Host::Peer { api, .. } => {
            let reply = acp(
                api,
                path,
                "session/prompt",
                json!({"sessionId": session.id, "prompt": input}),
            )
            .await;
            assert_eq!(reply["stopReason"], "end_turn");
        }
    }
}

async fn acp(api: &Api, path: &str, method: &str, params: Value) -> Value {
    let request =
        json!({"jsonrpc": "2.0", "id": rand::random::<u32>(), "method": method, "params": params});
    let mut answer = api.post(path, request).await;
    assert_eq!(answer.status, 200, "{}", answer.body);
    answer.body["result"].take()
}
