//! Fills a store with finished sessions. The domain makes their events and the store commits them,
//! as a leader would.

use std::{path::Path, sync::Arc, time::Duration};

use daybook_domain::{
    Actor, AdapterId, Command, DEFAULT, DailyUsage, Delta, EndReason, Ending, Fields, IfBusy,
    LogName, Millis, Origin, PoolId, Prompt, Recorded, Report, RunClaimed, RunEnded, RunId,
    RunnerId, Session, SessionId, SessionRef, Settings, TenantId, UpdateKind, Usage, WorkspaceId,
    decide, decide::Context,
};
use daybook_store::{Batch, Epoch, Log, LogKey, Store};
use serde_json::json;

use crate::host::Daybook;

pub const EVENTS_PER_TURN: usize = 88;
const SESSIONS_PER_COMMIT: usize = 200;

struct Seeder {
    store: Store,
    epoch: Epoch,
    settings: Arc<Settings>,
    prose: String,
    last_key: LogKey,
}

struct Seeded {
    log: Log,
    state: Option<Session>,
    unsaved: Vec<Recorded>,
    counted: Vec<DailyUsage>,
    context: Context,
}

/// The manual and the licence, as text that nothing was tuned on.
pub fn prose() -> String {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut prose = String::new();
    for entry in std::fs::read_dir(root.join("docs")).unwrap() {
        let page = entry.unwrap().path();
        if page.extension().is_some_and(|extension| extension == "md") {
            prose += &std::fs::read_to_string(page).unwrap();
        }
    }
    prose += &std::fs::read_to_string(root.join("LICENSE")).unwrap();
    prose.retain(|c| c.is_ascii());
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
    let settings = Settings::new(AdapterId::known("scripted"), PoolId::known(DEFAULT));
    let settings = Arc::new(Settings {
        workspace_id: Some(WorkspaceId::known(workspace)),
        ..settings
    });
    let mut seeder = Seeder {
        last_key: store.last_log_key().await.unwrap(),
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
    long[0].report(Report::Ended(RunEnded::because(EndReason::Idle)));
    seeder.commit(&mut long).await;

    for first in (0..sessions).step_by(SESSIONS_PER_COMMIT) {
        let mut some = Vec::new();
        for number in first..sessions.min(first + SESSIONS_PER_COMMIT) {
            let session = some.push_mut(seeder.begin(&format!("{name}-{number}"), number));
            session.turn(&seeder.prose);
            session.report(Report::Ended(RunEnded::because(EndReason::Idle)));
        }
        seeder.commit(&mut some).await;
    }
    seeder.store.resign(epoch).await.unwrap();
    daybook.until_packed().await;
    daybook
        .postgres
        .batch_execute("vacuum analyze")
        .await
        .unwrap();
}

impl Seeder {
    /// Sessions are spread over 30 days and 20 owners.
    fn begin(&mut self, id: &str, number: usize) -> Seeded {
        self.last_key = LogKey(self.last_key.0 + 1);
        let name = LogName::Session(SessionRef {
            tenant: TenantId::known(DEFAULT),
            id: SessionId::known(id),
        });
        let now = Millis(daybook_telemetry::now().0 - 86_400_000 * (1 + number as i64 % 30));
        let mut session = Seeded {
            log: Log::new(self.last_key, name),
            state: None,
            unsaved: Vec::new(),
            counted: Vec::new(),
            context: Context {
                now,
                usd_left: None,
            },
        };
        let create = Command::Create {
            title: None,
            settings: self.settings.clone(),
            adapter_chosen: true,
            prompt: None,
        };
        session.command(create, &format!("person-{}", number % 20));
        session
    }

    async fn commit(&self, sessions: &mut [Seeded]) {
        let mut batch = Batch::default();
        for Seeded {
            log,
            state,
            unsaved,
            counted,
            context,
        } in &mut *sessions
        {
            let session = state.as_ref().unwrap();
            let events = std::mem::take(unsaved);
            log.head = session.head;
            log.last_event_at = context.now;
            batch.add_log(
                log,
                &events
                    .iter()
                    .map(|event| event.store(None))
                    .collect::<Vec<_>>(),
            );
            batch.add_session(
                log,
                session,
                &events,
                &std::mem::replace(counted, session.spending.clone()),
            );
        }
        let outbox_entry = self.store.commit(self.epoch, batch).await.unwrap().unwrap();
        self.store.mark_published(outbox_entry).await.unwrap();
        for session in sessions {
            self.store.pack(session.log.key).await.unwrap();
        }
    }
}

impl Seeded {
    /// A prompt, some text, two tool calls with their output, and an end with usage.
    fn turn(&mut self, prose: &str) {
        let id = self.state.as_ref().unwrap().next_turn;
        let start = (self.log.key.0 as usize + id.0 as usize) * 997 % (prose.len() - 4_000);
        let text = |at: usize, bytes: usize| &prose[start + at..][..bytes];
        self.command(
            Command::Submit {
                prompt: Prompt::text(text(0, 200)),
                origin: Origin::Prompt,
                if_busy: IfBusy::Queue,
            },
            "person",
        );
        let claimed = RunClaimed {
            run_id: RunId::known("seed"),
            runner: RunnerId::known("seed"),
        };
        self.unsaved.extend(
            decide::claim(
                &mut self.state,
                &PoolId::known(DEFAULT),
                claimed,
                false,
                self.context,
            )
            .0,
        );
        self.report(Report::Starting(id));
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
            self.report(Report::Text(Delta {
                turn_id: Some(id),
                text: text(200 + 16 * chunk, 16).into(),
            }));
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
        });
    }

    fn command(&mut self, command: Command, by: &str) {
        self.unsaved.extend(
            decide::command(&mut self.state, command, &Actor::named(by), self.context)
                .unwrap()
                .0,
        );
    }

    fn report(&mut self, report: Report) {
        self.context.now.0 += 20;
        self.unsaved.extend(decide::report(
            &mut self.state,
            &RunId::known("seed"),
            report,
            self.context,
        ));
    }
}
