//! A runner without agents or files. It speaks the real protocol over a connection of its own, and
//! each of its turns says one chunk a second.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use daybook_bus::{
    Access, Bus, ClaimReply, Confirmation, DirectiveMessage, FromRunner, HeldRun, PROTOCOL,
    RunReports, StoreRequest, Work, encode, frame, random_id, subject,
};
use daybook_domain::{
    AdapterId, AdapterInfo, Claimant, Delta, Json, Offer, PoolId, Report, ReportNo, RunId, Runner,
    RunnerId, SandboxKind, Seq, SessionRef, SessionResume, Stage, TurnId, decide::Claim,
};
use daybook_tests::monotonic_nanos;
use futures::StreamExt;
use serde::de::DeserializeOwned;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until},
};

pub const ADAPTER: &str = "simulated";
/// These three are about as on a real runner.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(150);
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(1_250);

pub struct SimulatedRunner {
    bus: Bus,
    id: RunnerId,
    pool: PoolId,
    slots: usize,
    runs: Mutex<Vec<Run>>,
    has_reports: Notify,
}

struct Run {
    held: HeldRun,
    turn: Option<TurnId>,
    committed: ReportNo,
    unconfirmed: VecDeque<Json>,
}

impl SimulatedRunner {
    pub async fn connect(nats_url: &str, slots: usize) -> Self {
        let pool = PoolId::known("default");
        let access = Access::url(nats_url);
        Self {
            bus: Bus::connect(&access, ADAPTER, Some(&pool)).await.unwrap(),
            id: RunnerId::known(random_id("rnr")),
            pool,
            slots,
            runs: Mutex::default(),
            has_reports: Notify::new(),
        }
    }

    /// Its turns say `chunks` each, once `go` has changed.
    pub async fn serve(self, chunks: usize, go: watch::Receiver<()>) {
        let directives = subject::directives(&self.pool, &self.id);
        let directives = self.bus.nats.subscribe(directives).await.unwrap();
        tokio::join!(
            self.take_work(),
            self.obey(directives),
            self.send_heartbeats(),
            self.send_reports(),
            self.say(chunks, go),
        );
    }

    async fn take_work(&self) {
        let adapter = AdapterId::known(ADAPTER);
        while self.runs().len() < self.slots {
            let pulled = self.bus.pull_work(&self.pool, &adapter, REQUEST_TIMEOUT);
            let Ok(Some(delivery)) = pulled.await else {
                self.ask_for_queue(&adapter).await;
                sleep(RETRY_PAUSE).await;
                continue;
            };
            let Work { session } = serde_json::from_slice(&delivery.payload).unwrap();
            self.claim(session).await;
            self.bus.reply(&delivery, "+ACK".into()).await;
        }
    }

    /// A failure shows at the next pull.
    async fn ask_for_queue(&self, adapter: &AdapterId) {
        let request = frame(&StoreRequest::Queue(adapter.clone()), &[]);
        let subject = subject::store(&self.pool);
        let asking = self.bus.request_bytes(subject, request, REQUEST_TIMEOUT);
        drop(asking.await);
    }

    async fn claim(&self, session: SessionRef) {
        let run = RunId::known(random_id("run"));
        let claim = FromRunner::Claim {
            session: session.clone(),
            claimed: Claimant {
                run_id: run.clone(),
                runner: self.id.clone(),
                guarding_sandboxes: vec![SandboxKind::Bubblewrap],
            },
            protocol: PROTOCOL,
        };
        // Its first directive may come before the answer.
        self.runs().push(Run {
            held: HeldRun {
                session,
                run,
                directive: Seq(0),
            },
            turn: None,
            committed: ReportNo(0),
            unconfirmed: VecDeque::new(),
        });
        let reply: ClaimReply = self.ask(&claim).await;
        if !matches!(reply.claim, Claim::Granted(_)) {
            self.runs().pop();
        }
    }

