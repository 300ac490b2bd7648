//! Daybook as it is deployed: Postgres, NATS and the three services, each a process that a test can
//! break.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use crate::{
    Api, Disk, Events, Nats, Postgres, Process, Session, TIMEOUT, binary, eventually, free_port,
    journal::Journal,
};

const TOKEN: &str = "token-of-the-tests";

/// Each starts the scripted agent with the flag of the same name.
const ADAPTERS: [&str; 11] = [
    "scripted",
    "load-only",
    "forgetful",
    "needs-auth",
    "spoiled-by-load",
    "dies-loading",
    "dies-once-loaded",
    "fails-to-start",
    "stubborn",
    "quiet",
    "capable",
];

pub struct Stack {
    pub api: Api,
    pub runners: Vec<Process>,
    pub projectors: Vec<Process>,
    pub gateways: Vec<Process>,
    pub nats: Nats,
    pub postgres: Postgres,
    pub agents: Journal,
    /// For the services that are started from now on.
    pub env: Vec<(&'static str, String)>,
    /// The same, but for gateways, projectors and commands, and never for runners.
    pub object_store: Vec<(&'static str, String)>,
    dir: TempDir,
}

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Stack {
    pub async fn start() -> Self {
        Self::with("").await
    }

    /// `config` is added to the configuration file, and can refer to `$AGENT` and `$DIR`.
    pub async fn with(config: &str) -> Self {
        let mut stack = Self::servers(config).await;
        stack.start_services().await;
        stack
    }

    /// With no service started yet.
    pub async fn servers(config: &str) -> Self {
        let dir = tempfile::Builder::new()
            .prefix("daybook-test-")
            .tempdir()
            .unwrap();
        fs::set_permissions(&dir, fs::Permissions::from_mode(0o755)).unwrap();
        for name in ["code", "gates", "home"] {
            fs::create_dir(dir.path().join(name)).unwrap();
        }
        let (postgres, nats) =
            tokio::join!(Postgres::start(dir.path()), Nats::start(dir.path(), &[]));
        let stack = Self {
            api: Api::new("http://127.0.0.1:1", TOKEN),
            runners: Vec::new(),
            projectors: Vec::new(),
            gateways: Vec::new(),
            agents: Journal::start(&dir.path().join("gates/journal")),
            env: Vec::new(),
            object_store: Vec::new(),
            nats,
            postgres,
            dir,
        };
        stack.configure(config);
        stack
    }

    pub async fn start_services(&mut self) {
        self.add_projector();
        self.add_runner();
        self.api = self.add_gateway().await;
        self.api.until_runners(1).await;
    }

    /// Replaces NATS with the first of three nodes, and returns the others.
    pub async fn make_nats_a_cluster(&mut self) -> Vec<Nats> {
        let mut routes = [(); 3].map(|()| free_port());
        let mut nodes = Vec::new();
        for _ in 0..3 {
            nodes.push(Nats::start(self.dir.path(), &routes).await);
            routes.rotate_left(1);
        }
        self.nats = nodes.remove(0);
        nodes
    }

    pub async fn postgres_on_disk(&mut self, megabytes: u64) -> Disk {
        self.postgres.server.kill();
        let disk = Disk::under(&self.path("postgres"), megabytes).await;
        self.postgres.restart().await;
        disk
    }

    /// Writes the file that services read when they start.
    pub fn configure(&self, config: &str) {
        let mut text =
            format!("default_adapter = 'scripted'\nlocal_roots = ['$DIR/code']\n{config}\n");

        for adapter in ADAPTERS {
            text += &format!(
                "[adapters.{adapter}]\n\
                 command = ['$AGENT', '--{adapter}', '$DIR']\n\
                 state = ['.scripted']\n\
                 read = ['$DIR/gates']\n\
                 pass_env = ['MODEL_KEY']\n\
                 env = {{ JOURNAL = '$DIR/gates/journal', GATES = '$DIR/gates' }}\n"
            );
        }
        let text = text
            .replace("$AGENT", binary("scripted-agent").to_str().unwrap())
            .replace("$DIR", self.dir.path().to_str().unwrap());
        fs::write(self.path("daybook.toml"), text).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// A new folder under `local_roots`, with these files.
    pub fn folder(&self, name: &str, files: &[(&str, &str)]) -> String {
        let folder = self.path("code").join(name);
        fs::create_dir_all(&folder).unwrap();
        for (file, content) in files {
            fs::create_dir_all(folder.join(file).parent().unwrap()).unwrap();
            fs::write(folder.join(file), content).unwrap();
        }
        folder.to_str().unwrap().into()
    }

    /// Runs a script in a folder, outside any sandbox, and returns what it printed.
    pub fn sh(&self, folder: impl AsRef<Path>, script: &str) -> String {
        let mut command = Command::new("sh");
        command
            .args(["-ec", script])
            .current_dir(folder)
            .env("HOME", self.path("home"))
            .env("GIT_CONFIG_NOSYSTEM", "1");
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "Test")
                .env(format!("GIT_{role}_EMAIL"), "test@localhost");
        }
        crate::process::succeed(&mut command)
    }

    /// Lets agents past their step `wait NAME`.
    pub fn open_gate(&self, name: &str) {
        fs::write(self.path("gates").join(name), "").unwrap();
    }

    pub async fn session(&self) -> Session {
        self.api.create(json!({})).await
    }

    /// Every gateway, projector and runner.
    pub fn services(&self) -> impl Iterator<Item = &Process> {
        self.gateways
            .iter()
            .chain(&self.projectors)
            .chain(&self.runners)
    }

    /// The command that starts a service. A runner gets no database and only its pool's NATS user.
    pub fn service(&self, name: &str) -> Command {
        let mut command = Command::new(binary("daybook"));
        command
            .arg(name)
            .env("DAYBOOK_CONFIG", self.path("daybook.toml"));
        if name == "runner" {
            command
                .env("DAYBOOK_NATS_URL", self.nats.url("pool-default"))
                .arg("--data-dir")
                .arg(self.runner_dir(self.runners.len()));
        } else {
            command
                .env("DAYBOOK_NATS_URL", self.nats.url("daybook"))
                .env("DAYBOOK_DATABASE_URL", &self.postgres.url)
                .env("DAYBOOK_SECRET_KEY", "a-key-that-is-only-for-these-tests")
                .env("DAYBOOK_RPC_TOKEN", TOKEN);
            self.give_object_store(&mut command);
        }
        command.envs(self.env.clone());
        command
    }

    pub fn runner_dir(&self, number: usize) -> PathBuf {
        self.path(&format!("runner-{number}"))
    }

    pub fn add_runner(&mut self) {
        let log = self.path(&format!("runner-{}.log", self.runners.len()));
        self.runners
            .push(Process::start(self.service("runner"), log));
    }

    pub fn add_projector(&mut self) {
        let log = self.path(&format!("projector-{}.log", self.projectors.len()));
        self.projectors
            .push(Process::start(self.service("projector"), log));
    }

    pub async fn add_gateway(&mut self) -> Api {
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = self.service("gateway");
        command.args(["--listen", &address]);
        let log = self.path(&format!("gateway-{}.log", self.gateways.len()));
        self.gateways.push(Process::start(command, log));
        let api = Api::new(&format!("http://{address}"), TOKEN);
        Self::until_ready(&api).await;
        api
    }

    pub async fn until_ready(api: &Api) {
        let probe = async || api.request(reqwest::Method::GET, "/readyz").send().await;
        crate::until("the gateway", async || {
            probe().await.is_ok_and(|response| response.status() == 200)
        })
        .await;
    }

    /// Drains the only runner, and starts one with an empty disk.
    pub async fn replace_runner(&mut self) {
        let old = self.runners.last_mut().unwrap();
        old.signal(crate::Signal::TERM);
        assert!(old.exit().await.success());
        self.add_runner();
        self.api.until_runners(1).await;
    }

    /// A session's events on JetStream, once they have all arrived.
    pub async fn published(&self, session: &Session, head: u64) -> Events {
        let bus = self.nats.connect().await;
        let subjects = format!("daybook.events.*.{}.>", session.id);
        eventually("events on JetStream", async || {
            let events = Events::on_jetstream(&bus, &subjects).await;
            events.sequences().contains(&head).then_some(events)
        })
        .await
    }

    pub async fn until_all_is_published(&self) {
        crate::until("every event to be published", async || {
            self.postgres.count(crate::UNPUBLISHED).await == 0
        })
        .await;
    }

    /// Its probes and metrics are at the address that this returns.
    pub fn add_probed_projector(&mut self) -> Api {
        let address = format!("127.0.0.1:{}", free_port());
        self.env.push(("DAYBOOK_LISTEN", address.clone()));
        self.add_projector();
        self.env.pop();
        Api::new(&format!("http://{address}"), TOKEN)
    }

    /// The `daybook` command, as a user of this stack would run it.
    pub fn command(&self, args: &[&str]) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(binary("daybook"));
        command
            .args(args)
            .current_dir(self.path("code"))
            .kill_on_drop(true)
            .env("HOME", self.path("home"))
            .env_remove("XDG_CONFIG_HOME")
            .env_remove("XDG_DATA_HOME")
            .env("DAYBOOK_URL", &self.api.url)
            .env("DAYBOOK_TOKEN", TOKEN)
            .env("DAYBOOK_DATABASE_URL", &self.postgres.url);
        self.give_object_store(command.as_std_mut());
        command
    }

    /// In place of any that whoever runs the tests has set.
    fn give_object_store(&self, command: &mut Command) {
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("AWS_") || text.starts_with("DAYBOOK_OBJECT_STORE_") {
                command.env_remove(&name);
            }
        }
        command.envs(self.object_store.clone());
    }

    pub async fn cli(&self, args: &[&str]) -> Ran {
        Ran::of(self.command(args), "").await
    }
}

impl Ran {
    pub async fn of(mut command: tokio::process::Command, input: &str) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stdin = child.stdin.take().unwrap();
        // The command may exit without reading it.
        stdin.write_all(input.as_bytes()).await.ok();
        drop(stdin);
        let output = tokio::time::timeout(TIMEOUT, child.wait_with_output())
            .await
            .expect("the command hangs")
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// Returns its stdout.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Returns its stderr.
    #[track_caller]
    pub fn failed(self) -> String {
        assert_ne!(self.code, 0, "{self:?}");
        self.stderr
    }
}
