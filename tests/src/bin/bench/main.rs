//! The benchmarks. `make bench` runs them, and docs/performance.md has their method and figures.

mod checkpoints;
mod fleet;
mod footprint;
mod host;
mod latency;
mod listener;
mod proxy;
mod seed;
mod simulated;
mod starts;
mod table;
mod throughput;
mod wide;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use daybook_tests::binary;

use crate::host::{Daybook, Host};

#[derive(Parser)]
struct Options {
    /// Another `daybook` program, such as an earlier build, to measure beside this one
    #[arg(long, value_name = "PATH", value_parser = existing_file)]
    baseline: Option<PathBuf>,
    /// The sandbox-agent program, to measure beside Daybook
    #[arg(long)]
    peer: Option<PathBuf>,
    /// Have Postgres wait this long before each commit, as on a cloud disk
    #[arg(long, default_value_t = 0)]
    commit_delay_ms: u64,
    /// How long `soak` lasts
    #[arg(long, default_value_t = 10)]
    minutes: u64,
    /// How many sessions `fleet` has
    #[arg(long, default_value_t = 10_000)]
    sessions: usize,
    /// What `proxy` runs behind its client
    #[arg(long, hide = true)]
    read_stamps: bool,
    #[arg(default_values = ["throughput", "latency", "turns", "reading", "crowd"])]
    parts: Vec<Part>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Chunks and tool updates a second
    Throughput,
    /// From agent to viewer, at a steady pace and around floods
    Latency,
    /// Empty turns, and a new session's first chunk
    Turns,
    /// What saving adds to a turn, and how much it stores
    Checkpoints,
    /// A session's start in a large repository with a slow setup
    Starts,
    /// Replay, many viewers, and the size of a stored turn
    Reading,
    /// 250 and 1,000 sessions at once, and memory
    Crowd,
    /// Thousands of live sessions on simulated runners, and a failover among them
    Fleet,
    /// A tenant's first turn while thousands of another's sessions wait
    Backlog,
    /// What a run's proxy adds to a model's chunk, and takes from a download
    Proxy,
    /// Every action, tool, page and command, on a small and a large store
    Wide,
    /// Memory, descriptors and table sizes under a long, steady load
    Soak,
}

impl Part {
    /// The other parts measure only this build of Daybook.
    fn compares_hosts(self) -> bool {
        match self {
            Self::Throughput
            | Self::Latency
            | Self::Turns
            | Self::Checkpoints
            | Self::Starts
            | Self::Backlog
            | Self::Crowd => true,
            Self::Reading | Self::Fleet | Self::Proxy | Self::Wide | Self::Soak => false,
        }
    }
}

fn existing_file(path: &str) -> Result<PathBuf, String> {
    match std::fs::canonicalize(path) {
        Ok(path) if path.is_file() => Ok(path),
        Ok(_) => Err("it is not a file".into()),
        Err(error) => Err(error.to_string()),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let options = Options::parse();
    if options.read_stamps {
        return proxy::read_stamps();
    }
    let mut columns = Vec::new();
    if options.baseline.is_some() {
        columns.push("Baseline");
    }
    if options.peer.is_some() {
        columns.push("sandbox-agent");
    }
    table::begin(&columns);
    for part in options.parts {
        if let Part::Proxy = part {
            proxy::measure().await;
            continue;
        }
        // Each part starts from new servers, so that none pays for the one before.
        let daybook = Daybook::start(&binary("daybook"), options.commit_delay_ms).await;
        let baseline;
        let mut hosts = vec![Host::Daybook(&daybook)];
        if part.compares_hosts() {
            if let Some(program) = &options.baseline {
                baseline = Daybook::start(program, options.commit_delay_ms).await;
                hosts.push(Host::Daybook(&baseline));
            }
            if let Some(program) = &options.peer {
                hosts.push(Host::peer(program).await);
            }
        }
        match part {
            Part::Throughput => throughput::chunks(&hosts).await,
            Part::Latency => latency::around_floods(&hosts).await,
            Part::Turns => throughput::turns(&hosts).await,
            Part::Checkpoints => checkpoints::measure(&hosts).await,
            Part::Starts => starts::measure(&hosts).await,
            Part::Reading => {
                footprint::stored_bytes(&daybook).await;
                latency::replay(&daybook).await;
                latency::many_viewers(&daybook).await;
            }
            Part::Crowd => latency::in_a_crowd(&hosts).await,
            Part::Fleet => fleet::live_sessions(&daybook, options.sessions).await,
            Part::Backlog => fleet::behind_a_backlog(&hosts).await,
            Part::Proxy => unreachable!("it starts a Daybook of its own"),
            Part::Wide => wide::compare(&daybook).await,
            Part::Soak => footprint::soak(&daybook, options.minutes).await,
        }
    }
}
