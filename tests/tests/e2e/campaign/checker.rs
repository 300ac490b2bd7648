//! Compares what clients were told, what subscribers saw, what agents received and what Postgres
//! holds.

use std::collections::{BTreeMap, HashMap, HashSet};

use daybook_tests::prelude::*;

use super::{
    clients::{COUNT, Told},
    cluster::Cluster,
};

/// Several times what a debug build needs, and far less than an unbounded queue would reach.
const PEAK_MEGABYTES: u64 = 300;

/// The rows of commits by a projector other than the one that was elected last.
const STALE_COMMITS: &str = "
    witness wrote where deed = 'wrote' and who <> (
        select who from witness
        where deed = 'elected' and place < wrote.place
        order by place desc limit 1)";

pub struct Record {
    told: Told,
    /// Every session's events, as Postgres has them in the end.
    logs: BTreeMap<String, Events>,
    published: Vec<String>,
    overheard: Vec<String>,
    /// How often agents were prompted with each tag.
    received: HashMap<String, usize>,
    /// Commits by a projector other than the one elected last.
    stale_commits: i64,
    answers_before_rebuild: Vec<Value>,
    answers_after_rebuild: Vec<Value>,
    peak_megabytes: u64,
}

/// Notes a violation of a promise unless the condition holds.
macro_rules! check {
    ($found:ident, $holds:expr, $($message:tt)+) => {
        if !$holds {
            $found.push(format!($($message)+));
        }
    };
}

impl Record {
    /// Stops the runners first, so that no more events come.
    pub async fn collect(cluster: &mut Cluster, told: Told) -> Self {
        let stack = &mut cluster.stack;
        let peak_megabytes = stack.services().map(Process::peak_megabytes).max().unwrap();
        for runner in &mut stack.runners {
            runner.signal(Signal::TERM);
        }
        until("every run to end", async || {
            stack.postgres.count("sessions where active").await == 0
        })
        .await;
        stack.until_all_is_published().await;
        let api = cluster.restarted_gateway().await;
        let postgres = cluster.stack.postgres.connect().await;
        let list_sessions = "select id from logs where kind = 'session'";
        let mut logs = BTreeMap::new();
        for row in postgres.query(list_sessions, &[]).await.unwrap() {
            logs.insert(row.get(0), api.session(row.get(0)).events().await);
        }
        cluster.read_jetstream().await;

        let stack = &cluster.stack;
        let stale_commits = stack.postgres.count(STALE_COMMITS).await;
        let answers_before_rebuild = answers(&api, logs.keys(), &told).await;
        stack.cli(&["admin", "rebuild"]).await.ok();
        let answers_after_rebuild = answers(&api, logs.keys(), &told).await;
        Self {
            told,
            logs,
            published: cluster.published.clone(),
            overheard: cluster.overheard.lock().unwrap().clone(),
            received: count_received_tags(stack),
            stale_commits,
            answers_before_rebuild,
            answers_after_rebuild,
            peak_megabytes,
        }
    }

    pub fn summary(&self) -> String {
        let count = |kind| self.logs.values().map(|log| log.count(kind)).sum::<usize>();
        let mut outcomes = BTreeMap::<_, u32>::new();
        for ended in self.logs.values().flat_map(|log| list(log, "turn.ended")) {
            *outcomes
                .entry(ended["outcome"].as_str().unwrap().to_owned())
                .or_default() += 1;
        }
        let events: usize = self.logs.values().map(|log| log.lines.len()).sum();
        format!(
            "{} sessions, {} runs, {events} events, {} approvals, {} tasks, \
             turns {outcomes:?}, at most {} MB a service",
            self.logs.len(),
            count("run.claimed"),
            self.told.approvals.len(),
            self.told.tasks.len(),
            self.peak_megabytes
        )
    }

