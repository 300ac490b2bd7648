//! The configuration file. All three services read the same one, and each takes what concerns it.

mod adapter;
mod local_roots;
mod oidc;

use std::{collections::BTreeMap, path::Path, time::Duration};

pub use adapter::{Adapter, AskAbout, Cloud};
use anyhow::{Context, Result, anyhow, ensure};
use daybook_domain::{AdapterId, DEFAULT, LogName, PoolId, Price, SandboxKind};
pub use local_roots::LocalRoots;
pub use oidc::OidcConfig;
use serde::Deserialize;

const MIB: u64 = 1024 * 1024;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub default_adapter: AdapterId,
    /// Where directory workspaces, `file://` clones and plugins installed by path may be.
    pub local_roots: Option<Vec<String>>,
    /// The names under which browsers reach the gateway, besides `localhost` and IP addresses.
    pub hosts: Vec<String>,
    /// Where links to the console lead, in pull requests and chat messages.
    pub console_url: Option<String>,
    pub oidc: Option<OidcConfig>,
    pub runner: RunnerConfig,
    pub projector: ProjectorConfig,
    pub events: EventsConfig,
    /// The presets, with the file's tables laid over them.
    pub adapters: BTreeMap<AdapterId, Adapter>,
    /// By model, or else by adapter.
    pub prices: BTreeMap<String, Price>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RunnerConfig {
    pub pool: PoolId,
    /// The container is this runner's alone, so each run has all of it in turn.
    pub exclusive: bool,
    max_runs: Option<u32>,
    /// For all its files together, where something other than the disk's size limits them.
    pub max_disk_bytes: Option<u64>,
    /// For the run of an exclusive runner, with their threads.
    pub max_processes: usize,
    /// `None` allows both real sandboxes.
    pub sandboxes: Option<Vec<SandboxKind>>,
    #[serde(with = "humantime_serde")]
    pub idle_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub start_timeout: Duration,
    /// For a clone, and again for its `setup`.
    #[serde(with = "humantime_serde")]
    pub setup_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub silence_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub drain_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub checkpoint_interval: Duration,
    pub max_checkpoint_bytes: u64,
    /// For mirrors of repositories and the results of `setup`.
    pub max_cache_bytes: u64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectorConfig {
    /// How long a runner may go without a heartbeat before its runs are lost.
    #[serde(with = "humantime_serde")]
    pub lease: Duration,
    /// How long a turn in a terminal may go without a hook before it counts as interrupted.
    #[serde(with = "humantime_serde")]
    pub terminal_timeout: Duration,
    /// How many of a session's last turns keep their checkpoints.
    pub kept_turns: u32,
    /// How long a webhook may take nothing before it is disabled.
    #[serde(with = "humantime_serde")]
    pub webhook_failure_timeout: Duration,
}

/// What JetStream keeps. Postgres keeps everything.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EventsConfig {
    #[serde(with = "humantime_serde")]
    pub max_age: Duration,
    pub max_bytes: i64,
    pub replicas: usize,
}

impl Config {
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else {
            return Self::parse("");
        };
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        Self::parse(&text).with_context(|| format!("{} is not valid", path.display()))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut table: toml::Table = text.parse()?;
        let adapters = table.entry("adapters").or_insert(toml::Table::new().into());
        // Any other type is reported below, with its key.
        if let toml::Value::Table(adapters) = adapters {
            adapter::add_presets(adapters);
        }
        let config: Self = serde_path_to_error::deserialize(table)
            .map_err(|error| anyhow!("{}: {}", error.path(), error.inner().message()))?;
        config.check()?;
        Ok(config)
    }

    /// The console's page for a log.
    pub fn link_to(&self, log: &LogName) -> String {
        let console = match (&self.console_url, self.hosts.first()) {
            (Some(url), _) => url.trim_end_matches('/').into(),
            (None, Some(host)) => format!("https://{host}"),
            (None, None) => "http://localhost:7410".to_owned(),
        };
        match log {
            LogName::Session(session) => format!("{console}/#/sessions/{}", session.id),
            LogName::Task(_, id) => format!("{console}/#/tasks?text={id}"),
            LogName::Pane(..) => console,
        }
    }

    fn check(&self) -> Result<()> {
        if let Some(url) = &self.console_url {
            let is_http = url.starts_with("https://") || url.starts_with("http://");
            ensure!(
                is_http && !url.contains([' ', '#', '?', '(', ')']),
                "console_url: write it as in https://daybook.example.com"
            );
        }
        for (name, adapter) in &self.adapters {
            adapter
                .check()
                .map_err(|error| anyhow!("adapters.{name}.{error}"))?;
        }
        if let Some(oidc) = &self.oidc {
            oidc.check().map_err(|error| anyhow!("oidc.{error}"))?;
        }
        for root in self.local_roots.iter().flatten() {
            ensure!(
                Path::new(root).is_absolute(),
                "local_roots: {root:?} is not an absolute path"
            );
        }
        // A heartbeat names every run, and must fit in one message.
        ensure!(
            self.runner
                .max_runs
                .is_none_or(|runs| (1..=2_000).contains(&runs)),
            "runner.max_runs: must be from 1 to 2000"
        );
        ensure!(
            !self.runner.exclusive || self.runner.max_runs.is_none_or(|runs| runs == 1),
            "runner.max_runs: an exclusive runner holds one run; remove this, and add runners"
        );
        for (name, price) in &self.prices {
            ensure!(
                price.is_valid(),
                "prices.{name}: a price cannot be negative"
            );
        }
        ensure!(
            self.runner.sandboxes != Some(Vec::new()),
            r#"runner.sandboxes: name at least one, or "none""#
        );
        ensure!(
            self.projector.lease >= Duration::from_secs(2),
            "projector.lease: must be at least 2s"
        );
        ensure!(
            (1..=10_000).contains(&self.projector.kept_turns),
            "projector.kept_turns: must be from 1 to 10000"
        );
        Ok(())
    }
}

