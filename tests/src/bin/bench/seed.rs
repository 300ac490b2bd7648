//! Fills a store with finished sessions. The domain makes their events and the store commits them,
//! as a leader would.

use std::{path::Path, sync::Arc, time::Duration};

use daybook_domain::{
    AdapterId, Chosen, Claimant, Command, DEFAULT, Delta, EndReason, Ending, Fields, IfBusy,
    Millis, Offer, Origin, PoolId, Prompt, Report, Requester, RunEnded, RunId, RunnerId,
    SandboxKind, Session, SessionId, SessionRef, Settings, TenantId, UpdateKind, Usage,
    WorkspaceId, decide, decide::Context,
};
use daybook_store::{Batch, Cursor, Epoch, Log, LogKey, OpenLog, Progress, Reader, Store};
use serde_json::json;

use crate::host::Daybook;

pub const EVENTS_PER_TURN: usize = 88;
pub const RARE_WORD: &str = "quokka";
const SESSIONS_PER_COMMIT: usize = 200;

struct Seeder {
    store: Store,
    epoch: Epoch,
    publisher: Cursor,
    settings: Arc<Settings>,
    prose: String,
    last_key: LogKey,
}

struct SeededSession {
    log: OpenLog<Session>,
    context: Context,
}

/// The manual and the licence, as text that nothing was tuned on.
pub fn prose() -> String {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut prose = String::new();
    for entry in std::fs::read_dir(root.join("docs")).unwrap() {
        let page = entry.unwrap().path();
        if page.extension().is_some_and(|kind| kind == "md") {
            prose += &std::fs::read_to_string(page).unwrap();
        }
    }
    prose += &std::fs::read_to_string(root.join("LICENSE")).unwrap();
    prose.retain(|character| character.is_ascii());
    prose
}

/// Adds `NAME-0`, `NAME-1`... of one turn each, and `NAME-long` of `long_turns`, all in one
/// workspace.
pub async fn fill(
    daybook: &Daybook,
    name: &str,
    workspace: &str,
    sessions: usize,
    long_turns: usize,
) {
    let store = Store::new(daybook.runtime["databaseUrl"].as_str().unwrap(), 2).unwrap();
    // The projector stands by for as long as this keeps committing.
    let epoch = store.campaign(Duration::ZERO, None).await.unwrap().unwrap();
    let settings = Arc::new(Settings {
        workspace_id: Some(WorkspaceId::known(workspace)),
        ..Settings::new(AdapterId::known("scripted"), PoolId::known(DEFAULT))
    });
    let mut seeder = Seeder {
        last_key: store.last_log_key().await.unwrap(),
        publisher: Cursor::new(store.clone(), Reader::JetStream, epoch),
        store,
        epoch,
        settings,
        prose: prose(),
    };

    let mut long = [seeder.begin(&format!("{name}-long"), 0)];
    for turn in 0..long_turns {
        long[0].turn(&seeder.prose);
        if turn % 24 == 23 {
            seeder.commit(&mut long).await;
        }
    }
    long[0].report(Report::Ended {
        ended: RunEnded::because(EndReason::Idle),
        steers_heard: 0,
    });
    seeder.commit(&mut long).await;

    for first in (0..sessions).step_by(SESSIONS_PER_COMMIT) {
        let mut group = Vec::new();
        for number in first..sessions.min(first + SESSIONS_PER_COMMIT) {
            let mut session = seeder.begin(&format!("{name}-{number}"), number);
            session.turn(&seeder.prose);
            session.report(Report::Ended {
                ended: RunEnded::because(EndReason::Idle),
                steers_heard: 0,
            });
            group.push(session);
        }
        seeder.commit(&mut group).await;
    }
    seeder.store.resign(epoch).await.unwrap();
    daybook.until_packed().await;
    daybook.until_published().await;
    daybook
        .postgres
        .batch_execute("vacuum analyze")
        .await
        .unwrap();
}

