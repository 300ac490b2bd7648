//! One round: decide on every input, commit once, and then announce.

mod announce;
mod commands;
mod follow_ups;
mod hooks;
mod runners;
mod tasks;
mod tick;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use daybook_config::Config;
use daybook_domain::{
    Actor, Aggregate, AuditEntry, FollowUp, LogName, Millis, PrincipalId, Session, SessionRef,
    TenantId, decide::Context,
};
use daybook_store::{Batch, BatchId, Epoch, Error, OpenLog, Result, Store};
use daybook_telemetry::metrics;
use tokio::sync::mpsc;

use self::commands::Receipts;
use crate::{
    effects::Effects,
    floods::Floods,
    forges::ForgeNews,
    inbox::Input,
    limits::Limits,
    logs::{LogKind, Logs},
    offers::Offer,
    projector::{Projector, with_timeout},
    publisher::Handoff,
    schedule::{MonthlySpending, Schedule},
    task_queues::TaskQueues,
    watchlist::Watchlist,
};

/// Past this, a round loads no more sessions. After a failover it could otherwise outlast the
/// leader's term.
const LOADING_TIME: Duration = Duration::from_millis(500);

/// What the leader remembers between rounds. It is ahead of Postgres in the middle of one, so a
/// round that fails ends the term.
pub struct Term {
    projector: Arc<Projector>,
    epoch: Epoch,
    logs: Logs,
    limits: Limits,
    floods: Floods,
    pub schedule: Schedule,
    publisher: Handoff,
    offers: mpsc::Sender<Offer>,
    forge_news: mpsc::UnboundedSender<ForgeNews>,
}

struct Round<'a> {
    store: &'a Store,
    config: &'a Config,
    is_dev: bool,
    logs: &'a mut Logs,
    schedule: &'a mut Schedule,
    now: Millis,
    began: Instant,
    limits: &'a mut Limits,
    floods: &'a mut Floods,
    /// Of the tenants that have people with a cap, once this round has needed it.
    usd_left_of_people: HashMap<TenantId, Arc<BTreeMap<PrincipalId, f64>>>,
    audit: Vec<(TenantId, AuditEntry)>,
    receipts: Receipts,
    /// Each with the log whose decision asked for it.
    follow_ups: VecDeque<(LogName, FollowUp)>,
    effects: Effects,
}

impl Term {
    /// With no tasks in its queues yet.
    pub async fn new(
        projector: Arc<Projector>,
        epoch: Epoch,
        publisher: Handoff,
        offers: mpsc::Sender<Offer>,
        forge_news: mpsc::UnboundedSender<ForgeNews>,
    ) -> anyhow::Result<Self> {
        let store = &projector.store;
        Ok(Self {
            epoch,
            logs: Logs::new(with_timeout(store.last_log_key()).await?),
            limits: Limits::default(),
            floods: Floods::default(),
            schedule: Schedule {
                watchlist: Watchlist::load(store).await?,
                tasks: TaskQueues::default(),
                spending: HashMap::new(),
            },
            projector,
            publisher,
            offers,
            forge_news,
        })
    }
}

/// Returns whether it wrote any events.
pub async fn play(term: &mut Term, inputs: Vec<Input>) -> Result<bool> {
    let store = &term.projector.leader_store;
    term.limits.begin_round();
    let receipts = Receipts::load(store, &inputs, &mut term.limits).await?;
    let mut round = Round {
        store,
        config: &term.projector.config,
        is_dev: term.projector.is_dev,
        logs: &mut term.logs,
        schedule: &mut term.schedule,
        now: daybook_telemetry::now(),
        began: Instant::now(),
        limits: &mut term.limits,
        floods: &mut term.floods,
        usd_left_of_people: HashMap::new(),
        audit: Vec::new(),
        receipts,
        follow_ups: VecDeque::new(),
        effects: Effects::default(),
    };
    for input in inputs {
        let decided = match input {
            Input::Command { reply, request } => round.command(reply, *request).await,
            Input::Runner {
                reply,
                pool,
                message,
            } => round.runner_message(reply, &pool, *message).await,
            Input::Tick => round.tick().await,
        };
        skip_unreadable(decided)?;
        round.run_follow_ups(None).await?;
    }
    round.start_waiting_tasks().await?;
    let batch = round.commit(term.epoch).await?;

    let effects = round.effects;
    announce::round(term, batch, effects).await?;
    let watchlist = &mut term.schedule.watchlist;
    for offer in watchlist.waiting.take_offers() {
        term.offers.try_send(offer).ok();
    }
    term.logs.end_round(watchlist.live_sessions());
    Ok(batch.is_some())
}