impl RunnerConfig {
    /// Runs need the rest of a quota.
    pub fn cache_bytes(&self) -> u64 {
        let share_of_quota = self.max_disk_bytes.map_or(u64::MAX, |quota| quota / 2);
        self.max_cache_bytes.min(share_of_quota)
    }
    /// How many runs a runner holds at once, if it has this much memory.
    pub fn max_runs(&self, memory_bytes: u64) -> u32 {
        // The largest preset's agent takes 570 MB.
        const RUN_BYTES: u64 = 640 * MIB;
        const SYSTEM_BYTES: u64 = 512 * MIB;
        if self.exclusive {
            return 1;
        }
        let fitting = memory_bytes.saturating_sub(SYSTEM_BYTES) / RUN_BYTES;
        self.max_runs.unwrap_or(fitting.clamp(1, 64) as u32)
    }
    /// How long an agent may say nothing before its session shows `agent_silent`.
    pub fn silence_notice(&self) -> Duration {
        (self.silence_timeout / 3).min(Duration::from_secs(30))
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            default_adapter: AdapterId::known("demo"),
            local_roots: None,
            hosts: Vec::new(),
            console_url: None,
            oidc: None,
            runner: RunnerConfig::default(),
            projector: ProjectorConfig::default(),
            events: EventsConfig::default(),
            adapters: BTreeMap::new(),
            prices: BTreeMap::new(),
        }
    }
}

impl Default for RunnerConfig {
    fn default() -> Self {
        Self {
            pool: PoolId::known(DEFAULT),
            exclusive: false,
            max_runs: None,
            max_disk_bytes: None,
            max_processes: 4_096,
            sandboxes: None,
            idle_timeout: Duration::from_mins(10),
            start_timeout: Duration::from_mins(1),
            setup_timeout: Duration::from_mins(20),
            silence_timeout: Duration::from_mins(30),
            drain_timeout: Duration::from_mins(2),
            checkpoint_interval: Duration::from_mins(1),
            max_checkpoint_bytes: 256 * MIB,
            max_cache_bytes: 20 * 1024 * MIB,
        }
    }
}

impl Default for ProjectorConfig {
    fn default() -> Self {
        Self {
            lease: Duration::from_secs(12),
            terminal_timeout: Duration::from_hours(1),
            kept_turns: 100,
            webhook_failure_timeout: Duration::from_hours(24),
        }
    }
}

impl Default for EventsConfig {
    fn default() -> Self {
        Self {
            max_age: Duration::from_hours(7 * 24),
            max_bytes: (1024 * MIB).cast_signed(),
            replicas: 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_named_by_its_key() {
        for (text, expected) in [
            (
                "[runner]\nmax_run = 3",
                "runner.max_run: unknown field `max_run`",
            ),
            (
                "[runner]\nidle_timeout = 'soon'",
                "runner.idle_timeout: invalid value",
            ),
            ("[adapters.mine]\nenv = {}", "adapters.mine.command: "),
            (
                "[adapters.claude]\nstate = ['../x']",
                "adapters.claude.state: ",
            ),
            ("local_roots = ['code']", "local_roots: "),
        ] {
            let error = Config::parse(text).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }

    #[test]
    fn a_table_overrides_single_keys_of_its_preset() {
        let config =
            Config::parse("[adapters.codex]\ncommand = ['mine']\nenv = { EXTRA = '1' }").unwrap();
        let codex = &config.adapters[&AdapterId::known("codex")];
        assert_eq!(codex.command[0], "mine");
        assert_eq!(codex.state[0], ".codex/sessions");
        assert_eq!(codex.env["EXTRA"], "1");
        assert_eq!(codex.env["INITIAL_AGENT_MODE"], "read-only");
    }

    #[test]
    fn a_file_saved_on_windows_works() {
        let config = Config::parse("\u{feff}[runner]\r\n\r\nmax_runs = 3\r\n").unwrap();
        assert_eq!(config.runner.max_runs(0), 3);
    }

    #[test]
    fn the_defaults_are_the_manuals_limits() {
        let Config {
            runner,
            projector,
            events,
            ..
        } = Config::parse("").unwrap();
        let minutes = Duration::from_mins;
        assert_eq!(runner.start_timeout, minutes(1));
        assert_eq!(runner.silence_timeout, minutes(30));
        assert_eq!(runner.silence_notice(), Duration::from_secs(30));
        assert_eq!(runner.idle_timeout, minutes(10));
        assert_eq!(runner.setup_timeout, minutes(20));
        assert_eq!(runner.checkpoint_interval, minutes(1));
        assert_eq!(runner.drain_timeout, minutes(2));
        assert_eq!(runner.max_checkpoint_bytes, 256 << 20);
        assert_eq!(runner.cache_bytes(), 20 << 30);
        assert_eq!(projector.lease, Duration::from_secs(12));
        assert_eq!(projector.terminal_timeout, minutes(60));
        assert_eq!(events.max_age, Duration::from_hours(7 * 24));
        assert_eq!(events.max_bytes, 1 << 30);
    }

    #[test]
    fn a_runner_has_at_most_2000_runs() {
        let config = Config::parse("runner.max_runs = 2000").unwrap();
        assert_eq!(config.runner.max_runs(0), 2_000);
        Config::parse("runner.max_runs = 2001").unwrap_err();
    }

    #[test]
    fn the_default_number_of_runs_follows_the_memory() {
        let runs = [0, 4, 8, 256].map(|gib| RunnerConfig::default().max_runs(gib << 30));
        assert_eq!(runs, [1, 5, 12, 64]);
    }
}