impl Seeder {
    /// Sessions are spread over 30 days and 20 owners.
    fn begin(&mut self, id: &str, number: usize) -> SeededSession {
        self.last_key = LogKey(self.last_key.0 + 1);
        let name = SessionRef::new(&TenantId::known(DEFAULT), &SessionId::known(id)).log();
        let days_ago = 1 + number as i64 % 30;
        let mut session = SeededSession {
            log: OpenLog::new(Log::new(self.last_key, name)),
            context: Context {
                now: Millis(daybook_telemetry::now().0 - 86_400_000 * days_ago),
                ..Context::default()
            },
        };
        let create = Command::Create {
            // One session in 10,000 has the rare word.
            title: (number % 10_000 == 7).then(|| format!("The {RARE_WORD} bug")),
            settings: self.settings.clone(),
            chosen: Chosen::default(),
            prompt: None,
        };
        session.command(create, &format!("person-{}", number % 20));
        session
    }

    async fn commit(&mut self, sessions: &mut [SeededSession]) {
        let mut batch = Batch::default();
        for session in sessions.iter_mut() {
            session.log.write_to(&mut batch);
        }
        let committed = self.store.commit(self.epoch, batch).await.unwrap();
        // As if they were published, which nothing here measures.
        let progress = Progress {
            through: committed.unwrap(),
            ..Progress::default()
        };
        self.publisher.save(&progress).await.unwrap();
        for session in sessions {
            session.log.committed();
            self.store.pack(session.log.log().key).await.unwrap();
        }
    }
}

impl SeededSession {
    /// A prompt, some text, two tool calls with their output, and an end with usage.
    fn turn(&mut self, prose: &str) {
        let id = self.log.state().unwrap().next_turn;
        let start = (self.log.log().key.0 as usize + id.0 as usize) * 997 % (prose.len() - 4_000);
        let text = |at: usize, bytes: usize| &prose[start + at..][..bytes];
        let submit = Command::Submit {
            prompt: Prompt::text(text(0, 200)),
            origin: Origin::Prompt,
            if_busy: IfBusy::Queue,
        };
        self.command(submit, "person");
        self.claim();
        self.report(Report::Starting(Offer {
            turn: id,
            as_of: daybook_domain::Seq(u64::MAX),
        }));
        for call in 0..2 {
            let fields = Fields::default().with("toolCallId", &format!("{id}-{call}"));
            let called = fields
                .clone()
                .with("title", &text(call, 40))
                .with("rawInput", &json!({"command": text(call, 80)}));
            self.report(Report::Update {
                turn: Some(id),
                kind: UpdateKind::ToolCall,
                fields: called,
            });
            let done = fields
                .with("status", &"completed")
                .with("rawOutput", &text(2_000 + 500 * call, 500));
            self.report(Report::Update {
                turn: Some(id),
                kind: UpdateKind::ToolUpdate,
                fields: done,
            });
        }
        for chunk in 0..EVENTS_PER_TURN - 7 {
            let text = text(200 + 16 * chunk, 16).into();
            self.report(Report::Text(Delta::new(Some(id), text)));
        }
        let usage = Usage {
            input_tokens: Some(9_000),
            output_tokens: Some(400),
            cached_tokens: None,
            cost_usd: Some(0.03),
        };
        self.report(Report::Finished {
            turn: id,
            ending: Ending::Stopped("end_turn".into()),
            usage,
            saved: daybook_domain::Saved::Unchanged,
            steers_heard: 0,
        });
    }

    fn command(&mut self, command: Command, by: &str) {
        let requester = Requester::internal(by);
        let accepted = self.log.decide(None, |log| {
            decide::command(log, command, &requester, self.context.clone())
        });
        accepted.unwrap();
    }

    fn claim(&mut self) {
        let claimed = Claimant {
            guarding_sandboxes: vec![SandboxKind::Bubblewrap],
            run_id: RunId::known("seed"),
            runner: RunnerId::known("seed"),
        };
        let pool = PoolId::known(DEFAULT);
        self.log.decide(None, |log| {
            decide::claim(log, &pool, claimed, false, self.context.clone())
        });
    }

    fn report(&mut self, report: Report) {
        self.context.now.0 += 20;
        self.log.decide(None, |log| {
            decide::reports(log, &RunId::known("seed"), [report], self.context.clone());
        });
    }
}
