//! Whatever is committed, published, saved or lost, each log's events first appear in order.

use std::collections::BTreeMap;

use daybook_domain::{LogName, Millis, Seq, TaskId, TenantId};
use daybook_store::{BatchId, Log, LogKey, Progress, Unread};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::backlog::{Backlog, Committed, Next, Outgoing};

const LOGS: usize = 3;

#[derive(Clone, Debug)]
enum Step {
    Commit {
        log: usize,
        events: u64,
        is_large: bool,
    },
    Publish {
        log: usize,
    },
    Save {
        arrives: bool,
        is_confirmed: bool,
    },
    Crash,
}

/// A leader's backlog, with Postgres and JetStream around it.
#[derive(Default)]
struct World {
    backlog: Backlog,
    has_task: [bool; LOGS],
    heads: [u64; LOGS],
    on_jetstream: [u64; LOGS],
    /// The log of each commit, and where it stood before.
    outbox: Vec<(usize, Seq)>,
    saved_through: BatchId,
    saved: BTreeMap<LogKey, Seq>,
}

impl World {
    fn take(&mut self, step: &Step) {
        match *step {
            Step::Commit {
                log,
                events,
                is_large,
            } => self.commit(log, events, is_large),
            Step::Publish { log } => self.publish(log),
            Step::Save {
                arrives,
                is_confirmed,
            } => self.save(arrives, is_confirmed),
            Step::Crash => self.crash(),
        }
        for behind in self.backlog.take_newly_behind() {
            let has_task = &mut self.has_task[behind.key.0 as usize];
            assert!(!*has_task, "a log has two tasks");
            *has_task = true;
        }
    }

    fn commit(&mut self, log: usize, events: u64, is_large: bool) {
        let before = self.heads[log];
        self.heads[log] += events;
        self.outbox.push((log, Seq(before)));
        let event = |seq| Outgoing {
            seq: Seq(seq),
            time: Millis(0),
            kind: "test".into(),
            line: vec![0; if is_large { 300_000 } else { 1 }].into(),
        };
        let committed = Committed {
            log: Log {
                head: Seq(self.heads[log]),
                ..Log::new(LogKey(log as i64), name())
            },
            events: (before + 1..=self.heads[log]).map(event).collect(),
            is_purged: false,
        };
        self.backlog
            .add_commit(BatchId(self.outbox.len() as i64), vec![committed]);
    }

    fn publish(&mut self, log: usize) {
        if !self.has_task[log] {
            return;
        }
        let seq = match self.backlog.next(LogKey(log as i64)) {
            Next::Cached { events, first } => events[first].seq,
            Next::Stored { after, .. } => after.next(),
            Next::Nothing | Next::Erasure => {
                self.has_task[log] = false;
                return;
            }
        };
        assert!(seq.0 <= self.on_jetstream[log] + 1, "a hole before {seq}");
        self.on_jetstream[log] = self.on_jetstream[log].max(seq.0);
        self.backlog.advance(LogKey(log as i64), seq);
    }

    fn save(&mut self, arrives: bool, is_confirmed: bool) {
        let Some(progress) = self.backlog.take_progress() else {
            return;
        };
        if arrives {
            let Progress {
                through,
                behind,
                caught_up,
            } = &progress;
            self.saved_through = self.saved_through.max(*through);
            self.saved.extend(behind.iter().copied());
            self.saved.retain(|key, _| !caught_up.contains(key));
        }
        if !arrives || !is_confirmed {
            self.backlog.put_back(progress);
        }
    }

    fn crash(&mut self) {
        let unread = |log: usize, position| Unread {
            log: Log {
                head: Seq(self.heads[log]),
                ..Log::new(LogKey(log as i64), name())
            },
            position,
            is_purged: false,
        };
        let saved = self
            .saved
            .iter()
            .map(|(key, seq)| unread(key.0 as usize, *seq));
        let unsaved = &self.outbox[self.saved_through.0 as usize..];
        let unsaved = unsaved.iter().map(|(log, seq)| unread(*log, *seq));
        let mut backlog = Backlog::default();
        backlog.add_saved(saved.collect());
        backlog.add_unsaved(unsaved.collect(), BatchId(self.outbox.len() as i64));
        self.backlog = backlog;
        self.has_task = [false; LOGS];
    }
}

fn name() -> LogName {
    LogName::Task(TenantId::known("tenant"), TaskId::known("task"))
}

fn any_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        3 => (0..LOGS, 1..4_u64, any::<bool>())
            .prop_map(|(log, events, is_large)| Step::Commit { log, events, is_large }),
        9 => (0..LOGS).prop_map(|log| Step::Publish { log }),
        3 => any::<(bool, bool)>()
            .prop_map(|(arrives, is_confirmed)| Step::Save { arrives, is_confirmed }),
        1 => Just(Step::Crash),
    ]
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn no_event_is_passed_over(steps in prop::collection::vec(any_step(), 0..80)) {
        let mut world = World::default();
        for step in &steps {
            world.take(step);
        }
        while let Some(log) = world.has_task.iter().position(|has_task| *has_task) {
            world.publish(log);
        }
        world.save(true, true);

        prop_assert_eq!(world.on_jetstream, world.heads);
        prop_assert_eq!(world.saved, BTreeMap::new());
        prop_assert_eq!(world.saved_through.0, world.outbox.len() as i64);
    }
}
