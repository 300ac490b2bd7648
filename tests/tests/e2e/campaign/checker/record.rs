//! Gathers all that is known at the end of a campaign.

use std::collections::{BTreeMap, HashMap};

use daybook_tests::prelude::*;

use crate::campaign::{
    clients::{AUDITED_ROLE, Told},
    cluster::Cluster,
    provider::{REAL_KEY, ServedCall},
    script::tag_of,
};
use crate::webhooks::until_delivered;

/// The rows of commits by a projector other than the one that was elected last.
const STALE_COMMITS: &str = "
    witness wrote where deed = 'wrote' and who <> (
        select who from witness
        where deed = 'elected' and place < wrote.place
        order by place desc limit 1)";

pub struct Record {
    pub(super) told: Told,
    /// Every session's events, as Postgres has them in the end.
    pub(super) logs: BTreeMap<String, Events>,
    pub(super) published: Vec<String>,
    pub(super) overheard: Vec<String>,
    /// What the webhook's endpoint was sent.
    pub(super) posts: Vec<Posted>,
    /// How often agents were given each tag, as a prompt or as a steer.
    pub(super) received: HashMap<String, usize>,
    pub(super) agents_were_sent_key: bool,
    pub(super) served: Vec<ServedCall>,
    /// What `usage:report` says that the tenant has spent.
    pub(super) reported_usd: f64,
    /// The `maxSessions` of each committed write of the audited role.
    pub(super) role_writes: Vec<u64>,
    /// The entries of the audit trail that are no refusals.
    pub(super) trail: Vec<Value>,
    /// Commits by a projector other than the one elected last.
    pub(super) stale_commits: i64,
    pub(super) answers_before_rebuild: Vec<Value>,
    pub(super) answers_after_rebuild: Vec<Value>,
    pub(super) peak_megabytes: u64,
}

impl Record {
    pub async fn collect(cluster: &mut Cluster, told: Told) -> Self {
        let services = cluster.stack.services();
        let peak_megabytes = services.map(Process::peak_megabytes).max().unwrap();
        settle(cluster).await;
        let api = cluster.restarted_gateway().await;
        let postgres = cluster.stack.postgres.connect().await;
        let list_sessions = "select id from logs where kind = 'session'";
        let mut logs = BTreeMap::new();
        for row in postgres.query(list_sessions, &[]).await.unwrap() {
            logs.insert(row.get(0), api.session(row.get(0)).events().await);
        }
        cluster.read_jetstream().await;

        let stack = &cluster.stack;
        let usage = api.ok("usage:report", json!({})).await;
        let stale_commits = stack.postgres.count(STALE_COMMITS).await;
        let answers_before_rebuild = answers(&api, logs.keys(), &told).await;
        stack.cli(&["admin", "rebuild"]).await.ok();
        let answers_after_rebuild = answers(&api, logs.keys(), &told).await;
        let overheard = cluster.overheard.lock().unwrap().clone();
        Self {
            told,
            logs,
            published: cluster.published.clone(),
            overheard,
            posts: cluster.receiver.posts(),
            received: count_received_tags(stack),
            agents_were_sent_key: stack.agents.mention(REAL_KEY),
            served: cluster.provider.calls(),
            reported_usd: usage[0]["usage"]["costUsd"].as_f64().unwrap_or(0.0),
            role_writes: role_writes(stack).await,
            trail: trail(&api).await,
            stale_commits,
            answers_before_rebuild,
            answers_after_rebuild,
            peak_megabytes,
        }
    }

    pub(super) fn times_received(&self, tag: &str) -> usize {
        self.received.get(tag).copied().unwrap_or(0)
    }
}

/// Stops the runners and the gateways, so that no more events come, and waits until all have gone
/// out. A gateway could still be working on a request that its client gave up.
async fn settle(cluster: &mut Cluster) {
    cluster.receiver.answer(|_| 204);
    let stack = &mut cluster.stack;
    for gateway in &mut stack.gateways {
        gateway.kill();
    }
    for runner in &mut stack.runners {
        runner.signal(Signal::TERM);
    }
    until("every run to end", async || {
        stack.postgres.count("sessions where active").await == 0
    })
    .await;
    stack.until_all_is_published().await;
    until_delivered(stack).await;
    until("the audit trail to be published", async || {
        stack.postgres.count("audit where not is_published").await == 0
    })
    .await;
}

fn count_received_tags(stack: &Stack) -> HashMap<String, usize> {
    let mut texts = Vec::new();
    for params in stack.agents.params("session/prompt") {
        let blocks = params["prompt"].as_array().unwrap();
        texts.extend(blocks.iter().map(|block| block["text"].clone()));
    }
    for result in stack.agents.results() {
        if let Some(steers) = result["messages"].as_array() {
            texts.extend_from_slice(steers);
        }
    }
    let mut received = HashMap::new();
    for text in texts.iter().filter_map(Value::as_str) {
        *received.entry(tag_of(text).into()).or_default() += 1;
    }
    received
}

async fn role_writes(stack: &Stack) -> Vec<u64> {
    let postgres = stack.postgres.connect().await;
    let sql = "select (body::json ->> 'maxSessions')::bigint from role_writes where name = $1";
    let rows = postgres.query(sql, &[&AUDITED_ROLE]).await.unwrap();
    rows.iter().map(|row| row.get::<_, i64>(0) as u64).collect()
}

async fn trail(api: &Api) -> Vec<Value> {
    let mut entries = Vec::new();
    let mut filter = json!({"refused": false, "limit": 1000});
    loop {
        let mut page = api.ok("audit:list", filter.clone()).await;
        entries.append(page["items"].as_array_mut().unwrap());
        if page["cursor"].is_null() {
            return entries;
        }
        filter["cursor"] = page["cursor"].take();
    }
}

async fn answers(api: &Api, sessions: impl Iterator<Item = &String>, told: &Told) -> Vec<Value> {
    let mut answers = vec![
        api.ok("usage:report", json!({"groupBy": "adapter"})).await,
        api.ok("sessions:list", json!({})).await,
    ];
    for session in sessions.map(|id| api.session(id)) {
        for action in [
            "session:read",
            "turns:list",
            "messages:list",
            "checkpoint:get",
        ] {
            answers.push(session.just(action).await);
        }
    }
    for task in told.tasks.values() {
        answers.push(api.ok("tasks:get", task["id"].clone()).await);
    }
    answers
}