    pub fn violations(&self) -> Vec<String> {
        let mut found = Vec::new();
        self.check_what_was_told(&mut found);
        self.check_jetstream(&mut found);
        for (id, log) in &self.logs {
            check!(
                found,
                log.sequences().into_iter().eq(1..=log.lines.len() as u64),
                "P2: {id} has a gap"
            );
            check_runs(id, log, &mut found);
            self.check_turns(id, log, &mut found);
        }
        check!(
            found,
            self.stale_commits == 0,
            "P5: a replaced leader made {} commits",
            self.stale_commits
        );
        found.extend(
            self.told
                .stale_reads
                .iter()
                .map(|read| format!("P6: {read}")),
        );
        let answers_before = self.answers_before_rebuild.iter();
        for (before, after) in answers_before.zip(&self.answers_after_rebuild) {
            check!(
                found,
                before == after,
                "P7: a rebuild changed {before} to {after}"
            );
        }
        check!(
            found,
            self.peak_megabytes < PEAK_MEGABYTES,
            "P10: a service grew to {} MB",
            self.peak_megabytes
        );
        let is_done = |ended: Value| ended["outcome"] == "done";
        check!(
            found,
            self.logs
                .values()
                .flat_map(|log| list(log, "turn.ended"))
                .any(is_done),
            "no turn was done"
        );
        found
    }

    fn check_what_was_told(&self, found: &mut Vec<String>) {
        for (id, viewed) in &self.told.viewed {
            check!(
                found,
                self.logs[id].lines.starts_with(viewed),
                "P1, P2: the viewer of {id} saw other events"
            );
        }
        let stored: HashSet<_> = self.logs.values().flat_map(|log| &log.lines).collect();
        check!(
            found,
            !self.overheard.is_empty(),
            "the subscriber received nothing"
        );
        for line in &self.overheard {
            check!(
                found,
                stored.contains(line),
                "P1: a subscriber received what Postgres lacks: {line}"
            );
        }
        for (tag, (id, turn)) in &self.told.prompts {
            let queued = list(&self.logs[id], "turn.queued")
                .into_iter()
                .filter(|queued| tag_of(queued) == tag);
            let turns: Vec<_> = queued.map(|queued| queued["turn_id"].clone()).collect();
            check!(
                found,
                turns == [*turn],
                "P1, P4: {tag} was accepted as turn {turn} of {id}, and is {turns:?}"
            );
            let times = self.received.get(tag).copied().unwrap_or(0);
            check!(
                found,
                times <= 1,
                "P4: turn {turn} of {id} reached agents {times} times"
            );
        }
        for (id, interaction) in &self.told.approvals {
            let mut answers = list(&self.logs[id], "interaction.resolved");
            answers.retain(|answer| answer["id"] == *interaction);
            check!(
                found,
                includes(&json!(answers), &json!([{"decision": "approved"}])),
                "P1: {id} has {answers:?}"
            );
        }
        let mut sessions = self.told.viewed.len();
        for (tag, task) in &self.told.tasks {
            let attempts = task["attempts"].as_array().unwrap();
            let logs = attempts
                .iter()
                .map(|attempt| &self.logs[attempt["sessionId"].as_str().unwrap()]);
            let started: usize = logs.map(|log| log.count("turn.started")).sum();
            check!(
                found,
                self.received.get(tag).is_none_or(|times| *times <= started),
                "P4: {task} ran too often"
            );
            sessions += attempts.len();
        }
        check!(
            found,
            self.logs.len() == sessions,
            "P4: {sessions} sessions were asked for, and {} made",
            self.logs.len()
        );
    }

    fn check_jetstream(&self, found: &mut Vec<String>) {
        let mut seen = HashSet::new();
        let mut firsts = HashMap::<String, Vec<String>>::new();
        for line in self.published.iter().filter(|line| seen.insert(*line)) {
            let event: Value = serde_json::from_str(line).unwrap();
            firsts
                .entry(event["source"].as_str().unwrap().into())
                .or_default()
                .push(line.clone());
        }
        for (id, log) in &self.logs {
            let firsts = firsts
                .remove(&format!("/tenants/default/sessions/{id}"))
                .unwrap_or_default();
            let same = firsts
                .iter()
                .zip(&log.lines)
                .take_while(|(a, b)| a == b)
                .count();
            let held = firsts.len();
            let all = log.lines.len();
            check!(
                found,
                firsts == log.lines,
                "P3: JetStream has {held} of {id}'s {all} events, and differs after {same}"
            );
        }
    }

