//! Every Prometheus metric. A service exports those that it has touched.

use std::{
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::{Router, routing::get};
use daybook_domain::{AdapterId, EndReason, Event, Outcome, PoolId, TenantId, name_of};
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

macro_rules! metrics {
    ($($visibility:vis $static:ident: $type:ty = $new:expr, $name:literal, $help:literal;)*) => {
        $($visibility static $static: LazyLock<$type> = LazyLock::new(|| register($name, $help, $new));)*
    };
}

metrics! {
    pub LEADER: Gauge = Gauge::default(), "leader", "1 on the projector that leads";
    pub COMMIT_SECONDS: Histogram = latency(), "commit_seconds", "How long a group commit took";
    pub PUBLISH_SECONDS: Histogram = latency(), "publish_seconds", "From a decision to JetStream's acknowledgement";
    pub DELIVERY_SECONDS: Histogram = latency(), "delivery_seconds", "From a decision to a gateway's viewers";
    pub VIEWERS: Gauge = Gauge::default(), "viewers", "Open event streams";
    EVENTS: Counter = Counter::default(), "events", "Events committed";
    TURNS: Labelled<Counter> = Family::default(), "turns", "Turns ended";
    RUNS_ENDED: Labelled<Counter> = Family::default(), "runs_ended", "Runs ended";
    TOKENS: Labelled<Counter> = Family::default(), "tokens", "Model tokens used";
    COST: Labelled<Counter> = Family::default(), "cost_microusd", "Millionths of a dollar spent";
    REQUESTS: Labelled<Counter> = Family::default(), "requests", "Requests, by the envelope's code";
    WAITING: Labelled<Gauge> = Family::default(), "work_waiting", "Sessions that wait for a run";
    OLDEST: Labelled<Gauge> = Family::default(), "work_oldest_seconds", "How long the first of them has waited";
    RUNS: Labelled<Gauge> = Family::default(), "runs", "Runs that this runner holds";
    SLOTS: Labelled<Gauge> = Family::default(), "run_slots", "Runs that this runner may hold";
}

/// Counts one viewer for as long as it lives.
pub struct Viewer(());

pub fn route() -> Router {
    let render = async || {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry()).ok();
        (
            [(
                "content-type",
                "application/openmetrics-text; version=1.0.0; charset=utf-8",
            )],
            text,
        )
    };
    Router::new().route("/metrics", get(render))
}

/// Begins a projector's series at zero, since Prometheus cannot see the first increase of one that was absent.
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

/// Counts what a committed event ends.
pub fn count_ending(tenant: &TenantId, event: &Event) {
    match event {
        Event::RunEnded(ended) => add(&RUNS_ENDED, &[("reason", &name_of(&ended.reason))], 1),
        Event::TurnEnded(ended) => {
            let (tenant, usage) = (("tenant", tenant.as_str()), ended.usage);
            add(&TURNS, &[("outcome", &name_of(&ended.outcome))], 1);
            add(
                &COST,
                &[tenant],
                (usage.cost_usd.unwrap_or(0.0) * 1e6).round() as u64,
            );
            for (kind, tokens) in [
                ("input", usage.input_tokens),
                ("output", usage.output_tokens),
                ("cached", usage.cached_tokens),
            ] {
                add(&TOKENS, &[tenant, ("kind", kind)], tokens.unwrap_or(0));
            }
        }
        _ => {}
    }
}

pub fn count_request(action: &str, code: u32) {
    add(
        &REQUESTS,
        &[("action", action), ("code", &code.to_string())],
        1,
    );
}

pub fn set_queue(pool: &PoolId, adapter: &AdapterId, waiting: usize, oldest: Duration) {
    let labels = labels(&[("pool", pool.as_str()), ("adapter", adapter.as_str())]);
    WAITING.get_or_create(&labels).set(waiting as i64);
    OLDEST
        .get_or_create(&labels)
        .set(oldest.as_secs().cast_signed());
}

/// Only the leader knows the queues.
pub fn end_term() {
    LEADER.set(0);
    WAITING.clear();
    OLDEST.clear();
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

fn latency() -> Histogram {
    Histogram::new(exponential_buckets(0.000_5, 2.0, 16))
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
