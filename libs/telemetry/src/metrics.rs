//! Every Prometheus metric. A service exports those that it has touched.

use std::{
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::{Router, routing::get};
use daybook_domain::{AdapterId, EndReason, Event, Outcome, PoolId, TenantId, Usage, name_of};
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

type Labelled<M> = Family<Vec<(&'static str, String)>, M>;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Declares statics that register themselves on first use. The comment of each is its help text.
macro_rules! metrics {
    ($(#[doc = $help:literal] $visibility:vis $static:ident: $type:ty = $name:literal;)*) => {
        $(
            #[doc = $help]
            $visibility static $static: LazyLock<$type> =
                LazyLock::new(|| register($name, $help.trim(), <$type>::default()));
        )*
    };
}

metrics! {
    /// 1 on the projector that leads
    pub LEADER: Gauge = "leader";
    /// Open event streams
    pub VIEWERS: Gauge = "viewers";
    /// Events committed
    EVENTS: Counter = "events";
    /// Turns ended
    TURNS: Labelled<Counter> = "turns";
    /// Runs ended
    RUNS_ENDED: Labelled<Counter> = "runs_ended";
    /// Model tokens used
    TOKENS: Labelled<Counter> = "tokens";
    /// Millionths of a dollar spent
    COST: Labelled<Counter> = "cost_microusd";
    /// Requests, by the envelope's code
    REQUESTS: Labelled<Counter> = "requests";
    /// Sessions that wait for a run
    WAITING: Labelled<Gauge> = "work_waiting";
    /// How long the first of them has waited
    OLDEST: Labelled<Gauge> = "work_oldest_seconds";
    /// 1 for writes or publishing while it does not work, with the cause
    TROUBLE: Labelled<Gauge> = "trouble";
    /// Events that JetStream does not have yet
    pub UNPUBLISHED: Gauge = "unpublished_events";
    /// Runs that this runner holds
    RUNS: Labelled<Gauge> = "runs";
    /// Runs that this runner may hold
    SLOTS: Labelled<Gauge> = "run_slots";
}

pub static COMMIT_SECONDS: LazyLock<Histogram> =
    LazyLock::new(|| register_latency("commit_seconds", "How long a group commit took"));
pub static PUBLISH_SECONDS: LazyLock<Histogram> = LazyLock::new(|| {
    register_latency(
        "publish_seconds",
        "From a decision to JetStream's acknowledgement",
    )
});
pub static DELIVERY_SECONDS: LazyLock<Histogram> = LazyLock::new(|| {
    register_latency("delivery_seconds", "From a decision to a gateway's viewers")
});

/// Counts one viewer for as long as it lives.
pub struct Viewer(());

pub fn route() -> Router {
    let render = async || {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry()).ok();
        ([("content-type", CONTENT_TYPE)], text)
    };
    Router::new().route("/metrics", get(render))
}

/// Begins a projector's series at zero, since Prometheus cannot see the first increase of one that
/// was absent.
pub fn begin_projector() {
    use EndReason::{Drained, Exited, Idle, Killed, Lost, StartFailed, Stopped};
    LEADER.set(0);
    EVENTS.inc_by(0);
    LazyLock::force(&PUBLISH_SECONDS);
    for outcome in [
        Outcome::Done,
        Outcome::Failed,
        Outcome::Cancelled,
        Outcome::Interrupted,
    ] {
        add(&TURNS, &[("outcome", &name_of(&outcome))], 0);
    }
    for reason in [Stopped, Idle, Drained, Exited, Killed, StartFailed, Lost] {
        add(&RUNS_ENDED, &[("reason", &name_of(&reason))], 0);
    }
}

pub fn count_committed(events: usize) {
    EVENTS.inc_by(events as u64);
}

/// Counts a committed event if it ends a run or a turn.
pub fn count_ending(tenant: &TenantId, event: &Event) {
    match event {
        Event::RunEnded(ended) => add(&RUNS_ENDED, &[("reason", &name_of(&ended.reason))], 1),
        Event::TurnEnded(ended) => {
            add(&TURNS, &[("outcome", &name_of(&ended.outcome))], 1);
            count_usage(tenant, ended.usage);
        }
        _ => {}
    }
}

fn count_usage(tenant: &TenantId, usage: Usage) {
    let tenant_label = ("tenant", tenant.as_str());
    let micro_usd = (usage.cost_usd.unwrap_or(0.0) * 1e6).round() as u64;
    add(&COST, &[tenant_label], micro_usd);
    for (kind, tokens) in [
        ("input", usage.input_tokens),
        ("output", usage.output_tokens),
        ("cached", usage.cached_tokens),
    ] {
        add(
            &TOKENS,
            &[tenant_label, ("kind", kind)],
            tokens.unwrap_or(0),
        );
    }
}

pub fn count_request(action: &str, code: u32) {
    let code = code.to_string();
    add(&REQUESTS, &[("action", action), ("code", &code)], 1);
}

pub fn set_queue(pool: &PoolId, adapter: &AdapterId, waiting: usize, oldest: Duration) {
    let labels = labels(&[("pool", pool.as_str()), ("adapter", adapter.as_str())]);
    WAITING.get_or_create(&labels).set(waiting as i64);
    OLDEST
        .get_or_create(&labels)
        .set(oldest.as_secs().cast_signed());
}

/// Clears the queues' gauges too, since only the leader knows them.
pub fn end_term() {
    LEADER.set(0);
    UNPUBLISHED.set(0);
    WAITING.clear();
    OLDEST.clear();
}

/// Each is a part that does not work, and its cause.
pub fn set_troubles(troubles: &[(&str, String)]) {
    let family = &*TROUBLE;
    // Held, so that no scrape sees the moment between the old and the new.
    let _registry = registry();
    family.clear();
    for (part, cause) in troubles {
        family
            .get_or_create(&labels(&[("part", part), ("cause", cause)]))
            .set(1);
    }
}

pub fn set_runs(pool: &PoolId, runs: u32, slots: u32) {
    let labels = labels(&[("pool", pool.as_str())]);
    RUNS.get_or_create(&labels).set(runs.into());
    SLOTS.get_or_create(&labels).set(slots.into());
}

impl Viewer {
    pub fn arrive() -> Self {
        VIEWERS.inc();
        Self(())
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        VIEWERS.dec();
    }
}

fn add(family: &Labelled<Counter>, pairs: &[(&'static str, &str)], amount: u64) {
    family.get_or_create(&labels(pairs)).inc_by(amount);
}

/// Each value is an id or a name of Daybook's own, so none needs escaping.
fn labels(pairs: &[(&'static str, &str)]) -> Vec<(&'static str, String)> {
    pairs
        .iter()
        .map(|(name, value)| (*name, (*value).into()))
        .collect()
}

/// Its buckets double from half a millisecond to 16 seconds.
fn register_latency(name: &str, help: &str) -> Histogram {
    let histogram = Histogram::new(exponential_buckets(0.000_5, 2.0, 16));
    register(name, help, histogram)
}

fn register<M: Metric + Clone>(name: &str, help: &str, metric: M) -> M {
    registry().register(name, help, metric.clone());
    metric
}

fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: LazyLock<Mutex<Registry>> =
        LazyLock::new(|| Mutex::new(Registry::with_prefix("daybook")));
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}