impl Round<'_> {
    /// Makes a decision on one log, of any kind. Its events name `actor`, and join the commit.
    async fn decide<T: LogKind, R>(
        &mut self,
        name: &LogName,
        actor: Option<&Actor>,
        decision: impl FnOnce(&mut Aggregate<T>) -> R,
    ) -> Result<R> {
        let log = self.logs.open::<T>(self.store, name).await?;
        let earlier = log.uncommitted().len();
        let answer = log.decide(actor, decision);
        for follow_up in log.take_follow_ups() {
            self.follow_ups.push_back((name.clone(), follow_up));
        }
        if let Some(last) = log.uncommitted_stored()[earlier..].last() {
            if last.is_tombstone() {
                self.effects.purged.push(name.clone());
            }
            T::track(
                log,
                &log.uncommitted()[earlier..],
                self.schedule,
                &mut self.effects,
            );
        }
        Ok(answer)
    }

    /// Makes a decision on a session that no caller is behind.
    async fn decide_session<R>(
        &mut self,
        session: &SessionRef,
        decision: impl FnOnce(&mut Aggregate<Session>, Context) -> R,
    ) -> Result<R> {
        let context = self.context(&session.tenant).await?;
        self.decide(&session.log(), None, |log| decision(log, context))
            .await
    }

    async fn open<T: LogKind>(&mut self, name: &LogName) -> Result<&mut OpenLog<T>> {
        self.logs.open(self.store, name).await
    }

    fn has_time(&self) -> bool {
        self.began.elapsed() < LOADING_TIME
    }

    /// What is put off comes again: reports are resent, commands repeated, and timers stay due.
    fn has_time_for(&self, session: &SessionRef) -> bool {
        self.has_time() || self.logs.caches.sessions.contains(&session.log())
    }

    /// For a decision that starts no run, turn or job, and ends no turn.
    fn context_without_cap(&self) -> Context {
        Context {
            now: self.now,
            ..Context::default()
        }
    }

    async fn context(&mut self, tenant: &TenantId) -> Result<Context> {
        let mut context = self.context_without_cap();
        let Some(limits) = self.limits.of(self.store, tenant).await? else {
            return Ok(context);
        };
        let network = limits.tenant.network_or_default(self.is_dev);
        context.tenant_network_is_open = network.is_open();
        context.tenant_rules = Arc::new(limits.tenant.rules.clone());
        let has_capped_people = limits.has_capped_people;
        if let Some(cap) = limits.tenant.monthly_usd {
            context.usd_left = Some(cap - self.spent_this_month(tenant).await?);
        }
        if has_capped_people {
            if !self.usd_left_of_people.contains_key(tenant) {
                let people = self.store.usd_left_of_people(tenant, self.now).await?;
                self.usd_left_of_people
                    .insert(tenant.clone(), people.into());
            }
            context.usd_left_of_people = self.usd_left_of_people[tenant].clone();
        }
        Ok(context)
    }

    async fn spent_this_month(&mut self, tenant: &TenantId) -> Result<f64> {
        let today = self.now.start_of_day();
        if let Some(spending) = self.schedule.spending.get(tenant)
            && spending.summed_on == today
        {
            return Ok(spending.usd);
        }
        let usd = self.store.spent_this_month(tenant, self.now).await?;
        let spending = MonthlySpending {
            summed_on: today,
            usd,
        };
        self.schedule.spending.insert(tenant.clone(), spending);
        Ok(usd)
    }

    async fn commit(&mut self, epoch: Epoch) -> Result<Option<BatchId>> {
        let began = Instant::now();
        let mut batch = Batch::default();
        self.logs.write_to(&mut batch);
        self.receipts.write_to(&mut batch);
        for (tenant, entry) in &self.audit {
            batch.add_to_audit(tenant, entry);
        }
        for upload in self.effects.kept_uploads.drain(..) {
            batch.keep_upload(upload);
        }
        for heartbeat in &self.effects.heartbeats {
            batch.add_runner(&heartbeat.runner, heartbeat.lease);
        }
        let committed = self.store.commit(epoch, batch).await?;
        metrics::COMMIT_SECONDS.observe(began.elapsed().as_secs_f64());
        Ok(committed)
    }
}

/// One log whose events cannot be read must not stop the others. Its input goes unanswered.
fn skip_unreadable(result: Result<()>) -> Result<()> {
    match result {
        Err(error @ Error::Unreadable(_)) => {
            tracing::error!(%error, "skipping a log");
            Ok(())
        }
        other => other,
    }
}