    /// Each turn says what its agent remembers, then what its file holds between bars, and then
    /// counts.
    fn check_turns(&self, id: &str, log: &Events, found: &mut Vec<String>) {
        // The turns whose tag was seen to be written, until an event says that it may be lost.
        let mut in_memory = BTreeMap::new();
        let mut in_file = BTreeMap::new();
        let queued = list(log, "turn.queued");
        let mut text = String::new();
        let mut ended = Vec::new();
        for (kind, data) in log
            .kinds()
            .into_iter()
            .zip(log.parsed.iter().map(|event| &event["data"]))
        {
            match kind {
                "run.ready" => {
                    let lost = data["lostTurns"].as_array().unwrap();
                    in_file.retain(|turn, _| !lost.contains(&json!(turn)));
                    in_memory.retain(|turn, _| {
                        !lost.contains(&json!(turn)) && data["restored"] != "transcript"
                    });
                }
                "text.delta" => text += data["text"].as_str().unwrap(),
                "turn.ended"
                    if !ended.contains(&data["turn_id"]) && !was_started(log, &data["turn_id"]) =>
                {
                    ended.push(data["turn_id"].clone());
                }
                "turn.ended" => {
                    let turn = data["turn_id"].as_u64().unwrap();
                    let text = std::mem::take(&mut text);
                    let tag = tag_of(&queued[turn as usize]);
                    let is_done = data["outcome"] == "done";
                    ended.push(json!(turn));
                    check!(
                        found,
                        data["outcome"] != "failed",
                        "turn {turn} of {id} failed: {data}"
                    );
                    check!(
                        found,
                        !is_done || self.received.contains_key(tag),
                        "P4: no agent got turn {turn} of {id}"
                    );
                    let numbers = match text.splitn(3, '|').collect::<Vec<_>>()[..] {
                        [memory, file, numbers] => {
                            in_memory.insert(turn, tag);
                            in_file.insert(turn, tag);
                            for (shown, kept) in [(memory, &in_memory), (file, &in_file)] {
                                let lacking: Vec<_> = kept
                                    .iter()
                                    .filter(|(_, tag)| !shown.contains(**tag))
                                    .collect();
                                check!(
                                    found,
                                    lacking.is_empty(),
                                    "P8: turn {turn} of {id} lacks {lacking:?} in {text}"
                                );
                            }
                            numbers.trim_start()
                        }
                        // It was cut off while it said what it remembers.
                        _ if text.starts_with("tag") => "",
                        _ => &text,
                    };
                    let is_sound = if is_done {
                        numbers == counted(COUNT)
                    } else {
                        counted(COUNT).starts_with(numbers)
                    };
                    check!(
                        found,
                        is_sound,
                        "P4, P10: turn {turn} of {id} ended {} with {text:?}",
                        data["outcome"]
                    );
                }
                _ => {}
            }
        }
        ended.sort_by_key(Value::as_u64);
        check!(
            found,
            ended
                .iter()
                .eq(queued.iter().map(|queued| &queued["turn_id"])),
            "P4: {id} ended turns {ended:?}"
        );
    }
}

/// How often agents were prompted with each tag, which is the first line of a block of text.
fn count_received_tags(stack: &Stack) -> HashMap<String, usize> {
    let mut received = HashMap::new();
    for params in stack.agents.params("session/prompt") {
        for block in params["prompt"].as_array().unwrap() {
            if let Some(text) = block["text"].as_str()
                && let Some(tag) = text.lines().next()
            {
                *received.entry(tag.into()).or_default() += 1;
            }
        }
    }
    received
}

/// Runs never overlap, and only one of them starts a turn or speaks.
fn check_runs(id: &str, log: &Events, found: &mut Vec<String>) {
    let mut is_held = false;
    for (place, kind) in log.kinds().into_iter().enumerate() {
        let (needs_run, leaves_run) = match kind {
            "run.claimed" => (false, true),
            "run.ended" => (true, false),
            // A session that is stopped before its first run gets an empty one.
            "checkpoint.saved" if log.parsed[place]["data"]["data"] == json!({}) => continue,
            "run.ready" | "turn.started" | "text.delta" | "checkpoint.saved" => (true, true),
            _ => continue,
        };
        check!(
            found,
            is_held == needs_run,
            "P5: {id} has {kind} at {}",
            place + 1
        );
        is_held = leaves_run;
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

fn list(log: &Events, kind: &str) -> Vec<Value> {
    serde_json::from_value(log.of(kind)).unwrap()
}

fn was_started(log: &Events, turn: &Value) -> bool {
    list(log, "turn.started")
        .iter()
        .any(|started| started["turn_id"] == *turn)
}

fn tag_of(queued: &Value) -> &str {
    queued["input"][0]["text"]
        .as_str()
        .unwrap()
        .lines()
        .next()
        .unwrap()
}
