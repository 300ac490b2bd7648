//! The benchmarks. `make bench` runs them, and docs/performance.md has their method and figures.

mod footprint;
mod host;
mod latency;
mod listener;
mod seed;
mod table;
mod throughput;
mod wide;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use crate::host::{Daybook, Host};

#[derive(Parser)]
struct Options {
    /// The sandbox-agent program, to measure beside Daybook
    #[arg(long)]
    peer: Option<PathBuf>,
    /// Have Postgres wait this long before each commit, as on a cloud disk
    #[arg(long, default_value_t = 0)]
    commit_delay_ms: u64,
    /// How long `soak` lasts
    #[arg(long, default_value_t = 10)]
    minutes: u64,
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
    /// Replay, many viewers, and the size of a stored turn
    Reading,
    /// 250 and 1,000 sessions at once, and memory
    Crowd,
    /// Every action, tool, page and command, on a small and a large store
    Wide,
    /// Memory, descriptors and table sizes under a long, steady load
    Soak,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let options = Options::parse();
    table::begin();
    for part in options.parts {
        // Each part starts from new servers, so that none pays for the one before.
        let daybook = Daybook::start(options.commit_delay_ms).await;
        let mut hosts = vec![Host::Daybook(&daybook)];
        if let Some(program) = &options.peer {
            hosts.push(Host::peer(program).await);
        }
        match part {
            Part::Throughput => throughput::chunks(&hosts).await,
            Part::Latency => latency::around_floods(&hosts).await,
            Part::Turns => throughput::turns(&hosts).await,
            Part::Reading => {
                footprint::stored_bytes(&daybook).await;
                latency::replay(&daybook).await;
                latency::many_viewers(&daybook).await;
            }
            Part::Crowd => latency::in_a_crowd(&hosts).await,
            Part::Wide => wide::compare(&daybook).await,
            Part::Soak => footprint::soak(&daybook, options.minutes).await,
        }
    }
}