    async fn obey(&self, mut directives: async_nats::Subscriber) {
        while let Some(message) = directives.next().await {
            let DirectiveMessage { directive, .. } =
                serde_json::from_slice(&message.payload).unwrap();
            let mut runs = self.runs();
            let Some(run) = runs.iter_mut().find(|run| run.held.run == directive.run) else {
                continue;
            };
            run.held.directive = directive.seq;
            let Some(turn) = directive.turn else { continue };
            if let Stage::Offered(_) = turn.stage {
                let offer = Offer {
                    turn: turn.id,
                    as_of: directive.seq,
                };
                self.report(run, &Report::Starting(offer));
            } else {
                run.turn = Some(turn.id);
            }
        }
    }

    /// The runs take turns. A stamp has the time at which it was due, so a late driver counts.
    async fn say(&self, chunks: usize, mut go: watch::Receiver<()>) {
        go.changed().await.unwrap();
        let count = self.runs().len();
        let step = Duration::from_secs(1) / count as u32;
        let began = Instant::now();
        let began_nanos = monotonic_nanos();
        let mut due = step.mul_f64(rand::random());
        for number in 0..chunks {
            for place in 0..count {
                sleep_until(began + due).await;
                let made_at = began_nanos + due.as_nanos() as u64;
                let text = format!("{:.<64}", format!("<{number}:{made_at}>"));
                let run = &mut self.runs()[place];
                self.report(run, &Report::Text(Delta::new(run.turn, text)));
                due += step;
            }
        }
    }

    fn report(&self, run: &mut Run, report: &Report) {
        run.unconfirmed.push_back(Json::of(report));
        self.has_reports.notify_one();
    }

    async fn send_reports(&self) {
        loop {
            let batch = self.unconfirmed();
            if batch.is_empty() {
                self.has_reports.notified().await;
                continue;
            }
            let confirmation: Confirmation = self.ask(&FromRunner::Reports(batch)).await;
            assert_eq!(confirmation.revoked, []);
            for (id, number) in confirmation.committed {
                let mut runs = self.runs();
                let run = runs.iter_mut().find(|run| run.held.run == id).unwrap();
                while run.committed < number {
                    run.unconfirmed.pop_front();
                    run.committed = run.committed.next();
                }
            }
        }
    }

    fn unconfirmed(&self) -> Vec<RunReports> {
        let runs = self.runs();
        let with_reports = runs.iter().filter(|run| !run.unconfirmed.is_empty());
        let reports_of = |run: &Run| RunReports {
            session: run.held.session.clone(),
            run: run.held.run.clone(),
            first: run.committed.next(),
            reports: run.unconfirmed.clone().into(),
        };
        with_reports.map(reports_of).collect()
    }

    async fn send_heartbeats(&self) {
        let started_at = daybook_telemetry::now();
        loop {
            let runs: Vec<_> = self.runs().iter().map(|run| run.held.clone()).collect();
            let runner = Runner {
                id: self.id.clone(),
                pool: self.pool.clone(),
                version: ADAPTER.into(),
                started_at,
                runs: runs.len() as u32,
                busy_runs: runs.len() as u32,
                max_runs: self.slots as u32,
                draining: false,
                adapters: vec![AdapterInfo {
                    adapter: AdapterId::known(ADAPTER),
                    sandboxes: vec![SandboxKind::Bubblewrap],
                    structured_output: false,
                    session_resume: SessionResume::LiveProcess,
                    turn_continuation: false,
                    asking_modes: Vec::new(),
                }],
                missing: [].into(),
                sandbox_gaps: Vec::new(),
                faults: Vec::new(),
                refusal: None,
            };
            let heartbeat = FromRunner::Heartbeat {
                runner,
                runs,
                leaving: false,
                protocol: PROTOCOL,
            };
            self.ask::<Confirmation>(&heartbeat).await;
            sleep(HEARTBEAT_INTERVAL).await;
        }
    }

    async fn ask<R: DeserializeOwned>(&self, message: &FromRunner) -> R {
        let payload = encode(message);
        loop {
            let subject = subject::from_pool(&self.pool);
            match self
                .bus
                .request(subject, payload.clone(), REQUEST_TIMEOUT)
                .await
            {
                Ok(reply) => return reply,
                Err(_) => sleep(RETRY_PAUSE.mul_f64(0.5 + rand::random::<f64>())).await,
            }
        }
    }

    fn runs(&self) -> MutexGuard<'_, Vec<Run>> {
        self.runs.lock().unwrap()
    }
}
